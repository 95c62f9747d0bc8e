#pragma once

#include "templates/pieces/gram_pass.h"

// Householder's method a column at a time on a panel's top, with only the Gram matrix of the rest, B.
//
// It gives what a GramPass does, in about five times as long. But only B's share of the Gram matrix has
// rounding errors to magnify. So it takes panels whose columns cancel within the top: those whose rows fall
// steeply there, and those that are nearly triangular.
namespace qrjit::templates {

struct TopLoop {
  // By the whole block. It begins and ends with a barrier, and returns the end of the accepted columns. The
  // results that it leaves in `pass` hold for that end, unless it is `begin`.
  Value run() const;

  const GramPass& pass;
  StoredTile top;  // Zero in the rows and columns before `begin`.
  StoredTile below_gram;
  std::function<Value(const Value& column)> is_zero_below;
  Value begin;
  Value end;
};

}  // namespace qrjit::templates
