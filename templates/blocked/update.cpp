#include "templates/blocked/update.h"

#include "codegen/groups/stream.h"
#include "codegen/tiles/dot.h"
#include "templates/pieces/embedding.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates {
namespace {

constexpr int kGroupColumns = BlockedShape::kGroupColumns;
constexpr int kTaskColumns = BlockedShape::kTaskColumns;

Value triangle(const Value& n) { return n * (n + 1) / 2; }

// Registers cannot be indexed, so this branches.
void with_tile(const std::vector<TileVariable>& tiles, const Value& index,
               const std::function<void(const TileVariable&)>& body, size_t first = 0) {
  if (first + 1 == tiles.size()) return body(tiles[first]);
  index.kernel().if_else(
      index == static_cast<int>(first), [&] { body(tiles[first]); },
      [&] { with_tile(tiles, index, body, first + 1); });
}

}  // namespace

BlockUpdate::BlockUpdate(const Job& job, const Queue& queue, const GlobalMatrix& matrix, const Span& panels,
                         const Span& columns, const Value& has_earlier_panels)
    : k_(job.k),
      job_(job),
      shape_(job.shape),
      queue_(queue),
      matrix_(matrix.until(kColumns, columns.end)),
      panels_(panels),
      columns_(columns),
      reflectors_end_(where(has_earlier_panels, panels.begin * shape_.panel_columns, columns.begin)),
      layout_(job.group.fragments(kGroupColumns, shape_.width)),
      first_row_(panels.begin * shape_.width),
      chunks_(ceil_div(job.parameters.m - first_row_, shape_.width)),
      column_pairs_(ceil_div(max(columns.size(), 0), kTaskColumns)) {}

// W_j += C'V_j for one chunk. The panels share one product in a loop, since the assembler takes as long over
// a wgmma as over forty other instructions.
void BlockUpdate::add_products(const Ring& ring, const Tile& c, const std::vector<TileVariable>& w) const {
  const auto filled = [&](double x) { return Tile::filled(k_, layout_, shape_.element, x); };
  // Adding to -0 with V's own scale takes no instruction, so that an entry costs one fma in all.
  const double v_scale = shape_.format == Format::kHalves ? kHalvesScale : 1;
  const Variable j(k_, 0);
  k_.repeat([&] {
    Tile product = filled(-0.0);
    ring.take([&](const StoredTile& v) { product = dot_add(product, v_scale, c, v); });
    with_tile(w, *j, [&](const TileVariable& sum) {
      sum.set(map(codegen::fma, product, filled(1 / v_scale), *sum));
    });
    j.set(*j + 1);
    return w.size() == 1 ? Value(false) : *j < panels_.size();
  });
}

// W = C'V, over a task's rows.
void BlockUpdate::multiply_part(const Part& part, const Value& split) const {
  const Span& panels = panels_;
  const Ring ring(job_.ring_barriers, ring_shape(), part.chunks.size() * panels.size(), v_tiles(part, true));
  const Tile scale = scales(part, false);
  std::vector<TileVariable> w;
  for (int j = 0; j < shape_.block_panels; ++j) w.emplace_back(Tile::filled(k_, layout_, shape_.element, 0));

  for_chunks(part, [&](const Value&, const StoredTile& buffer) {
    const Tile c = left_factor(load(buffer.t(), layout_) * scale, shape_.format);
    add_products(ring, c, w);
    ring.refill();
  });
  for (int j = 0; j < std::ssize(w); ++j)
    k_.if_then(j < panels.size(),
               [&] { store(w_tile(split, panels.begin + j, part.column, kGroupColumns), *w[j]); });
}

