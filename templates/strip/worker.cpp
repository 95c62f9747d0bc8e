#include "templates/strip/worker.h"

#include "codegen/primitives/cluster.h"
#include "codegen/primitives/pacing.h"

namespace qrjit::templates {

Worker::Worker(Kernel& k, const Problem& problem, const StripGeometry& geometry)
    : geometry_(geometry),
      selection_(Signature(k), problem, 0),
      window_(k.parameter("window", Type::kI32)),
      cached_panels_(k.parameter("cached_panels", Type::kI32)),
      cycles_per_position_(k.parameter("cycles_per_position", Type::kI32)),
      cycles_per_block_(k.parameter("cycles_per_block", Type::kI32)),
      counters_(pointer_parameter(k, "counters", Type::kI32)),
      team_(k, geometry.team, pointer_parameter(k, "team_words", Type::kI64)),
      panels_(pointer_parameter(k, "panels", geometry.element)),
      exchange_(team_, geometry.column_exchange) {
  if (geometry.has_products()) sum_.emplace(team_, geometry.product_partials, geometry.product_reduction);
  sync_if_clustered();
  any_marked_ = selection_.wait_for_marks();
}

const TeamSum& Worker::sum() const {
  if (!sum_) throw InternalError("this strip kernel has no block updates");
  return *sum_;
}

void Worker::sync_if_clustered() const {
  if (team_.size > 1 && team_.transport == Transport::kCluster) sync_cluster(team_.k);
}

// Teams that start together stay in step, which costs time in two ways:
//   - Blocks of one SM get neighbouring tickets, which are the same strip of different matrices, so a few SMs
//     make all the panels while the others wait. So the blocks of an SM draw in turns.
//   - All SMs fetch and store at the same moments. So each block starts a little after the last.
void Worker::stagger() const {
  Kernel& k = team_.k;
  const Value position = warp_position(k) / geometry_.warps % geometry_.blocks_per_sm;
  const Value cycles = position * cycles_per_position_ + k.block() * cycles_per_block_;
  k.if_then((k.thread() == 0) & (cycles > 0), [&] { pause_for_cycles(cycles); });
}

void Worker::run(const Value& batch, const std::function<void(const Task&)>& stage,
                 const std::function<void(const Task&, const Handover&)>& work) const {
  Kernel& k = team_.k;
  const Value tasks = geometry_.sizes.tasks;
  const bool has_one_task = geometry_.largest.tasks == 1;
  const Variable drawn(k, 0);
  const Variable matrix(k, 0);
  const Variable number(k, 0);
  const auto next_task = [&] {
    return Task{*matrix,
                *number,
                {geometry_, panels_ + *matrix * geometry_.sizes.store_words,
                 counters_ + (*matrix + 1) * kCounterWords, cached_panels_}};
  };
  const Value uncounted = has_one_task ? k.blocks() / team_.size : k.constant(Type::kI32, 0);
  const Value counts = has_one_task ? batch > uncounted : Value(true);
  const auto draw = [&] {
    drawn.set(0);
    k.if_then(counts & (k.thread() == 0) & (team_.rank == 0), [&] { drawn.set(fetch_add(counters_, 1)); });
  };
  const auto drawn_ticket = [&] {
    const Variable ticket(batch * tasks);
    k.if_then(counts, [&] { ticket.set(uncounted + exchange_.from_first_thread(*drawn)); });
    return *ticket;
  };
  const auto decode = [&](const Value& ticket) {
    matrix.set(batch);
    number.set(0);
    k.if_then(ticket < batch * tasks, [&] {
      const Value first = ticket / (window_ * tasks) * window_;
      const Value size = min(batch - first, window_);
      const Value within = ticket - first * tasks;
      matrix.set(has_one_task ? ticket : first + within % size);
      if (!has_one_task) number.set(within / size);
    });
  };
  constexpr int kDrawn = -1;
  const auto stage_ticket = [&](const Value& first) {
    const Variable ticket(k.constant(Type::kI32, first));
    k.repeat([&] {
      k.if_then(*ticket == kDrawn, [&] { ticket.set(drawn_ticket()); });
      decode(*ticket);
      ticket.set(kDrawn);
      if (geometry_.element == Type::kF64) return Value(false);  // It has no twin.
      const Value some_marked = geometry_.any_marked.in(k).load() != 0;
      const Value skips = (*matrix < batch) & selection_.skips(some_marked, min(*matrix, batch - 1));
      k.if_then(skips, [&] {
        draw();
        sync_block(k);
      });
      return skips;
    });
    k.if_then(*matrix < batch, [&] { stage(next_task()); });
  };
  const auto stage_drawn = [&] { stage_ticket(kDrawn); };

  k.if_then(!selection_.takes_none(any_marked_), [&] {
    if (!has_one_task) {
      stagger();
      draw();
    }
    store_if(k.thread() == 0, geometry_.any_marked.in(k), {any_marked_.to(Type::kI32)});
    sync_block(k);
    has_one_task ? stage_ticket(k.block() / team_.size) : stage_drawn();
    k.while_do([&] { return *matrix < batch; },
               [&] {
                 if (k.warps() == 1) converge_block(k);
                 work(next_task(), {draw, stage_drawn});
               });
  });
  // A block's shared memory must outlive the stores that the rest of its cluster makes to it.
  sync_if_clustered();
}

}  // namespace qrjit::templates
