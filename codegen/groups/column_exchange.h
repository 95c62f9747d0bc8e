#pragma once

#include "codegen/groups/team_sum.h"
#include "codegen/tiles/quads.h"

namespace qrjit::codegen {

// Combines one number for each column of a team's tile over all the threads that hold the column, at the
// price of one block barrier and, among several blocks, one exchange. The team's warps take bands of 16 rows
// in turn, each in quad_layout(), and arguments and results are its rows. The whole team calls each member
// together.
class ColumnExchange {
 public:
  struct Layout {
    Layout() = default;
    // For 16 or 32 columns.
    Layout(TeamMemory& memory, int warps, int columns);

    int groups = 0;  // Of eight columns.
    int buffer_size = 0;
    SharedArray buffers;
    TeamReduction::Layout reduction;
  };

  // A run of exchanges that each also hand out one row, for loops over the columns.
  class Steps {
   public:
    struct Totals {
      Tile sums;
      Tile row;
      Value sum_j;  // The entries of those two in column j.
      Value row_j;
    };

    explicit Steps(const ColumnExchange& exchange);

    // Both tiles are the columns from the eight with column j on. `row` is row j, and counts only in the
    // threads for which `holds_row`.
    Totals sums_and_row(const Value& j, const Tile& terms, const Tile& row, const Value& holds_row) const;

   private:
    const ColumnExchange& exchange_;
    Pointer partial_;
    Pointer column_;
    Pointer quad_in_row_;
    Value quad_;
    Variable buffer_offset_;
  };

  ColumnExchange(const Team& team, const Layout& layout);

  // Two calls of either of these need a block barrier between them. Of non-negative floats:
  Tile largest(const Tile& candidates) const;
  // The non-negative integer that the team's first thread passes.
  Value from_first_thread(const Value& number) const;
  // Calls may follow each other, and Steps the last of them, with no barrier. `calls_left` counts this one.
  Tile sums(const Tile& terms, int calls_left) const;

 private:
  Value fold_quad(const Tile& terms, const Combine& combine) const;
  Pointer column_in(int buffer, const Value& position) const;
  Pointer partial_in(int buffer) const;
  Value block_total(const Pointer& column, const Combine& combine) const;
  Value team_total(int buffer, const Value& folded, const Combine& combine) const;
  Tile column_totals(int buffer, const Tile& terms, const Combine& combine) const;

  const Team& team_;
  Layout layout_;
  std::optional<TeamReduction> reduction_;
};

}  // namespace qrjit::codegen
