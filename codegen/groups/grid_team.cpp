#include "codegen/groups/grid_team.h"

#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

// One word counts finished tasks and, above them, asides, so that a wait polls once.
constexpr int kAside = GridTeam::kMaxTasks + 1;

// The last warp draws while the first releases.
Value draw_for_block(const Pointer& counter, const Pointer& shared) {
  Kernel& k = counter.kernel();
  k.if_then(k.thread() == k.threads() - 1, [&] { shared.store(fetch_add(counter, 1)); });
  sync_block(k);
  return uniform(shared.load());
}

}  // namespace

GridTeam::GridTeam(const Pointer& counters)
    : k_(counters.kernel()),
      tickets_(counters),
      finished_(counters + kWords / 2),
      shared_ticket_(allocate_shared(k_, Type::kI32, 1)),
      ticket_(k_, 0),
      tasks_(k_, 0),
      asides_(k_, 0),
      joined_(k_, 0),
      seen_(k_, 0) {
  sync_block(k_);
  draw();
}

void GridTeam::draw() const { ticket_.set(draw_for_block(tickets_, shared_ticket_)); }

void GridTeam::finish(const Value& amount) const {
  sync_block(k_);
  k_.if_then(k_.thread() == 0, [&] { add_release(finished_, amount); });
}

void GridTeam::wait(const Mark& mark) const {
  k_.if_then(k_.thread() == 0, [&] {
    k_.while_do([&] { return (*seen_ % kAside < mark.tasks) | (*seen_ / kAside < mark.asides); },
                [&] { seen_.set(load_acquire(finished_)); });
  });
  sync_block(k_);
}

void GridTeam::phase(const Value& tasks, const Task& task) const { phase(tasks, task, nullptr); }

void GridTeam::phase(const Value& tasks, const Task& task, const Lead& lead) const {
  const Value begin = *tasks_ + (lead ? 1 : 0);
  const Value end = begin + tasks;
  k_.while_do([&] { return *ticket_ < end; },
              [&] {
                const Value leads = lead ? *ticket_ < begin : Value(false);
                wait();
                k_.if_else(
                    leads,
                    [&] {
                      const SharedScope scope(k_);
                      lead([&] { finish(1); });
                    },
                    [&] {
                      const SharedScope scope(k_);
                      task(*ticket_ - begin);
                    });
                finish(lead ? where(leads, kAside, 1) : Value(1));
                draw();
              });
  tasks_.set(end);
  if (lead) asides_.set(*asides_ + 1);
}

void GridTeam::join() const { joined_.set(*asides_); }

Value arrival_rank(const Pointer& counter) {
  return draw_for_block(counter, allocate_shared(counter.kernel(), Type::kI32, 1));
}

void wait_for_count(const Pointer& counter, const Value& count) {
  Kernel& k = counter.kernel();
  k.if_then(k.thread() == 0, [&] { k.repeat([&] { return load_acquire(counter) < count; }); });
  sync_block(k);
}

}  // namespace qrjit::codegen
