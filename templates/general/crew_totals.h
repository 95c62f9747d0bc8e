#pragma once

#include "codegen/groups/group.h"
#include "templates/language.h"

namespace qrjit::templates::general {

// Combines many values at once over each crew of `lanes` threads, in a fixed order. Every exchange halves the
// values that a lane is left with, so they cost about a shuffle each. Whole warps and whole crews must call.
class CrewTotals {
 public:
  static constexpr int kMaxValues = 16;

  CrewTotals(Kernel& k, int lanes, Type type);

  // The total of the own(values.size())-th values. There must be a lane for each.
  Value scattered(Values values, const Combine& combine) const;
  // It may be `count` or more, and the total then means nothing.
  Value own(int count) const { return k_.thread() % width_ / sharing(count); }
  // Of the lanes that have the same total, one.
  Value is_first(int count) const {
    return (k_.thread() % lanes_ < width_) & (k_.thread() % sharing(count) == 0);
  }
  // What each lane has made of its total, in all lanes.
  Values gathered(const Value& x, int count) const;

  // Every sum in every lane.
  Values sums(Values values) const;

 private:
  int sharing(int count) const;

  Kernel& k_;
  int lanes_;
  int width_;  // Of a crew within a warp.
  Group warps_;
  Pointer parts_;
  Variable turn_;  // Calls use two sets of parts in turn, and so need one barrier.
};

}  // namespace qrjit::templates::general