// Y = W T, in the order in which the panels apply. Each Y_j enters at the front of `y`. A panel's turn takes
// the earlier Y_i, oldest first, and then T, all by one product in a loop.
void BlockUpdate::solve(const Ring& ring, const Part& part, const std::vector<TileVariable>& y) const {
  const auto load_w = [&](const Value& j) {
    const Value panel = shape_.is_forward ? panels_.begin + j : panels_.end - 1 - j;
    return load(w_tile(0, panel, part.column, kGroupColumns), layout_);
  };
  const std::vector earlier(y.begin(), y.end() - 1);
  const Value count = earlier.empty() ? k_.constant(Type::kI32, 1) : panels_.size();
  const TileVariable rest(load_w(0));
  const TileVariable left(*y[0]);
  const TileVariable product(*rest);
  const Variable turn(k_, 0);
  k_.repeat([&] {
    const Value j = *turn;
    const Variable age(j - 1);
    k_.repeat([&] {
      const Value takes_y = earlier.empty() ? Value(false) : *age >= 0;
      k_.if_else(
          takes_y, [&] { with_tile(earlier, *age, [&](const TileVariable& tile) { left.set(*tile); }); },
          [&] {
            left.set(left_factor(*rest, shape_.format));
            rest.set(load_w(min(j + 1, count - 1)));
          });
      ring.take(
          [&](const StoredTile& tile) { product.set(dot(*left, shape_.is_forward ? tile : tile.t())); });
      k_.if_then(takes_y, [&] { rest.set(*rest - *product); });
      age.set(*age - 1);
      return takes_y;
    });
    for (size_t i = y.size() - 1; i > 0; --i) y[i].set(*y[i - 1]);
    y[0].set(left_factor(*product, shape_.format));
    ring.refill();
    turn.set(j + 1);
    return j + 1 < count;
  });
}

// C' -= Y V', over a task's rows.
void BlockUpdate::subtract_part(const Part& part) const {
  const Value count = panels_.size();
  const Value small_tiles = triangle(count);
  const Ring::Source v_tile = v_tiles(part, shape_.is_forward);
  std::vector<TileVariable> y;
  const Value zero = shape_.format == Format::kHalves ? k_.constant(Type::kI32, 0).bits_as(Type::kF16x2)
                                                      : k_.constant(shape_.element, 0);
  for (int j = 0; j < shape_.block_panels; ++j)
    y.emplace_back(Tile(layout_, Values(layout_.registers(), zero)));
  const Tile unscale = -scales(part, true);
  const Ring ring(
      job_.ring_barriers, ring_shape(), small_tiles + part.chunks.size() * count, [&](const Value& i) {
        return Pointer(where(i < small_tiles, small_tile(i).address(), v_tile(i - small_tiles).address()),
                       shape_.element);
      });

  for_chunks(
      part,
      [&](const Value& i, const StoredTile& buffer) {
        const TileVariable change(Tile::filled(k_, layout_, shape_.element, 0));
        for (int age = shape_.block_panels - 1; age >= 0; --age) {
          k_.if_then(age == 0 ? Value(true) : age < count, [&] {
            ring.take([&](const StoredTile& v) { change.set(dot_onto(*change, *y[age], v.t())); });
          });
        }
        ring.refill();
        const Tile c = map(codegen::fma, *change, unscale, load(buffer.t(), layout_));
        store_through(job_.group, chunk(part, i), buffer, c.t());
      },
      [&] { solve(ring, part, y); });
}

// Tasks that run together have the same rows, and so share V in the L2 cache.
void BlockUpdate::multiply() const {
  const Value splits = row_splits(column_pairs_, chunks_, queue_.width(),
                                  queue_.sums_capacity / max(column_pairs_ * panels_.size(), 1), 2);
  queue_.team.phase(column_pairs_ * splits, [&](const Value& task) {
    const Value split = task / column_pairs_;
    multiply_part(part_of(columns_.begin, task - split * column_pairs_, split, splits), split);
  });
  add_splits(splits);
}

void BlockUpdate::add_splits(const Value& splits) const {
  const int columns = std::min(piece_rows(shape_.element, shape_.width), shape_.panel_columns);
  const Value per_panel = column_pairs_ * (kTaskColumns / columns);
  const Value pieces =
      where(splits > 1, per_panel * panels_.size(), (reflectors_end_ - columns_.begin) / columns);
  const Value tasks = min(pieces, queue_.width());
  queue_.team.phase(tasks, [&](const Value& task) {
    k_.loop(task, pieces, tasks, [&](const Value& piece) {
      const StoredTile first = w_tile(0, panels_.begin, columns_.begin, columns).next(piece);
      const Tile sum = sum_parts(first, per_panel * panels_.size(), splits);
      const Value column = columns_.begin + piece * columns;
      k_.if_else(
          column < reflectors_end_,
          [&] {
            const StoredTile products = job_.small_tile(panels_.begin / shape_.block_panels,
                                                        column / shape_.panel_columns % shape_.block_panels,
                                                        panels_.begin % shape_.block_panels);
            store(products.slice(kRows, column * shape_.parts % shape_.width, columns * shape_.parts),
                  with_odd_rows(sum * (1 / kHalvesScale), shape_.parts));
          },
          [&] { store(first, sum); });
    });
  });
  queue_.team.join();
}

