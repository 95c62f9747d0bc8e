#pragma once

#include "codegen/core/kernel.h"
#include "codegen/primitives/memory.h"

namespace qrjit::codegen {

// Any number of blocks that go through the same phases of tasks together. A task sees all that earlier phases
// wrote.
//
// Blocks draw the tasks from a counter, in order, so a task waits only for tasks that running blocks hold.
// One resident block is enough to finish, and the launch need not be cooperative. A block may join late:
// whatever decides the phases must stay readable until the kernel ends.
class GridTeam {
 public:
  // Of global memory that starts as zero. The two counters have a cache line each.
  static constexpr int kWords = 64;
  // In all phases together. There may be 511 asides.
  static constexpr int kMaxTasks = (1 << 22) - 1;

  using Task = std::function<void(const Value& task)>;

  explicit GridTeam(const Pointer& counters);

  // A task's shared memory is its own.
  void phase(const Value& tasks, const Task& task) const;
  // The same, with one more task ahead of those. That one calls `end_task`, and goes on as an aside, beside
  // later phases until join().
  using Lead = std::function<void(const Kernel::Body& end_task)>;
  void phase(const Value& tasks, const Task& task, const Lead& lead) const;
  void join() const;

  // The phases so far.
  struct Mark {
    Value tasks;
    Value asides;
  };
  Mark mark() const { return {*tasks_, *joined_}; }
  void wait(const Mark& mark) const;
  void wait() const { wait(mark()); }

 private:
  void finish(const Value& amount) const;
  void draw() const;

  Kernel& k_;
  Pointer tickets_;
  Pointer finished_;
  Pointer shared_ticket_;
  Variable ticket_;
  Variable tasks_;   // In the phases so far.
  Variable asides_;  // The same.
  Variable joined_;
  Variable seen_;  // Of finished_, by the first thread.
};

// The number of blocks that called this on `counter` before this one.
Value arrival_rank(const Pointer& counter);
// Waits until add_release() has brought `counter` to `count`, and shows the whole block what came before
// that.
void wait_for_count(const Pointer& counter, const Value& count);

}  // namespace qrjit::codegen
