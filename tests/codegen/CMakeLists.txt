qrjit_add_test(codegen_test groups_test.cpp language_test.cpp primitives_test.cpp quads_test.cpp tiles_test.cpp)
