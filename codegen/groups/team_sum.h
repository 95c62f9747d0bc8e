#pragma once

#include <optional>

#include "codegen/groups/team.h"

namespace qrjit::codegen {

// Combines, position by position, a few floats from each block of a team, and gives every block the same
// bits. A small exchange takes one hop, in which every block gets every contribution. A large one takes two:
// each position goes to one block, which broadcasts the total.
class TeamReduction {
 public:
  struct Layout {
    Layout() = default;
    Layout(TeamMemory& memory, int positions, int words, bool one_hop);

    int positions = 0;
    int words = 0;
    int positions_per_owner = 0;  // At most. Zero for one hop.
    Mailbox::Layout contributions;
    Mailbox::Layout totals;
  };

  TeamReduction(const Team& team, const Layout& layout);

  // A round may have fewer positions than the layout, and hold another type in the same bytes.
  struct Round {
    int positions;
    Type element;
  };
  Round whole_round() const { return {layout_.positions, layout_.contributions.buffers.element}; }

  // After a block barrier, each block offers each position once. See Mailbox::broadcast() for the copies.
  void offer(const Round& round, const Value& position, const Values& values, const Value& copy = 0,
             int copies = 1) const;
  // Called by the whole block. Returns the function that reads a position's totals.
  std::function<Values(const Value&)> collect(const Round& round, const Combine& combine) const;

  // A round in which every block gets the first block's `positions` at `from`. The whole block calls both.
  void announce(const Pointer& from, int positions) const;
  Pointer hear(int positions) const;

 private:
  const Team& team_;
  Layout layout_;
  Mailbox contributions_;
  std::optional<Mailbox> totals_;
};

// Sums a tile of each warp over a team.
class TeamSum {
 public:
  // `partials` has room for a tile of each of the block's warps. A position of `reduction` is four entries.
  TeamSum(const Team& team, const SharedArray& partials, const TeamReduction::Layout& reduction);

  // In every block, some warp calls `consume` on each 16x8 piece of the sum. The tile and its pieces have
  // Layout::fragments(). It ends with a block barrier.
  void run(const Tile& tile,
           const std::function<void(const Place<Value>& corner, const Tile& piece)>& consume) const;
  const std::optional<TeamReduction>& reduction() const { return reduction_; }

 private:
  const Team& team_;
  SharedArray partials_;
  std::optional<TeamReduction> reduction_;
};

// Combines `count` vectors of `words` floats, `stride` floats apart, in a fixed order.
Values combine_vectors(const Pointer& first, int count, int stride, int words, const Combine& combine);

}  // namespace qrjit::codegen
