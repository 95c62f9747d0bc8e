#pragma once

#include "templates/blocked/job.h"

// How work is divided among a team's blocks. It depends on the sizes and the configuration alone, so every
// sum has the same order on every run.
namespace qrjit::templates {

// Whole numbers from `begin` up to, but not including, `end`.
struct Span {
  Value size() const { return end - begin; }

  Value begin;
  Value end;
};

// The `part`-th of `parts` nearly equal pieces of 0 to `count`.
Span share(const Value& count, const Value& part, const Value& parts);

// Streams a share of a matrix's tiles of `rows` rows, which the block's warpgroups take in turn.
void for_row_tiles(const Job& job, const GlobalMatrix& matrix, const Span& tiles, int rows, int buffers,
                   const std::function<void(const Value& first_row, const StoredTile& tile)>& body,
                   const Kernel::Body& meanwhile = nullptr);

// Into how many pieces, at most `most`, to split the rows of `units` like jobs so that `workers` end soonest.
// Starting a piece costs as much as `overhead` of the `chunks` of rows.
Value row_splits(const Value& units, const Value& chunks, const Value& workers, const Value& most,
                 int overhead);

// How many blocks take a step's panels, while the others update `far_columns`.
Value panel_workers(const Job& job, const Value& rows, const Value& far_columns);

// The sum of `count` tiles in global memory, `stride` tiles apart.
Tile sum_parts(const StoredTile& first, const Value& stride, const Value& count);
// A tile of this many rows gives each thread of a block one access.
int piece_rows(Type element, int columns);
// Neighbouring threads of a block have neighbouring entries of the tile.
Layout block_layout(const Kernel& k, int rows, int columns);

}  // namespace qrjit::templates
