// Left-looking Householder QR in strips of 64 columns, on Hopper's wgmma.
//
// A team reads a strip into registers and applies the panels on its left. The strip then moves to shared
// memory, where its panel is made from its Gram matrix and published, and from there to H. Each buffer that
// has been written out is filled from the team's next strip.
//
// For qr, R is written in place of H, and a second kernel applies the panels to strips of the identity.

#include "templates/wide/kernels.h"

#include "templates/pieces/scaling.h"
#include "templates/pieces/signs.h"
#include "templates/wide/panel.h"
#include "templates/wide/peel.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;

// A warpgroup's part of its columns' squares. Only their sum is converted to FP64, so they are scaled first.
Tile squares_of(const WideStrip& strip) {
  std::vector<Tile> tiles = tiles_of(strip);
  const Tile largest = reduce(map_entries(tiles, largest_magnitude), kColumns, max);
  const Tile factor = map([](const Value& x) { return ColumnScale(x, 1).factor; }, largest);
  const Tile inverse = map([](const Value& x) { return ColumnScale(x, 1).inverse.to(Type::kF64); }, largest);
  for (Tile& tile : tiles) tile = tile * factor;
  return own_dots(tiles, tiles).to(Type::kF64) * (inverse * inverse);
}

// Brings each column into FP16's range, and applies any peeled reflector. The indices are pinned, or
// addresses that the panel also needs would be kept through the updates.
void prepare_columns(const WideWorker& worker, const WideStrip& strip,
                     const std::optional<PeeledReflector>& peeled) {
  const Tile column = map([](const Value& i) { return pinned(i); }, row_index(worker.k, worker.layout));
  Tile own = squares_of(strip);
  if (peeled) own = own + peeled->row().to(Type::kF64) * peeled->row().to(Type::kF64);
  scatter(worker.team.own(worker.column_room), column, own);
  worker.team.reduce(worker.column_room, std::plus<>());

  const Tile squares = gather(worker.column_room.totals, column);
  const auto part_of_scale = [&](Value ColumnScale::*part) {
    return map([&](const Value& x) { return ColumnScale::of_norm(x, kNormExponent).*part; }, squares);
  };
  for (const TileVariable& tile : strip) tile.set(*tile * part_of_scale(&ColumnScale::factor));
  worker.group.only(0, [&] { scatter(worker.inverse_scales, column, part_of_scale(&ColumnScale::inverse)); });
  if (peeled) peeled->apply(strip, part_of_scale(&ColumnScale::factor), part_of_scale(&ColumnScale::inverse));
}

// Leaves only R in the strip's buffers, with the signs that were asked for.
void keep_r(const WideWorker& worker, const WideTask& task) {
  Kernel& k = worker.k;
  const WideParameters& p = worker.parameters;
  const bool is_positive = worker.launch.problem.positive;
  const Value begin = is_positive ? Value(0) : worker.first_from(task.strip);
  const Value end = worker.first_from(ceil_div(min(task.rows, p.output_rows), kWidth));
  k.loop(worker.group.index() + begin, end, WideGeometry::kGroups, [&](const Value& tile) {
    const Value first_row = worker.in_strip(tile) * kWidth;
    Tile r = load(worker.leaving(tile), worker.layout);
    if (is_positive)
      r = with_signs(r, kRows, worker.taus(task), first_row, min((task.strip + 1) * kWidth, p.reflectors));
    const Tile row = row_index(k, worker.layout) + (first_row - task.strip * kWidth);
    store(worker.leaving(tile), where(row <= column_index(k, worker.layout), r, 0));
  });
  sync_block(k);
}

Value panels_of(const WideWorker& worker, const WideTask& task) {
  return ceil_div(min(task.rows, worker.parameters.reflectors), kWidth);
}

}  // namespace

void factor_wide_strips(const WideWorker& worker) {
  Kernel& k = worker.k;
  worker.run([&](const WideTask& task, const Value& published) {
    std::optional<PeeledReflector> peeled;
    if (worker.launch.geometry.peeled > 0) peeled.emplace(worker, task);
    sync_block(k);
    WideStrip strip;
    // Otherwise the offsets that the panel also needs are kept through the updates.
    const Value first_row = pinned(k.constant(Type::kI32, 0)) * kWidth;
    for (int slot = 0; slot < worker.launch.geometry.slots; ++slot) {
      const StoredTile tile = worker.arrived(worker.tile_in(slot)).slice(kRows, first_row, kWidth);
      strip.emplace_back(load(tile.t(), worker.layout));
    }
    {
      const SharedScope scope(k);
      const WideUpdate update(worker, task, min(task.strip, panels_of(worker, task)), published);
      prepare_columns(worker, strip, peeled);
      update.apply_to(strip);
    }

    const WidePanel panel(worker, task);
    const Value ticket = worker.draw();
    sync_block(k);
    // A new value, from which the buffers' addresses are worked out again.
    const Value first = uniform(worker.tile_in(0));
    const Tile inverse_scale = gather(worker.inverse_scales, row_index(k, worker.layout));
    for (int slot = 0; slot < std::ssize(strip); ++slot) {
      const Value tile = first + WideGeometry::kGroups * slot;
      store(worker.leaving(tile).t(),
            *strip[slot] * where(worker.in_strip(tile) < task.strip, inverse_scale, 1));
    }
    sync_block(k);
    // The last strips of a wide matrix lie wholly in R.
    const Value has_panel = task.strip < panels_of(worker, task);
    const WideTaskVariable next(k);
    k.if_else(
        has_panel, [&] { next.set(panel.factor(ticket)); },
        [&] {
          worker.announce(ticket);
          worker.team.sync();
          next.set(worker.announced());
        });
    if (worker.launch.writes_r()) keep_r(worker, task);
    return *next;
  });
}

void form_wide_strips_of_q(const WideWorker& worker) {
  Kernel& k = worker.k;
  worker.run([&](const WideTask& task, const Value& published) {
    worker.team.sync();
    const Tile above_diagonal = row_index(k, worker.layout) - column_index(k, worker.layout);
    Tile one = Tile::filled(k, worker.layout, Type::kF32, kHalvesScale);
    if (worker.launch.problem.positive) {
      one = with_signs(one, kRows, worker.taus(task), task.strip * kWidth,
                       min(task.rows, worker.parameters.reflectors));
    }
    WideStrip strip;
    for (int slot = 0; slot < worker.launch.geometry.slots; ++slot) {
      const Value distance = (worker.in_strip(worker.tile_in(slot)) - task.strip) * kWidth;
      strip.emplace_back(where(above_diagonal == distance, one, 0));
    }
    WideUpdate(worker, task, min(task.strip + 1, panels_of(worker, task)), published).apply_to(strip);
    if (worker.launch.geometry.peeled > 0) {
      const auto all = [&](double x) { return Tile::filled(k, worker.layout, Type::kF32, x); };
      PeeledReflector(worker, task).apply(strip, all(kHalvesScale), all(1 / kHalvesScale));
    }
    const Value ticket = worker.draw();
    sync_block(k);
    for (int slot = 0; slot < std::ssize(strip); ++slot)
      store(worker.leaving(worker.tile_in(slot)).t(), *strip[slot] * (1 / kHalvesScale));
    worker.announce(ticket);
    worker.team.sync();
    return worker.announced();
  });
}

}  // namespace qrjit::templates
