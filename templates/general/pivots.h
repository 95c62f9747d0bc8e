#pragma once

#include "templates/general/columns.h"

namespace qrjit::templates::general {

// Chooses the columns of a pivoted factorisation as LAPACK's geqp3 does: the leading ones in their order, and
// then always the one whose remainder has the largest norm, or the first of equals.
//
// LAPACK subtracts from each norm, and computes it afresh once half its digits have gone. Here the pass that
// updates a column also sums its squares, so every norm is fresh.
//
// A column never leaves its strip. Only its place in the matrix is exchanged.
class Pivots {
 public:
  // Of a strip's offer to its team, for each of two turns.
  static constexpr int kOfferBytes = 16;

  struct Choice {
    Value is_leading;
    Value place;
    Value slot;  // Negative if another strip has the column.
  };
  struct Team {
    Value size;
    Value rank;
    Pointer offers;
    Pointer arrivals;  // Starts as zero.
  };

  // The strip has `slots` columns from `first` on. `leading` has a flag for each column of the matrix.
  Pivots(Kernel& k, const Columns& columns, const Value& first, const Value& slots, const Value& has_leading,
         const Pointer& leading);

  // For Columns::Targets.
  Columns::Note note() const;
  // The best of the team's columns for step j. Slots below `live` have been taken.
  Choice choose(const Team& team, const Value& live, const Value& j) const;
  // Gives the chosen column place j and, if it is here, slot `live`.
  void take(const Choice& choice, const Value& live, const Value& j) const;

 private:
  // Of the bids from `first` to `end`. Each has the words of a key, then one for its place, and its slot.
  Values best_of(const Value& first, const Value& end, const std::function<Values(const Value&)>& bid) const;

  Kernel& k_;
  const Columns& columns_;
  Value slots_;
};

}  // namespace qrjit::templates::general
