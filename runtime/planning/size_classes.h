// Which size class a problem gets, and which problems stand for all within some bounds.
#pragma once

#include <vector>

#include "qrjit/qrjit.hpp"
#include "templates/problem.h"

namespace qrjit::runtime {

// Up to this many rows and columns every problem has a size class. A larger one may be better off with a
// template that needs none, or take so long that a few thousand calls repay kernels of its own.
inline constexpr int64_t kAlwaysClassed = 1024;
inline constexpr double kRepaysExactMicroseconds = 1000;

inline constexpr int64_t kLargestClass = int64_t{1} << 16;

templates::SizeClass usual_class(const templates::Problem& problem);

// Problems like `bounds`, a geqrf or a qr, whose plans in their usual classes have between them every kernel
// that a matrix within its m and n needs, at any batch size.
std::vector<Problem> class_corners(const Problem& bounds);

}  // namespace qrjit::runtime
