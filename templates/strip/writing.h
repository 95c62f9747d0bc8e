#pragma once

#include "templates/strip/strip.h"

// From a team's registers to a caller's matrix.
namespace qrjit::templates {

// The whole block stores the strip's tiles as they are.
void store_strip(const Team& team, const StripGeometry& geometry, const Strip& strip,
                 const MatrixView& matrix);

}  // namespace qrjit::templates
