#pragma once

#include "codegen/core/number.h"
#include "templates/language.h"

namespace qrjit::templates {

// The Householder reflector of a column (alpha, x), as I - u u' / (-beta pivot) with u = (pivot, x). It maps
// the column to (beta, 0). Dividing u by pivot gives LAPACK's v, but that can wait until the end.
//
// What is left of a nearly dependent column can be so small that its squares underflow. The reflector is
// then `too_small` and does nothing: the caller multiplies (alpha, x) by boost() and tries again, which
// succeeds the second or third time.
//
// Of a complex column, give alpha's real part, and count its imaginary part as one more entry of x. Then beta
// is real, as in LAPACK, and the pivot has alpha's imaginary part.
class Reflector {
 public:
  // `tail_squares` is x'x, plus tail_marker(x).
  Reflector(const Value& alpha, const Value& tail_squares);

  // The multiple of u to subtract from another column, given its entry in alpha's row and its product with x.
  Value coefficient(const Value& top, const Value& dot) const;
  // An exact zero tail needs no reflection, and neither does one that is being retried.
  const Value& reflects() const { return reflects_; }
  const Value& too_small() const { return too_small_; }
  // Zero where nothing is reflected.
  const Value& pivot() const { return pivot_; }
  const Value& beta() const { return beta_; }

  // For a real or a complex `alpha`. The reflector's adjoint subtracts u gain (u'c) from a column c.
  Number pivot(const Number& alpha) const;
  Number gain(const Number& alpha) const;

  static double boost(Type type);
  // The smallest positive number. Added to x'x if x has any entry that is not zero, it makes "x'x is zero"
  // a fact about the entries and not about their squares.
  static double tail_marker(Type type);
  // That, or zero, for a thread's entries of x.
  static Value tail_marker(const Values& tail);

 private:
  Value beta_;
  Value pivot_;
  Value inverse_length_;  // 2 / u'u
  Value reflects_;
  Value too_small_;
};

Value any_nonzero(const Values& values);

// Turns consecutive entries of a column of H, the first of them `below_diagonal` rows down, into those of v.
Values unit_lower_run(Values run, const Value& below_diagonal);

// What a thread remembers of the reflector of a column that it holds, until the column is written.
class ColumnRecord {
 public:
  ColumnRecord(Kernel& k, Type type);

  void note(const Value& is_my_column, const Reflector& reflector) const;
  // The factor to multiply the column by: Reflector::boost() where `boosted`, else 1.
  Value note_boost(const Value& boosted) const;

  Value tau() const;
  // The factor that turns the tail into LAPACK's v.
  Value tail_factor() const;
  // R's diagonal entry, given the entry that the column holds there.
  Value diagonal(const Value& held) const;
  // The same for a real or a complex column.
  Number tau(const Number& held) const;
  Number tail_factor(const Number& held) const;

 private:
  Variable beta_;
  Variable pivot_;
  Variable unboost_;
};

}  // namespace qrjit::templates