void BlockUpdate::subtract(const Value& first_column) const {
  const Value pairs = ceil_div(max(columns_.end - first_column, 0), kTaskColumns);
  const Value splits = row_splits(pairs, chunks_, queue_.workers, chunks_, 4);
  queue_.team.phase(pairs * splits, [&](const Value& task) {
    const Value split = task / pairs;
    subtract_part(part_of(first_column, task - split * pairs, split, splits));
  });
}

BlockUpdate::Part BlockUpdate::part_of(const Value& first_column, const Value& pair, const Value& split,
                                       const Value& splits) const {
  return {share(chunks_, split, splits),
          first_column + pair * kTaskColumns + job_.group.index() * kGroupColumns};
}

Ring::Shape BlockUpdate::ring_shape() const {
  return {shape_.element, shape_.width, shape_.width, shape_.format};
}

Ring::Source BlockUpdate::v_tiles(const Part& part, bool forward) const {
  const Value first_panel = panels_.begin;
  const Value count = panels_.size();
  const Pointer start =
      job_.v(first_panel, first_row_ + part.chunks.begin * shape_.width, shape_.width).address({0, 0});
  const Value stride = job_.v_stride_elements(first_panel / shape_.block_panels);
  return [=, this](const Value& i) {
    const Value chunk = where(count == 3, i / 3, i >> (count / 2));
    const Value turn = i - chunk * count;
    return start.as(shape_.element) +
           (stride * (forward ? turn : count - 1 - turn) + chunk.to(Type::kI64) * shape_.tile_elements());
  };
}

// The tiles that solve() takes, in its order.
Pointer BlockUpdate::small_tile(const Value& i) const {
  const Value block = panels_.begin / shape_.block_panels;
  const Value first = panels_.begin % shape_.block_panels;
  if (shape_.is_forward) return job_.small_tile(block, first, first).next(i).address({0, 0});
  Value turn = k_.constant(Type::kI32, 0);
  for (int j = 1; j < shape_.block_panels; ++j) turn = where(i >= j * (j + 1) / 2, j, turn);
  const Value last = panels_.size() - 1;
  return job_.small_tile(block, last - turn, last - (i - triangle(turn))).address({0, 0});
}

GlobalMatrix BlockUpdate::chunk(const Part& part, const Value& i) const {
  return matrix_.from(first_row_ + (part.chunks.begin + i) * shape_.width, part.column);
}

void BlockUpdate::for_chunks(const Part& part,
                             const std::function<void(const Value&, const StoredTile&)>& body,
                             const Kernel::Body& meanwhile) const {
  Stream(job_.group, shape_.element, shape_.width, kGroupColumns, shape_.update_buffers)
      .run(
          part.chunks.size(), [&](const Value& i) { return chunk(part, i); }, body, meanwhile);
}

// W is [split][panel][column][reflector].
StoredTile BlockUpdate::w_tile(const Value& split, const Value& panel, const Value& column,
                               int columns) const {
  const Value padded = column_pairs_ * kTaskColumns;
  const Value row = (split * panels_.size() + panel - panels_.begin) * padded + column - columns_.begin;
  return {queue_.sums + row.to(Type::kI64) * shape_.width, columns, shape_.width};
}

Tile BlockUpdate::scales(const Part& part, bool inverse) const {
  return map(
      [&](const Value& row) {
        const Value column = part.column + row;
        Value factor = k_.constant(shape_.element, inverse ? 1 / kHalvesScale : kHalvesScale);
        if (shape_.operation == Operation::kOrgqr) return factor;
        const Value key = load_if(column < job_.parameters.n, job_.column_sizes() + column, 1)[0];
        const ColumnScale scale(from_size_key(key, shape_.element), job_.parameters.scale_exponent);
        return where(column < reflectors_end_, factor, inverse ? scale.inverse : scale.factor);
      },
      row_index(k_, layout_));
}

}  // namespace qrjit::templates
