// Multiplies by Q, or forms it, a block of panels at a time and in place in H.
//
// A block is published before its columns of H are touched, so Q may overwrite the reflectors.

#include "templates/blocked/kernels.h"
#include "templates/blocked/panel.h"
#include "templates/blocked/update.h"

namespace qrjit::templates {

void reflect_blocked(const Job& job) {
  Kernel& k = job.k;
  const BlockedShape& shape = job.shape;
  const BlockedParameters& p = job.parameters;
  const Value zero = k.constant(Type::kI32, 0);
  if (shape.is_one_panel) return form_q_of_panel(job, job.open_queue(zero, zero, p.team));

  const bool forms_q = shape.operation == Operation::kOrgqr;
  k.loop(0, job.blocks(), 1, [&](const Value& step) {
    const SharedScope scope(k);
    const Queue queue = job.open_queue(step, zero, p.team);
    const Value block = shape.is_forward ? step : job.blocks() - 1 - step;
    const Span panels = {block * shape.block_panels, block * shape.block_panels + job.panels_in(block)};
    const Value first_column = panels.begin * shape.panel_columns;

    if (shape.work == BlockedShape::Work::kReflect) {
      k.loop(panels.begin, panels.end, 1, [&](const Value& panel) {
        publish_given_panel(job, queue, panel);
        if (shape.block_panels == 1) return queue.team.join();
        BlockUpdate(job, queue, job.a(), {panel, panel + 1}, {first_column, panel * shape.panel_columns},
                    true)
            .multiply();
      });
    }
    if (forms_q)
      set_to_identity(job, queue, {first_column, where(step == 0, p.n, panels.end * shape.panel_columns)});
    const Value first_target = forms_q ? first_column : zero;
    const Value updates = job.updates_of(block);
    const Variable turn(k, 0);
    k.repeat([&] {
      const Value panel = shape.is_forward ? panels.begin + *turn : panels.end - 1 - *turn;
      const Span applied = {where(updates > 1, panel, panels.begin),
                            where(updates > 1, panel + 1, panels.end)};
      const BlockUpdate update(job, queue, job.h(), applied, {first_target, p.n}, false);
      update.multiply();
      update.subtract(first_target);
      turn.set(*turn + 1);
      return *turn < updates;
    });
    queue.team.wait();
  });
}

}  // namespace qrjit::templates
