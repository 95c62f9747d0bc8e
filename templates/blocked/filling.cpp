#include "codegen/groups/stream.h"
#include "templates/blocked/kernels.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = BlockedShape::kGroupColumns;

// A warpgroup's share of H: `tiles` tiles of `rows` rows, from a row and a column.
struct Share {
  Value first_row;
  Value column;
  Value tiles;
};

void for_strips(const Job& job, const Queue& queue, const Span& columns, int rows,
                const std::function<void(const Share&)>& body) {
  const Value strips = ceil_div(columns.size(), kWidth);
  const Value tiles = ceil_div(job.parameters.m, rows);
  const Value splits = row_splits(strips, ceil_div(tiles, 2), queue.workers, tiles, 2);
  queue.team.phase(strips * splits, [&](const Value& task) {
    const Value split = task / strips;
    const Span mine = share(tiles, split * job.group.count() + job.group.index(), splits * job.group.count());
    body({mine.begin * rows, columns.begin + (task - split * strips) * kWidth, mine.size()});
  });
}

}  // namespace

// The next kernel's first step has no use for its queue 1.
void copy_to_h(const Job& job) {
  const Queue queue =
      job.open_queue(job.k.constant(Type::kI32, 0), job.k.constant(Type::kI32, 1), job.parameters.team);
  const GlobalMatrix from = job.shape.operation == Operation::kOrmqr ? job.c() : job.a();
  const Group& group = job.group;
  const int rows = 256 / size_bytes(job.shape.element);
  const GlobalMatrix h = job.h();
  const Value moves = from.start.address().bits_as(Type::kI64) != h.start.address().bits_as(Type::kI64);
  for_strips(job, queue, {0, job.parameters.n}, rows, [&](const Share& strip) {
    const auto tile_of = [&](const GlobalMatrix& matrix, const Value& i) {
      return matrix.from(strip.first_row + i * rows, strip.column);
    };
    const RowSizes sizes(group, kWidth);
    Stream(group, job.shape.element, rows, kWidth, job.shape.buffers(rows * kWidth, 0, 4))
        .run(
            strip.tiles, [&](const Value& i) { return tile_of(from, i); },
            [&](const Value& i, const StoredTile& buffer) {
              const Tile transposed = load(buffer.t(), group.fragments(kWidth, rows));
              sizes.add(transposed);
              job.k.if_then(moves, [&] {
                if (from.contiguous_axis == h.contiguous_axis)
                  return copy(tile_of(h, i), buffer, group.threads());
                group.sync();
                store_through(group, tile_of(h, i), h.buffer_at(buffer.address({0, 0}), rows, kWidth),
                              transposed.t());
              });
            });
    sizes.publish(job.column_sizes() + strip.column, job.parameters.n - strip.column);
  });
}

void set_to_identity(const Job& job, const Queue& queue, const Span& columns) {
  constexpr int kRowsAtOnce = 32;
  Kernel& k = job.k;
  const GlobalMatrix h = job.h().until(kColumns, columns.end);
  const int threads = job.group.threads();
  const Layout layout = h.contiguous_axis == kRows ? Layout::runs(kWidth, kRowsAtOnce, threads, 1).t()
                                                   : Layout::runs(kRowsAtOnce, kWidth, threads, 1);
  for_strips(job, queue, columns, kRowsAtOnce, [&](const Share& strip) {
    const Tile signs = job.with_signs(Tile::filled(k, layout, job.shape.element, 1), strip.column);
    k.loop(0, strip.tiles, 1, [&](const Value& i) {
      const Value row = strip.first_row + i * kRowsAtOnce;
      const Tile is_diagonal = row_index(k, layout) - column_index(k, layout) * job.shape.parts ==
                               strip.column * job.shape.parts - row;
      store(h.from(row, strip.column), where(is_diagonal, signs, 0));
    });
  });
}

}  // namespace qrjit::templates
