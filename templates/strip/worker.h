#pragma once

#include "templates/compose/row_guard.h"
#include "templates/compose/row_marks.h"
#include "templates/strip/panel_store.h"
#include "templates/strip/strip.h"

namespace qrjit::templates {

// What the strip kernels share: a team that takes numbered tasks of a batch's matrices until none is left.
//
// Tasks come from a counter, in an order in which each follows those it needs. A team waits only for earlier
// tasks, which running teams hold, so nothing deadlocks however few teams the GPU admits. Where a matrix is
// one task, none waits: each team starts with the matrix of its own number, and only the rest are counted.
class Worker {
 public:
  // The ticket counter comes first, then each matrix's progress counter, each in a sector of its own.
  static constexpr int kCounterWords = 8;

  struct Task {
    Value matrix;
    Value number;  // Within the matrix.
    PanelStore store;
  };

  // Declares the kernel's last parameters.
  Worker(Kernel& k, const Problem& problem, const StripGeometry& geometry);

  // What a task does towards the next one, once each and in this order: draw its number, which takes a while
  // to arrive, and stage its strip, for which the warps' tiles must be free.
  struct Handover {
    std::function<void()> draw;
    std::function<void()> stage;
  };

  // `stage` starts fetching a task's strip, and `work` does the task.
  void run(const Value& batch, const std::function<void(const Task&)>& stage,
           const std::function<void(const Task&, const Handover&)>& work) const;

  // False unless the problem is guarded.
  Value rows_fall(const Task& task) const { return shows_a_fall(selection_.mark(task.matrix)); }

  const Team& team() const { return team_; }
  const ColumnExchange& exchange() const { return exchange_; }
  // Only for a geometry that has_products().
  const TeamSum& sum() const;

 private:
  void sync_if_clustered() const;
  void stagger() const;

  const StripGeometry& geometry_;
  Selection selection_;
  Value any_marked_;
  Value window_;
  Value cached_panels_;
  Value cycles_per_position_;
  Value cycles_per_block_;

  Pointer counters_;
  Team team_;
  Pointer panels_;
  ColumnExchange exchange_;
  std::optional<TeamSum> sum_;
};

}  // namespace qrjit::templates
