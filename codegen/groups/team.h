#pragma once

#include <optional>

#include "codegen/core/kernel.h"
#include "codegen/core/rounding.h"
#include "codegen/primitives/memory.h"
#include "codegen/tiles/tile.h"

// A team is a set of blocks that hold one tile between them, and this is how they add up their partial
// results. It is for sums that a chain of steps waits for. Unlike a BlockTeam it can do with one hop and
// no barrier, but its mailboxes keep their shared memory for the whole kernel.
namespace qrjit::codegen {

enum class Transport {
  kCluster,  // The team is a cluster. Blocks store into each other's shared memory.
  kGlobal,   // The team is part of a cooperative launch. Blocks poll tagged words in global memory.
};

// A buffer in global memory shares no cache line with another, whose pollers would slow its writers.
inline constexpr int kMailboxAlignmentBytes = 512;

// Lays out the memory that a team communicates through: each block's shared memory, and for
// Transport::kGlobal a zeroed piece of global memory.
struct TeamMemory {
  Type element = Type::kF32;
  int size = 1;
  Transport transport = Transport::kCluster;
  SharedLayout shared;
  int global_words = 0;
};

// A thread's place in its team.
struct Team {
  Team(Kernel& kernel, const TeamMemory& memory, const Pointer& all_teams_words);

  // Divides a tile of `size` among the block's warps, in whole pieces, and runs `body` in those that get a
  // part.
  void share(const Place<int>& size, const Place<int>& piece,
             const std::function<void(const Place<Value>& corner, const Place<int>& part)>& body) const;

  Kernel& k;
  int size;
  Transport transport;
  Value rank;  // Of the block.
  Value warp;  // Within the block.
  Value lane;
  Pointer words;
};

// Delivers slots of a few numbers to the shared memory of a team's blocks, round after round. It has two
// buffers, so a block may send for a round once it has received the round before and passed a block barrier.
class Mailbox {
 public:
  struct Layout {
    Layout() = default;
    // `to_all`: every block gets the same mail, by broadcast(). Otherwise each gets its own, by send().
    Layout(TeamMemory& memory, int slots, int slot_size, bool to_all);

    int global_buffer_words() const { return round_up(slots * slot_words, kMailboxAlignmentBytes / 8); }

    int slots = 0;
    int slot_words = 0;  // Of 32 bits.
    bool to_all = false;
    SharedArray buffers;
    SharedArray barriers;
    int global_offset = 0;
  };

  // A cluster must pass sync_cluster() between this and the first use.
  Mailbox(const Team& team, const Layout& layout);

  void send(const Value& rank, const Value& slot, const Values& values) const;
  // `copies` threads call this with the same slot and values, numbered by `copy`, and share the work.
  void broadcast(const Value& slot, const Values& values, const Value& copy, int copies) const;
  // The whole block waits for the round's first `slots` slots, and gets the buffer that holds them.
  Pointer receive(const Value& slots) const;

 private:
  Pointer shared_buffer() const;
  Pointer global_buffer(const Value& rank) const;

  const Team& team_;
  Layout layout_;
  Variable round_;
};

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
