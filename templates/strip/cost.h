#pragma once

#include "templates/strip/geometry.h"

namespace qrjit::templates {

inline constexpr double kCyclesPerMicrosecond = 1830;

// The time for `batch` matrices, `window` of which are worked on together.
double strip_microseconds(const StripGeometry& geometry, int64_t batch, int64_t window);

}  // namespace qrjit::templates
