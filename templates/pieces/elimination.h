#pragma once

#include <optional>

#include "codegen/groups/group.h"
#include "templates/language.h"

// LAPACK's reflectors of a panel from its Gram matrix, with no pass over its rows for each column.
//
// Split the panel into its square top and the rest, B. With R = chol(top'top + B'B) and the signs S that
// Householder's method would choose, top - S R = L U without pivoting. Then L is the top of V, the rest of V
// is B inv(U), and the triangle is S R. All of it is in FP64.
//
// The Gram matrix squares the cancellation in a column, so each column is tested: its reflector stands only
// if the Gram matrix's rounding errors, as inv(U) magnifies them, stay below the matrix's own.
namespace qrjit::templates {

// The most that v'v may magnify the Gram matrix's rounding errors.
double growth_limit(Type element);
// In FP64, to within an ulp or so, for operands far from overflow and underflow.
Value inverse_root(const Value& x);
Value reciprocal(const Value& x);

class Elimination {
 public:
  // Columns go so many at a time.
  static constexpr int kStep = 4;

  // The block needs four warps for every 32 columns. Nothing is written to shared memory before run().
  Elimination(Kernel& k, Type element, int width);
  static int smem_bytes(int width);

  using Source = std::function<Tile(const Layout&)>;

  // For a panel in which only some columns are reflected. The top is zero in the rows and columns before
  // `begin`. The results then cover the whole panel: the top's later columns are reflected, and the upper
  // triangle of packed() turns B's into their reflections, and leaves its earlier columns alone.
  struct Choice {
    Value applies;  // Otherwise all are.
    Value begin;
    Value end;
    // Whether a column between them is to be reflected, given the square of what is left of it. If not, its
    // tail is taken for zero.
    std::function<Value(const Value& column, const Value& square_left)> reflects;
  };

  struct Inputs {
    Source gram;  // Only its lower triangle counts.
    Source top;
    Value square;  // The Gram matrix's diagonal entry, in the thread of the column's number.
    std::optional<Choice> choice;
  };

  struct Verdict {
    Value first_failure;  // Or the width. What lies from there on is garbage.
    // Whether some tau is about 2. Only then can a tail have been zero, where LAPACK does not reflect.
    Value may_lack_a_tail;
  };

  // The sources may read memory that this overwrites. A block barrier must come before it, and it ends with
  // one.
  Verdict run(const Inputs& inputs) const;

  // S R in the upper triangle, and garbage below.
  StoredTile triangle() const { return triangles_.t(); }
  // inv(U) in the upper triangle, and L below.
  const StoredTile& packed() const { return packed_; }
  const Pointer& taus() const { return taus_; }
  // A part of the T of I - V T V', unless a choice began after the first. A reflector whose tau is then
  // set to zero is left out, provided that its tail is zero.
  Tile t(const Layout& layout, const Place<Value>& first) const;

 private:
  void write_fresh_rows() const;
  void hold(const Inputs& inputs) const;
  void factor_columns(const std::optional<Choice>& choice) const;
  void factor_pivots(const Value& first, const std::optional<Choice>& choice) const;
  Verdict judge() const;

  Kernel& k_;
  Type element_;
  int width_;
  Group role_;
  NamedBarrier meeting_;  // Twice a step: when the pivots are published, and when they are factored.
  StoredTile triangles_;  // -T above the diagonal, and the transpose of S R.
  StoredTile packed_;
  // For each of the holders' roles, a step's columns of its square, and its left factor for that step.
  StoredTile pivots_;
  StoredTile factors_;
  // The Gram matrix's diagonal. Holders read past the last factor's end into it.
  Pointer squares_;
  Pointer taus_;
};

}  // namespace qrjit::templates
