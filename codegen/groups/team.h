#pragma once

#include "codegen/core/kernel.h"
#include "codegen/core/rounding.h"
#include "codegen/primitives/memory.h"
#include "codegen/tiles/tile.h"

// A team is a set of blocks that hold one tile between them, and this is how they pass on their partial
// results. It is for sums that a chain of steps waits for. Its mailboxes keep their shared memory for the
// whole kernel. Where there is no room for that, see BlockTeam and StepSums.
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

}  // namespace qrjit::codegen
