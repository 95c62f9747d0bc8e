// Blocked, left-looking Householder QR in one launch.
//
// A task is one column strip of one matrix. A team of blocks reads the strip into registers, applies the
// block reflectors I - V T V' of the strips to its left on the tensor cores, factors what lies from the
// diagonal down, publishes that panel's V and T, and writes H. So the matrix crosses memory once each way.
// While one strip is being factored, its right-hand neighbours apply what is already published: look-ahead
// needs no code.
//
// For qr, R is written in place of H, and the published panels are left for the kernel that forms Q.

#include "templates/pieces/signs.h"
#include "templates/strip/block_update.h"
#include "templates/strip/gram_panel.h"
#include "templates/strip/kernels.h"
#include "templates/strip/panel.h"
#include "templates/strip/peel.h"
#include "templates/strip/publish.h"
#include "templates/strip/worker.h"
#include "templates/strip/writing.h"

namespace qrjit::templates {

namespace {

// A slot's `tile` with zeros in place of V, if the strip has any.
Tile without_v(const StripGeometry& geometry, const Strip& strip, const Value& has_panel, int slot,
               const Tile& tile) {
  return where(Diagonal::of(geometry, strip, slot).below & (has_panel & strip.is_in_panel(slot)), 0, tile);
}

void store_diagonal(const StripGeometry& geometry, const Strip& strip, const GlobalMatrix& to) {
  for (int slot = 0; slot < geometry.diagonal_slots(); ++slot)
    store(to, *strip.slot(slot), Diagonal::of(geometry, strip, slot).on & strip.is_in_panel(slot));
  sync_block(to.start.kernel());
}

}  // namespace

void factor_strips(Kernel& k, const Problem& problem, const StripGeometry& geometry) {
  const ProblemParameters parameters(k, problem);
  const PeeledBatch peeled_batch(k, geometry, parameters);
  const Worker worker(k, problem, geometry);
  const Team& team = worker.team();
  const int peeled = geometry.peeled;

  // The last strips of a wide matrix lie wholly in R.
  const auto has_panel = [&](const Worker::Task& task) {
    return !geometry.is_classed && geometry.largest.panels == geometry.largest.strips
               ? Value(true)
               : task.number < geometry.sizes.panels;
  };
  const auto place = [&](const Worker::Task& task) {
    return StripPlace{task.number, where(has_panel(task), task.number * geometry.width_tiles(), 0)};
  };
  const auto stage = [&](const Worker::Task& task) {
    stage_strip(team, geometry, parameters.a.matrix(task.matrix).without_first(peeled, peeled), place(task));
  };

  worker.run(parameters.batch, stage, [&](const Worker::Task& task, const Worker::Handover& next) {
    const Worker::Handover nothing{[] {}, [] {}};
    const Worker::Handover& early = geometry.stages_early ? next : nothing;
    const Worker::Handover& late = geometry.stages_early ? nothing : next;
    const Strip strip(team, geometry, place(task));
    const auto whole_result = [&] { return parameters.r.value_or(parameters.h).matrix(task.matrix); };
    const Pointer tau = parameters.tau_of(task.matrix);
    const auto signed_rows = [&](int slot, const Tile& tile) {
      if (!problem.positive) return tile;
      return with_signs(tile, kRows, tau, strip.tile(slot) * kTileRows,
                        min((task.number + 1) * geometry.width, geometry.sizes.reflectors));
    };

    std::optional<PeeledRows> top;
    if (peeled > 0)
      top.emplace(team, geometry, strip, peeled_batch.of(task.matrix), Direction::kForward,
                  parameters.a.matrix(task.matrix));
    const auto scale_and_peel = [&] {
      const Tile scales = strip.scale(worker.exchange(), top ? std::optional(top->entries()) : std::nullopt);
      if (top) top->reflect(worker.exchange(), scales);
    };

    strip.load(problem.a.order);
    if (geometry.largest.strips == 1) {
      early.draw();
      scale_and_peel();
    } else {
      const BlockUpdate update(team, worker.sum(), strip, task.store, min(task.number, geometry.sizes.panels),
                               Direction::kForward);
      const bool is_narrow = geometry.has_narrow_panels();
      const Value may_be_graded =
          is_narrow && geometry.format == Format::kHalves ? worker.rows_fall(task) : Value(true);
      scale_and_peel();
      is_narrow ? update.run_in_parts(may_be_graded) : update.run();
      early.draw();
    }
    early.stage();

    k.if_else(
        has_panel(task),
        [&] {
          const TileVariable taus(Tile::filled(k, strip.row_layout(), geometry.element, 0));
          const auto if_published = [&](const Kernel::Body& body) {
            if (geometry.publishes()) k.if_then(task.number < geometry.sizes.published_panels, body);
          };
          const auto take_t = [&](const Elimination& elimination) {
            if_published([&] { publish_t(team, elimination, task.store, task.number); });
          };
          const Value by_gram = geometry.uses_gram ? try_gram_panel(team, geometry, worker.sum().reduction(),
                                                                    worker.exchange(), strip, taus, take_t)
                                                   : Value(false);
          k.if_then(!by_gram, [&] { taus.set(factor_panel(team, geometry, worker.exchange(), strip)); });
          late.draw();
          if (!parameters.r) {
            k.if_then((team.rank == 0) & (team.warp == 0),
                      [&] { store(strip.part_of(tau + peeled, geometry.sizes.reflectors, 1), *taus); });
          }
          if (problem.positive)
            store_diagonal(geometry, strip, strip.part_of(tau, geometry.sizes.reflectors, kTileRows));
          if_published([&] {
            publish_panel(team, worker.sum(), strip, *taus, task.store, Direction::kForward, by_gram);
          });
        },
        [&] {
          late.draw();
          strip.unscale();
        });
    late.stage();
    for (int slot = 0; slot < geometry.slots && parameters.r; ++slot) {
      strip.slot(slot).set(
          without_v(geometry, strip, has_panel(task), slot, signed_rows(slot, *strip.slot(slot))));
    }
    store_strip(team, geometry, strip, whole_result().without_first(peeled, peeled));
    if (peeled == 0) return;
    const PeeledColumns columns = peeled_batch.of(task.matrix);
    store_peeled_rows(team, geometry, strip, whole_result(), [&](int row, const Value&) {
      return problem.positive ? columns.has_negative_diagonal(row) : k.constant(Type::kBool, false);
    });
    if (parameters.r) {
      k.if_then(task.number == 0,
                [&] { store_first_columns(team, geometry, columns, whole_result(), problem.positive); });
    }
  });
}

}  // namespace qrjit::templates
