#include "templates/blocked/update.h"

#include "templates/pieces/embedding.h"

namespace qrjit::templates {
namespace {

constexpr int kTaskColumns = BlockedShape::kTaskColumns;

}  // namespace

BlockUpdate::BlockUpdate(const Job& job, const Queue& queue, const GlobalMatrix& matrix, const Span& panels,
                         const Span& columns, const Value& has_earlier_panels)
    : k_(job.k),
      job_(job),
      shape_(job.shape),
      queue_(queue),
      scope_{.job = job,
             .sums = queue.sums,
             .matrix = matrix.until(kColumns, columns.end),
             .panels = panels,
             .columns = columns,
             .reflectors_end = where(has_earlier_panels, panels.begin * shape_.panel_columns, columns.begin),
             .column_pairs = ceil_div(max(columns.size(), 0), kTaskColumns)},
      chunks_(ceil_div(job.parameters.m - panels.begin * shape_.width, shape_.width)) {}

void BlockUpdate::multiply() const {
  const Value& pairs = scope_.column_pairs;
  const Value splits = row_splits(pairs, chunks_, queue_.width(),
                                  queue_.sums_capacity / max(pairs * scope_.panels.size(), 1), 2);
  run_tasks(scope_.columns.begin, pairs, splits,
            shape_.element == Type::kF64 ? multiply_doubles : multiply_floats);
  add_splits(splits);
}

void BlockUpdate::subtract(const Value& first_column) const {
  const Value pairs = ceil_div(max(scope_.columns.end - first_column, 0), kTaskColumns);
  run_tasks(first_column, pairs, row_splits(pairs, chunks_, queue_.workers, chunks_, 4),
            [&](const UpdateTask& task, const Value&) {
              shape_.element == Type::kF64 ? subtract_doubles(task) : subtract_floats(task);
            });
}

// Tasks that run together have the same rows, and so share V in the L2 cache.
void BlockUpdate::run_tasks(const Value& first_column, const Value& pairs, const Value& splits,
                            const std::function<void(const UpdateTask&, const Value&)>& body) const {
  queue_.team.phase(pairs * splits, [&](const Value& task) {
    const Value split = task / pairs;
    body({scope_, share(chunks_, split, splits), first_column + (task - split * pairs) * kTaskColumns},
         split);
  });
}

void BlockUpdate::add_splits(const Value& splits) const {
  const Span& panels = scope_.panels;
  const Value& first_column = scope_.columns.begin;
  const int columns = std::min(piece_rows(shape_.element, shape_.width), shape_.panel_columns);
  const Value per_panel = scope_.column_pairs * (kTaskColumns / columns);
  const Value pieces =
      where(splits > 1, per_panel * panels.size(), (scope_.reflectors_end - first_column) / columns);
  const Value tasks = min(pieces, queue_.width());
  queue_.team.phase(tasks, [&](const Value& task) {
    k_.loop(task, pieces, tasks, [&](const Value& piece) {
      const StoredTile first = scope_.w_tile(0, panels.begin, first_column, columns).next(piece);
      const Tile sum = sum_parts(first, per_panel * panels.size(), splits);
      const Value column = first_column + piece * columns;
      k_.if_else(
          column < scope_.reflectors_end,
          [&] {
            const StoredTile products = job_.small_tile(panels.begin / shape_.block_panels,
                                                        column / shape_.panel_columns % shape_.block_panels,
                                                        panels.begin % shape_.block_panels);
            store(products.slice(kRows, column * shape_.parts % shape_.width, columns * shape_.parts),
                  with_odd_rows(sum * (1 / kHalvesScale), shape_.parts));
          },
          [&] { store(first, sum); });
    });
  });
  queue_.team.join();
}

}  // namespace qrjit::templates
