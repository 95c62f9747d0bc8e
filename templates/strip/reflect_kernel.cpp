// Multiplies by the Q of a factorisation, or forms it, in one launch.
//
// A matrix's first tasks each turn a panel of (H, tau) into a block reflector and publish it. The others each
// take a strip of C, or of the identity, and apply the panels to it. They wait until all panels are there, so
// Q may overwrite H. After the factorisation of a qr, the panels are there already,
// and some columns may have been peeled.

#include "templates/pieces/signs.h"
#include "templates/strip/block_update.h"
#include "templates/strip/kernels.h"
#include "templates/strip/peel.h"
#include "templates/strip/publish.h"
#include "templates/strip/worker.h"
#include "templates/strip/writing.h"

namespace qrjit::templates {

void reflect_strips(Kernel& k, const Problem& problem, const StripGeometry& geometry) {
  const ProblemParameters parameters(k, problem);
  const PeeledBatch peeled_batch(k, geometry, parameters);
  const Worker worker(k, problem, geometry);
  const Team& team = worker.team();
  const Direction direction = problem.transpose ? Direction::kForward : Direction::kBackward;

  const auto panel_place = [&](const Worker::Task& task) {
    return StripPlace{task.number, task.number * geometry.width_tiles()};
  };
  // Later strips of the identity take longer, so they go first.
  const auto strip_place = [&](const Worker::Task& task) {
    return StripPlace{geometry.sizes.tasks - 1 - task.number, 0};
  };
  const auto has_panel = [&](const Worker::Task& task) {
    return geometry.inherits_panels ? Value(false) : task.number < geometry.sizes.panels;
  };
  const auto stage = [&](const Worker::Task& task) {
    k.if_else(
        has_panel(task),
        [&] { stage_strip(team, geometry, parameters.a.matrix(task.matrix), panel_place(task)); },
        [&] {
          if (parameters.c) stage_strip(team, geometry, parameters.c->matrix(task.matrix), strip_place(task));
        });
  };

  const auto prepare = [&](const Worker::Task& task, const Worker::Handover& next) {
    const Strip strip(team, geometry, panel_place(task));
    next.draw();
    strip.load(problem.a.order);
    // Keeps this exchange of a task's number apart from the last.
    sync_block(k);
    next.stage();
    const Tile taus =
        load(strip.part_of(parameters.tau_of(task.matrix), geometry.sizes.reflectors, 4), strip.row_layout());
    publish_panel(team, worker.sum(), strip, taus, task.store, direction);
  };

  const auto multiply = [&](const Worker::Task& task, const Worker::Handover& next) {
    const Strip strip(team, geometry, strip_place(task));
    Value panels = k.constant(Type::kI32, geometry.sizes.panels);
    if (parameters.c) {
      strip.load(problem.c.order);
    } else {
      strip.set_to_identity();
      panels = min(strip.index() + 1, panels);
    }
    task.store.wait_for(geometry.sizes.panels);
    const BlockUpdate update(team, worker.sum(), strip, task.store, panels, direction,
                             /*on_identity=*/!parameters.c);
    if (parameters.c) strip.scale(worker.exchange());
    update.run();
    next.draw();
    const int peeled = geometry.peeled;
    const MatrixView q = parameters.h.matrix(task.matrix);
    if (peeled > 0) {
      const PeeledRows top(team, geometry, strip, peeled_batch.of(task.matrix), direction);
      top.reflect(worker.exchange(), Tile::filled(k, strip.row_layout(), geometry.element, 1));
      // The first strip has had the fewest updates.
      k.if_then(strip.index() == 0, [&] { top.form_first_columns(worker.exchange(), q, problem.positive); });
    }
    strip.unscale();
    for (int slot = 0; slot < geometry.slots && problem.positive; ++slot) {
      strip.slot(slot).set(with_signs(*strip.slot(slot), kColumns, parameters.tau_of(task.matrix),
                                      strip.index() * geometry.width, geometry.sizes.reflectors));
    }
    store_strip(team, geometry, strip, q.without_first(peeled, peeled));
    if (peeled > 0) {
      store_peeled_rows(team, geometry, strip, q, [&](int, const Value& column) {
        if (!problem.positive) return k.constant(Type::kBool, false);
        return load_if(column < geometry.sizes.reflectors, parameters.tau_of(task.matrix) + column, 1)[0] < 0;
      });
    }
    next.stage();
  };

  worker.run(parameters.batch, stage, [&](const Worker::Task& task, const Worker::Handover& next) {
    k.if_else(
        has_panel(task), [&] { prepare(task, next); }, [&] { multiply(task, next); });
  });
}

}  // namespace qrjit::templates
