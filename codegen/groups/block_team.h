#pragma once

#include "codegen/groups/mailroom.h"

namespace qrjit::codegen {

// Blocks that run together, with a barrier and reductions over all their groups. They are one block, a
// cluster, or share a Mailroom.
//
// A reduction takes two hops: each part of the data goes to one block, which sends the total to all. So every
// block gets the same bits. Other blocks write to the memory that it uses as soon as they begin it. Any other
// use of that memory must therefore end before an earlier sync() or reduction.
class BlockTeam {
 public:
  // Allocates barriers, which last for the whole kernel, and ends with a block barrier. It touches no
  // global memory. A last sync() must come before the kernel's end.
  BlockTeam(const Group& group, int blocks, std::optional<Mailroom> mailroom = {});

  int blocks() const { return blocks_; }
  const Value& rank() const { return rank_; }
  // It also orders accesses to global memory.
  void sync() const;

  // Shared memory for a reduction of `count` elements, of at least 16 bytes for each block.
  struct Room {
    Pointer totals;  // Also the first group's part.
    Pointer inbox;
    int count;
  };
  Room allocate(Type element, int count) const;
  // The part of the thread's group.
  Pointer own(const Room& room) const { return room.totals + group_.index() * room.count; }

  // Combines the parts that the groups have just stored. It begins with a block barrier.
  void reduce(const Room& room, const Combine& combine) const;
  // The same for a tile of each of two groups, which gets the result in the same layout.
  Tile reduce(const Room& room, const Tile& tile, const Combine& combine) const;

 private:
  friend class StepSums;

  bool is_cluster() const { return blocks_ > 1 && !mailroom_; }
  // They are dealt to the block's threads in turns.
  struct Positions {
    int most;
    Value count;
  };
  using Parts = std::vector<Values>;  // One for each turn.
  void for_positions(const Positions& positions,
                     const std::function<void(int turn, const Value&)>& body) const;
  Parts combine_parts(const Pointer& first, const Positions& positions, int count,
                      const Combine& combine) const;
  void exchange(const Room& room, const Parts& own_parts, const Combine& combine) const;
  Tile trade(const Room& room, const Tile& tile, const Combine& combine) const;

  Kernel& k_;
  Group group_;
  int blocks_;
  std::optional<Mailroom> mailroom_;
  Value rank_;
  Pointer barriers_;
  Variable phase_;
};

}  // namespace qrjit::codegen
