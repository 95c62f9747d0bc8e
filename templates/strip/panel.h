#pragma once

#include "templates/strip/strip.h"

namespace qrjit::templates {

// How many of a warp's slots, from the first, factor_panel() works on. They hold the tiles from the diagonal
// down, and perhaps some from above it.
Value panel_slots(const StripGeometry& geometry, const Strip& strip);

// Factors the strip from its diagonal block down, one column at a time. Tiles from above that lie in
// panel_slots() must be zero. Afterwards every tile is H's, in the matrix's own scale. Returns the
// row of taus.
Tile factor_panel(const Team& team, const StripGeometry& geometry, const ColumnExchange& exchange,
                  const Strip& strip);

}  // namespace qrjit::templates
