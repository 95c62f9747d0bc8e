#pragma once

#include "codegen/core/arithmetic.h"
#include "codegen/core/error.h"
#include "codegen/core/kernel.h"
#include "codegen/core/rounding.h"
#include "codegen/primitives/memory.h"
#include "codegen/primitives/mma.h"
#include "codegen/primitives/warp.h"
#include "templates/problem.h"

// The kernel language, as the templates see it.
namespace qrjit::templates {

using namespace codegen;  // NOLINT(google-build-using-namespace)

inline Type value_type(Scalar scalar) { return scalar == Scalar::kF32 ? Type::kF32 : Type::kF64; }

}  // namespace qrjit::templates
