// In FP32, C comes and goes through shared memory. Products share a loop where they can, since the assembler
// takes as long over a wgmma as over forty other instructions.

#include "codegen/groups/stream.h"
#include "codegen/tiles/dot.h"
#include "templates/blocked/update_task.h"

namespace qrjit::templates {
namespace {

Value triangle(const Value& n) { return n * (n + 1) / 2; }

// A product starts as soon as its own tile has come, so each is a bundle.
Ring ring_of_tiles(const UpdateTask& task, const Value& count,
                   const std::function<Pointer(const Value&)>& tile) {
  return task.make_ring(count, [=](const Value& i) {
    return Ring::Bundle{1, [=](const Value&) { return tile(i); }};
  });
}

// The i-th of all the panels' tiles, chunk by chunk.
Pointer v_tile(const UpdateTask& task, const UpdateTask::Tiles& tiles, const Value& i) {
  const Value chunk = where(task.panels == 3, i / 3, i >> (task.panels / 2));
  return tiles(chunk, i - chunk * task.panels);
}

// The i-th that solve() takes. Going forward they lie in that order.
Pointer small_tile(const UpdateTask& task, const UpdateTask::Tiles& tiles, const Value& i) {
  Value turn = task.k.constant(Type::kI32, 0);
  for (int j = 1; j < task.shape.block_panels && !task.shape.is_forward; ++j)
    turn = where(i >= j * (j + 1) / 2, j, turn);
  return tiles(i - triangle(turn), turn);
}

Stream stream_of(const UpdateTask& task) {
  return {task.job.group, Type::kF32, task.shape.width, BlockedShape::kGroupColumns,
          task.shape.update_buffers};
}

// W_j += C'V_j for one chunk.
void add_products(const UpdateTask& task, const Ring& ring, const Tile& c,
                  const std::vector<TileVariable>& w) {
  const auto filled = [&](double x) { return Tile::filled(task.k, task.layout, Type::kF32, x); };
  // Adding to -0 with V's own scale takes no instruction, so that an entry costs one fma in all.
  const double v_scale = task.shape.format == Format::kHalves ? kHalvesScale : 1;
  const Variable j(task.k, 0);
  task.k.repeat([&] {
    Tile product = filled(-0.0);
    ring.take([&](const StoredTile& v) { product = dot_add(product, v_scale, c, v); });
    with_tile(w, *j, [&](const TileVariable& sum) {
      sum.set(map(codegen::fma, product, filled(1 / v_scale), *sum));
    });
    j.set(*j + 1);
    return w.size() == 1 ? Value(false) : *j < task.panels;
  });
}

// Each Y_j enters at the front of `y`. A panel's turn takes the earlier Y_i, oldest first, and then T.
void solve(const UpdateTask& task, const Ring& ring, const std::vector<TileVariable>& y) {
  Kernel& k = task.k;
  const std::vector earlier(y.begin(), y.end() - 1);
  const Value count = earlier.empty() ? k.constant(Type::kI32, 1) : task.panels;
  const TileVariable rest(task.load_w(0));
  const TileVariable left(*y[0]);
  const TileVariable product(*rest);
  const Variable turn(k, 0);
  k.repeat([&] {
    const Value j = *turn;
    const Variable age(j - 1);
    k.repeat([&] {
      const Value takes_y = earlier.empty() ? Value(false) : *age >= 0;
      k.if_else(
          takes_y, [&] { with_tile(earlier, *age, [&](const TileVariable& tile) { left.set(*tile); }); },
          [&] {
            left.set(left_factor(*rest, task.shape.format));
            rest.set(task.load_w(min(j + 1, count - 1)));
          });
      ring.take([&](const StoredTile& tile) { product.set(dot(*left, task.as_right_factor(tile))); });
      k.if_then(takes_y, [&] { rest.set(*rest - *product); });
      age.set(*age - 1);
      return takes_y;
    });
    for (size_t i = y.size() - 1; i > 0; --i) y[i].set(*y[i - 1]);
    y[0].set(left_factor(*product, task.shape.format));
    ring.refill();
    turn.set(j + 1);
    return j + 1 < count;
  });
}

}  // namespace

void multiply_floats(const UpdateTask& task, const Value& split) {
  const UpdateTask::Tiles v = task.v_tiles(true);
  const Ring ring =
      ring_of_tiles(task, task.chunks * task.panels, [&](const Value& i) { return v_tile(task, v, i); });
  const Tile scale = task.scales(false);
  const std::vector<TileVariable> w = task.tile_per_panel(task.k.constant(Type::kF32, 0));
  stream_of(task).run(
      task.chunks, [&](const Value& i) { return task.c(i); },
      [&](const Value&, const StoredTile& buffer) {
        add_products(task, ring, left_factor(load(buffer.t(), task.layout) * scale, task.shape.format), w);
        ring.refill();
      });
  task.store_w(split, w);
}

void subtract_floats(const UpdateTask& task) {
  Kernel& k = task.k;
  const std::vector<TileVariable> y = task.tile_per_panel(
      k.constant(Type::kI32, 0).bits_as(task.shape.format == Format::kHalves ? Type::kF16x2 : Type::kF32));
  const Tile unscale = -task.scales(true);
  const UpdateTask::Tiles small = task.small_tiles();
  const UpdateTask::Tiles v = task.v_tiles(task.shape.is_forward);
  const Value first_v = triangle(task.panels);
  const Ring ring = ring_of_tiles(task, first_v + task.chunks * task.panels, [&](const Value& i) {
    return where(i < first_v, small_tile(task, small, i), v_tile(task, v, i - first_v));
  });
  stream_of(task).run(
      task.chunks, [&](const Value& i) { return task.c(i); },
      [&](const Value& i, const StoredTile& buffer) {
        const TileVariable change(Tile::filled(k, task.layout, Type::kF32, 0));
        for (int age = task.shape.block_panels - 1; age >= 0; --age) {
          k.if_then(age == 0 ? Value(true) : age < task.panels, [&] {
            ring.take([&](const StoredTile& tile) { change.set(dot_onto(*change, *y[age], tile.t())); });
          });
        }
        ring.refill();
        const Tile c = map(codegen::fma, *change, unscale, load(buffer.t(), task.layout));
        store_through(task.job.group, task.c(i), buffer, c.t());
      },
      [&] { solve(task, ring, y); });
}

}  // namespace qrjit::templates
