#pragma once

#include "codegen/tiles/tile.h"

// Tiles of one warp in which four neighbouring lanes, a quad, share each column:
//
//                column 0   1   2 ...  7 | 8 ...
//   rows  0-3      lane 0   4   8     28 | 0
//   rows  4-7           1   5   9     29 | 1
//   rows  8-11          2   6  10     30 | 2
//   rows 12-15          3   7  11     31 | 3
//   rows 16-19          0   4   8     28 | 0
//
// A thread's rows are runs of four, which suits a column-major matrix, and the tile is a left factor's
// transpose too. Two shapes have a name. A *row* is four rows high, so a thread has one entry for each of its
// columns: the quad's four parts of a sum, or one number four times. A *column* is eight columns wide, all of
// them equal.
namespace qrjit::codegen {

// `rows` is 4 or a multiple of 16.
Layout quad_layout(int rows, int columns);
// The row of a thread's numbers for each eight columns.
Tile row_of(const Values& values);

// The transpose of 16 rows, in Layout::fragments(). That reorders the rows, alike for all tiles, so it suits
// products whose factors all come this way. Both move no data.
Tile to_fragments(const Tile& tile);
Tile from_fragments(const Tile& fragments);

// Each column times its entry of a row.
Tile scale_columns(const Tile& tile, const Tile& row);
// The row of what `fold` makes of the thread's entries of each column.
Tile fold_columns(const Tile& tile, const std::function<Value(const Values&)>& fold);

// The next three take the rows from the last to the first, so that the top ones may arrive late.

// Column j % 8 of a tile of eight. `quad_lane` is the lane's number in its quad, which may be pinned().
Tile column_at(const Tile& tile, const Value& j, const Value& quad_lane);
// The row of the thread's parts of column' tile.
Tile partial_dots(const Tile& column, const Tile& tile);
// tile + column row.
Tile add_outer(const Tile& tile, const Tile& column, const Tile& row);

// Row i in every row. This also takes Layout::right_fragments().
Tile repeat_row(const Tile& tile, int i);

}  // namespace qrjit::codegen
