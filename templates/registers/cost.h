#pragma once

#include "templates/registers/geometry.h"

namespace qrjit::templates::registers {

double microseconds(const Problem& problem, const Gpu& gpu, const Geometry& geometry);

}  // namespace qrjit::templates::registers
