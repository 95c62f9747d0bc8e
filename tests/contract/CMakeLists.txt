add_library(contract_support OBJECT hard_inputs.cpp harness.cpp job.cpp subjects.cpp)
target_include_directories(contract_support PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(contract_support PRIVATE qrjit GTest::gmock)
target_compile_options(contract_support PRIVATE -O1)  # These loop over every element of large matrices.

qrjit_add_test(contract_test conditioning_test.cpp fallbacks_test.cpp known_answers.cpp numbers_test.cpp passes.cpp sizes_test.cpp steps_test.cpp targets_test.cpp top_loop_test.cpp tsqr_test.cpp)
qrjit_add_test(operations_test blocked_test.cpp general_test.cpp list_test.cpp operations_test.cpp registers_test.cpp size_classes_test.cpp thin_test.cpp wide_test.cpp)
target_link_libraries(contract_test PRIVATE contract_support)
target_link_libraries(operations_test PRIVATE contract_support)
