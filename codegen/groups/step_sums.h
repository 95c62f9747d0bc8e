#pragma once

#include "codegen/groups/block_team.h"

namespace qrjit::codegen {

// A run of sums of a few FP32 numbers over a BlockTeam, for a chain of steps that waits for each. A sum takes
// one hop in a cluster, and two with no barrier of the team otherwise. Every block gets the same bits.
//
// The whole team calls each member together. Steps are numbered from 0, and there is an even number of them.
class StepSums {
 public:
  // A block gives so many parts of each number.
  static constexpr int kParts = 4;
  // Of a Mailroom's memory, in 32-bit words.
  static constexpr int tagged_words(int blocks, int count) { return 2 * count * (blocks + 1); }

  // `count` is a multiple of 4, and at most 128. It borrows shared memory from `memory` on, and a team with a
  // Mailroom also `tagged`, which nothing else may use. It ends with a sync() of the team.
  StepSums(const BlockTeam& team, int count, const Pointer& memory, const Pointer& tagged);
  // Of shared memory.
  int words() const { return 2 * (kParts + senders_) * count_; }

  Pointer part(const Value& step, const Value& number) const;
  // Once the parts are stored. It begins with a block barrier.
  void send(const Value& step) const;
  Value total(const Value& step, const Value& position) const;
  // Before the team's next reduction, which a sync() of the team must also precede.
  void finish(const Value& steps) const;

 private:
  Pointer inbox(const Value& step) const;
  Value block_total(const Value& step, const Value& position) const;
  void send_in_cluster(const Value& step) const;
  void send_tagged(const Value& step) const;

  Kernel& k_;
  const BlockTeam& team_;
  int count_;
  int senders_;  // Whose sums a block adds up itself.
  Pointer memory_;
  Pointer tagged_;  // The totals, and then for each number a word from every block.
};

}  // namespace qrjit::codegen
