#pragma once

#include "templates/strip/strip.h"

// From a team's registers to a caller's matrix.
namespace qrjit::templates {

using TileContents = std::function<Tile(int slot)>;

// The whole block stores the strip's tiles, as `contents` gives them.
void store_strip(const Team& team, const StripGeometry& geometry, const Strip& strip,
                 const MatrixView& matrix, const TileContents& contents);

}  // namespace qrjit::templates
