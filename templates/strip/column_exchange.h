#pragma once

#include "templates/strip/geometry.h"

namespace qrjit::templates {

// Combines one number for each column of a strip over all the threads that hold the column, at the price of
// one block barrier and, in a team, one exchange. Per-column arguments and results are indexed by group: they
// are about the thread's own column of each group. The whole team calls each member together.
class ColumnExchange {
 public:
  // The exchanges of one panel.
  class Steps {
   public:
    struct Totals {
      Values dots;       // Of the pivot column's tail with the thread's columns.
      Values pivot_row;  // Those columns' entries in the pivot row.
      Value tail_squares;
      Value alpha;
    };

    explicit Steps(const ColumnExchange& exchange);

    // For pivot column j, which lies in `group`; earlier groups are ignored. `pivot_row` counts only in the
    // threads for which `holds_pivot_row`.
    Totals sum(int group, const Value& j, const Values& dots, const Values& pivot_row,
               const Value& holds_pivot_row) const;

   private:
    const ColumnExchange& exchange_;
    Pointer partial_;
    Pointer column_;
    Pointer quad_in_row_;
    Value quad_;
    Variable buffer_offset_;
  };

  ColumnExchange(const Team& team, const StripGeometry& geometry);

  // Two calls of either of these need a block barrier between them. Of non-negative floats:
  Values largest(const Values& candidates) const;
  // The non-negative integer that the team's first thread passes.
  Value from_first_thread(const Value& number) const;
  // Calls may follow each other, and a panel the last of them, with no barrier. `calls_left` counts this one.
  Values sums(const Values& terms, int calls_left) const;

 private:
  Value fold_quad(int first_group, const Values& values, const Combine& combine) const;
  Pointer column_in(int buffer, const Value& position) const;
  Pointer partial_in(int buffer) const;
  Value block_total(const Pointer& column, const Combine& combine) const;
  Value team_total(int buffer, const Value& folded, const Combine& combine) const;
  Values column_totals(int buffer, const Values& terms, const Combine& combine) const;

  const Team& team_;
  const StripGeometry& geometry_;
  std::optional<TeamReduction> reduction_;
};

}  // namespace qrjit::templates
