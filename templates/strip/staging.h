#pragma once

#include "templates/pieces/matrix_view.h"
#include "templates/strip/geometry.h"

// A strip reaches the registers through each warp's own tiles of shared memory, which hold V during the
// updates and are free during the panel. So a team fetches its next strip while it works on the last, in
// whole cache lines whatever the matrix's order.
namespace qrjit::templates {

// Which strip a team holds, and how its tiles are dealt: to the team's warps in turn, starting at
// `diagonal_tile` and wrapping round to the rows above it. So the diagonal block is always in the first slot,
// and a range of rows that ends at the bottom is spread evenly.
struct StripPlace {
  // The tile in a slot of one of the block's warps. It may lie past the matrix's end.
  Value tile(const Team& team, const StripGeometry& geometry, const Value& warp, const Value& slot) const;

  Value index;
  Value diagonal_tile;
};

// The calling warp's tiles of shared memory.
Pointer warp_tiles(const Team& team, const StripGeometry& geometry);

// Starts copying the calling warp's tiles, with zeros past the matrix's edges.
void stage_strip(const Team& team, const StripGeometry& geometry, const MatrixView& matrix,
                 const StripPlace& place);

// Waits for those copies and returns the warp's tiles, slot by slot. Their memory is free afterwards.
std::vector<Tile> read_staged_strip(const Team& team, const StripGeometry& geometry, Order order);

}  // namespace qrjit::templates
