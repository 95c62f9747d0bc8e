#pragma once

#include "templates/registers/image.h"
#include "templates/registers/operands.h"

namespace qrjit::templates::registers {

// Factors in FP64 the matrices of the crews that are `wanted.in_batch`, and stores their results. Nothing of
// those may have been stored yet, since their input is read again. The whole warp calls, once it has finished
// with its images.
void retry_in_fp64(const Problem& problem, const Geometry& geometry, const Image& image, const Parameters& p,
                   const Assignment& wanted);

}  // namespace qrjit::templates::registers
