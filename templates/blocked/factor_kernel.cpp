// Right-looking Householder QR of a matrix that stays in memory, in one launch after its copy to H.
//
// A team of blocks works on each matrix, in place in H. A panel is made from its Gram matrix (see
// pieces/elimination.h), and applied to the rest of its block of a few panels. A whole block is then applied
// to the columns on its right, so those cross memory once for each block.
//
// A step has two queues of phases, which different blocks start on:
//
//   step b, queue 0:  apply block b-1 to block b | panel, apply | panel, apply | ...
//           queue 1:  apply block b-1 to the columns beyond block b
//
// So the chain of panels runs beside the products that take most of the time. The first blocks to arrive take
// queue 0 and then help with queue 1, so any number of resident blocks can finish.

#include "templates/blocked/kernels.h"
#include "templates/blocked/panel.h"
#include "templates/blocked/update.h"

namespace qrjit::templates {
namespace {

// The turns up to 0 apply the last block, and each other turn makes a panel and applies it. One loop serves
// all, so that the update is traced once.
void work_through(const Job& job, const Queue& queue, const Value& step, const Span& columns,
                  const Value& panels) {
  Kernel& k = job.k;
  const int width = job.shape.panel_columns;
  const Value first_panel = step * job.shape.block_panels;
  const Value block_end = min((first_panel + panels) * width, job.parameters.n);
  const Value is_applied_whole = first_panel + panels <= job.parameters.published_panels;
  const Value first_turn = 1 - job.updates_of(max(step - 1, 0));
  k.loop(where(step == 0, 1, first_turn), panels + 1, 1, [&](const Value& turn) {
    const Value is_inner = turn > 0;
    const Value panel = first_panel + turn - 1;
    k.if_then(is_inner, [&] { factor_panel(job, queue, panel); });

    const Value earlier = first_panel - job.shape.block_panels;
    const Value last = where(is_inner, panel, earlier + job.panels_in(step - 1) - 1 + turn);
    const Span applied = {where(turn > first_turn, last, earlier), last + 1};
    const Value first_target = where(is_inner, (panel + 1) * width, columns.begin);
    const Value needs_earlier = (turn > 1) & is_applied_whole;
    const Value end = where(is_inner, where(first_target < block_end, block_end, panel * width), columns.end);
    const BlockUpdate update(job, queue, job.h(), applied,
                             {where(needs_earlier, first_panel * width, first_target), end}, needs_earlier);
    update.multiply();
    update.subtract(first_target);
  });
}

}  // namespace

void factor_blocked(const Job& job) {
  Kernel& k = job.k;
  const BlockedParameters& p = job.parameters;
  const Value zero = k.constant(Type::kI32, 0);
  if (job.shape.is_one_panel) return factor_panel(job, job.open_queue(zero, zero, p.team), zero);

  const Value rank = arrival_rank(job.arrivals());
  const auto end_of_block = [&](const Value& block) {
    return min(min((block + 1) * job.shape.block_panels, job.panels()) * job.shape.panel_columns, p.n);
  };
  const Value steps = job.blocks() + (end_of_block(job.blocks()) < p.n).to(Type::kI32);
  k.loop(0, steps, 1, [&](const Value& step) {
    const Value far_begin = where((p.looks_ahead != 0) & (step > 0), end_of_block(step), p.n);
    const Value far_columns = p.n - far_begin;
    const Value near_begin = end_of_block(step - 1);
    const Value workers = panel_workers(job, p.m - near_begin * job.shape.parts, far_columns);
    const Value makes_panels = rank < workers;
    k.loop(where(makes_panels, 0, 1), where(far_columns > 0, 2, 1), 1, [&](const Value& number) {
      const SharedScope scope(k);
      const Value is_far = number == 1;
      const Queue queue = job.open_queue(step, number, where(is_far, max(p.team - workers, 1), workers));
      work_through(job, queue, step, {where(is_far, far_begin, near_begin), where(is_far, p.n, far_begin)},
                   where(is_far, 0, job.panels_in(step)));
      queue.team.wait();
      k.if_then((!is_far) & (rank == 0) & (k.thread() == 0), [&] { add_release(job.panels_ended(step), 1); });
    });
    k.if_then(!makes_panels, [&] { wait_for_count(job.panels_ended(step), 1); });
  });
}

void factor_after_tsqr(const Job& job) {
  const Value zero = job.k.constant(Type::kI32, 0);
  job.k.if_then(uniform(job.starts_with_passes().load()) != 0,
                [&] { factor_panel(job, job.open_queue(zero + 1, zero, job.parameters.team), zero); });
}

}  // namespace qrjit::templates
