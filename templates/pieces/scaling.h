#pragma once

#include "codegen/groups/group.h"
#include "templates/language.h"

namespace qrjit::templates {

// A power of two that a column is multiplied by for the whole factorisation. That is exact, leaves the
// reflectors unchanged, and keeps squares and FP16 halves in range, since reflections keep a column's norm.
struct ColumnScale {
  // Brings `largest`, the column's largest magnitude, into [2^exponent, 2^(exponent + 1)), or as near as a
  // factor whose inverse is a normal number can. `exponent` is at least 1.
  ColumnScale(const Value& largest, const Value& exponent);
  // The same for the norm of an FP32 column, from its square in FP64.
  static ColumnScale of_norm(const Value& squares, int exponent);

  Value factor;
  Value inverse;

 private:
  ColumnScale(Type type, const Value& wanted_shift);
};

// Ignores NaN, which needs no scaling to show in the result.
Value largest_magnitude(const Values& values);

// A 32-bit integer that grows with |x| and is zero only for zero. It keeps x's exponent, and NaN is the
// largest.
Value size_key(const Value& x);
Value largest_key(const Values& values);
// A number of `type` with the key's exponent.
Value from_size_key(const Value& key, Type type);

// The largest size_key() so far of each row of a group's tiles, which have Layout::fragments().
class RowSizes {
 public:
  RowSizes(const Group& group, int rows);

  void add(const Tile& tile) const;
  // Raises the first `count` of `keys`, atomically.
  void publish(const Pointer& keys, const Value& count) const;

 private:
  TileVariable largest_;
};

// The smallest magnitude so far, other than zero, among a thread's entries of some tiles.
class SmallestEntry {
 public:
  explicit SmallestEntry(Kernel& k) : word_(k, 0) {}

  // A word is larger the smaller its number is, and zero stands for none.
  static Value word_of(const Value& x) { return -size_key(x) & 0x7fffffff; }
  static Value from_word(const Value& word, Type type) { return from_size_key(-word & 0x7fffffff, type); }

  void add(const Tile& tile) const;
  // Raises `word`, atomically. By whole warps.
  void publish(const Pointer& word) const;

 private:
  Variable word_;
};

}  // namespace qrjit::templates
