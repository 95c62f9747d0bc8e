#pragma once

#include <array>
#include <vector>

#include "codegen/core/value.h"

namespace qrjit::codegen {

enum Axis { kRows = 0, kColumns = 1 };

inline Axis other(Axis axis) { return axis == kRows ? kColumns : kRows; }

// A row and a column.
template <class Index>
using Place = std::array<Index, 2>;

// One digit of a register's or a thread's number. Counting it up moves `stride` along `axis`.
struct Digit {
  int size;
  Axis axis;
  int stride;

  bool operator==(const Digit&) const = default;
};

// Which register of which thread holds each entry of a tile. Both numbers are written in mixed radix, lowest
// digit first, so sizes need not be powers of two. This is the 16x8 result of one mma.sync:
//
//   registers {{2, kColumns, 1}, {2, kRows, 8}}     row 0:  T0.r0 T0.r1 T1.r0 T1.r1 T2.r0 ... T3.r1
//   threads   {{4, kColumns, 2}, {8, kRows, 1}}     row 1:  T4.r0 T4.r1 ...
//                                                   row 8:  T0.r2 T0.r3 ...
//
// A layout of N threads repeats over the block: each N consecutive threads hold a tile of their own.
class Layout {
 public:
  Layout(std::vector<Digit> registers, std::vector<Digit> threads);

  // The tensor cores' layout for a left factor and for a result. Warps take bands of 16 rows in turn.
  static Layout fragments(int rows, int columns, int warps);
  // One warp's layout for a right factor.
  static Layout right_fragments(int rows, int columns);
  // Threads take runs of `run` entries along the rows, as coalesced accesses to a row-major matrix do.
  static Layout runs(int rows, int columns, int threads, int run);

  int size(Axis axis) const;
  int threads() const;
  int registers() const;
  const std::vector<Digit>& thread_digits() const { return threads_; }
  // How many consecutive registers hold neighbours along `axis`.
  int run(Axis axis) const;

  Layout t() const;
  // The layout of a part that is `size` long on `axis`, whose highest digit must be a register's.
  Layout shortened(Axis axis, int size) const;
  // With each entry replaced by `parts` neighbours along `axis`, in consecutive registers.
  Layout split(Axis axis, int parts) const;

  // An entry's place is the sum of these two.
  Place<Value> origin(Kernel& k) const;
  Place<Value> origin(const Value& thread) const;
  Place<int> offset(int register_number) const;
  // The register with this offset.
  int find(const Place<int>& offset) const;

  bool operator==(const Layout&) const = default;

 private:
  std::vector<Digit> registers_;
  std::vector<Digit> threads_;
};

}  // namespace qrjit::codegen
