#pragma once

#include "templates/pieces/elimination.h"

// Elimination for any panel: one with zero or dependent columns, columns that need no reflection, or NaN.
//
// A pass reflects the columns from `begin` up to the first that fails Elimination's test, and applies those
// reflectors to the later ones. The next pass starts there, from a new Gram matrix of the rows from there on.
namespace qrjit::templates {

class GramPass {
 public:
  // Its shared memory starts with Elimination's.
  GramPass(Kernel& k, Type element, int width);
  Type element() const { return element_; }
  int width() const { return width_; }

  struct Inputs {
    Elimination::Source gram;
    Elimination::Source top;  // Zero in the rows and columns before `begin`.
    // Of the column whose number is the thread's, modulo the width. "Below" is without the top.
    Value square;
    Value is_zero;
    Value is_zero_below;
    Value is_finite;
    // A column that would fail is not reflected if the square of what is left of it is below this.
    Value negligible;

    Value begin;
    Value end;
  };

  // By the whole block. It begins and ends with a barrier, and returns the end of the accepted columns. If
  // that is less than `end`, the results are garbage, and the pass must be repeated with it as the end.
  Value run(const Inputs& inputs) const;

  // The new top is triangle() from the diagonal up, and packed() below. The caller multiplies the rest of the
  // panel by the upper triangle of packed().
  StoredTile triangle() const { return elimination_.triangle(); }
  const StoredTile& packed() const { return elimination_.packed(); }
  Value tau(const Value& column) const { return min((elimination_.taus() + column).load(), 2).to(element_); }

  // For a caller that has made a pass's reflections in place, and left their tau here. The results become
  // the new `top`, and a multiplier that changes nothing. It ends with a barrier.
  const Pointer& taus() const { return elimination_.taus(); }
  void adopt(const StoredTile& top) const;

  // A part of T, if one pass took the whole panel.
  Tile t(const Layout& layout, const Place<Value>& first) const { return elimination_.t(layout, first); }

 private:
  void find_first_tail(const Inputs& inputs) const;
  void undo_idle_reflections() const;

  Kernel& k_;
  Type element_;
  int width_;
  Elimination elimination_;
  Pointer fillings_;  // Of each column.
  Pointer negligible_;
  Pointer first_tail_;
};

}  // namespace qrjit::templates
