#include "templates/code_evictor.h"

#include "templates/language.h"

namespace qrjit::templates {

KernelSource code_evictor_kernel() {
  constexpr int kInstructions = 16 * 1024;  // Of 16 bytes each.
  const auto body = [](Kernel& k) {
    const Pointer sink = pointer_parameter(k, "sink", Type::kF32);
    Value x = k.thread().to(Type::kF32);
    for (int i = 0; i < kInstructions; ++i) x = fma(x, x, x);
    (sink + (k.block() * k.threads() + k.thread())).store(x);
  };
  return {.name = "code_evictor", .body = body};
}

}  // namespace qrjit::templates
