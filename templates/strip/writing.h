#pragma once

#include "templates/strip/strip.h"

// From a team's registers to a caller's matrix.
namespace qrjit::templates {

// Whether a slot that holds this tile is to be stored.
using TileSelection = std::function<Value(const Value& slot, const Value& tile)>;
using TileContents = std::function<Tile(int slot)>;

// The whole block stores the strip's selected tiles, as `contents` gives them.
void store_strip(const Team& team, const StripGeometry& geometry, const Strip& strip,
                 const MatrixView& matrix, const TileSelection& selected, const TileContents& contents);

}  // namespace qrjit::templates
