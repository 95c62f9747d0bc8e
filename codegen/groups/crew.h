#pragma once

#include "codegen/groups/group.h"

namespace qrjit::codegen {

// The block's threads, divided into crews of any power of two. Unlike a Group, a crew may be part of a warp.
//
// A crew combines values over its lanes, in a fixed order. Whole warps and whole crews must call together.
// A crew of several warps uses two sets of shared memory in turn, so that a call needs only one barrier. So
// make it once, outside any loop.
class Crew {
 public:
  // Of the values that a lane gives to one call.
  static constexpr int kUsualBytes = 16;
  static constexpr int smem_bytes(int threads, int most_bytes = kUsualBytes) {
    return 2 * threads / 32 * most_bytes;
  }

  Crew(Kernel& k, int lanes, int most_bytes = kUsualBytes);

  Kernel& kernel() const { return k_; }
  int lanes() const { return lanes_; }
  int count() const { return k_.threads() / lanes_; }
  Value index() const { return lanes_ < 32 ? k_.thread() / lanes_ : warps_.index(); }
  Value lane() const { return k_.thread() % lanes_; }

  // Goes down rows `first` to `end` of a column, as for_tiles() does. A lane has the rows that leave its
  // number as their remainder.
  void for_rows(const Value& first, const Value& end,
                const std::function<void(const Tile& rows)>& body) const;

  // Every value's total, in every lane.
  Values reduce(Values values, const Combine& combine) const;

  // Only the total of the own(values.size())-th values, for which there must be a lane each. Every exchange
  // halves the values that a lane is left with, so they cost about a shuffle each.
  Value scattered(Values values, const Combine& combine) const;
  // It may be `count` or more, and the total then means nothing.
  Value own(int count) const { return k_.thread() % width_ / sharing(count); }
  // Of the lanes that have the same total, one.
  Value is_first(int count) const { return (lane() < width_) & (k_.thread() % sharing(count) == 0); }
  // What each lane has made of its total, in all lanes.
  Values gathered(const Value& x, int count) const;

 private:
  int sharing(int count) const;

  Kernel& k_;
  int lanes_;
  int width_;  // Of a crew within a warp.
  int most_bytes_;
  Group warps_;
  Pointer parts_;
  Variable turn_;
};

}  // namespace qrjit::codegen
