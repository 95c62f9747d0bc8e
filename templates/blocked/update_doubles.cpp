// In FP64 the right factors alone take half of shared memory's bandwidth, and a warp must keep the tensor
// cores busy whenever the other that shares them does not. So each thread moves its own entries of C, a chunk
// ahead of their use, and all the panels' tiles for a chunk come as one bundle. No warp waits for another.
//
// A spill in the loops is costly: a load from local memory queues behind those of C.

#include "codegen/tiles/dot.h"
#include "templates/blocked/update_task.h"

namespace qrjit::templates {
namespace {

// W is summed on the tensor cores over so many chunks, and those sums in shared memory. Longer chains would
// lose digits on constant columns.
constexpr int kChainChunks = 4;

void for_panels(const UpdateTask& task, const std::function<void(int j)>& body) {
  for (int j = 0; j < task.shape.block_panels; ++j)
    task.k.if_then(j == 0 ? Value(true) : j < task.panels, [&] { body(j); });
}

// It counts up to zero, so that the loop has no bound to keep.
void for_chunks(const UpdateTask& task, const std::function<void(const Value&)>& body) {
  task.k.loop(-task.chunks, 0, 1, body);
}

Ring make_ring(const UpdateTask& task, const Value& count, const Ring::Source& source) {
  return task.make_ring(count, source, task.shape.ring_buffers > 2 ? 1 : 0);
}

Cursor cursor_of(const UpdateTask& task) {
  return {task.c(0).until(kRows, task.chunks * task.shape.width).t(), task.layout, kColumns};
}

// The warpgroup's place comes from the thread's number, so that it takes no register.
StoredTile allocate_tiles(const UpdateTask& task, int count) {
  constexpr int kRowsEach = BlockedShape::kGroupColumns;
  const Pointer room =
      allocate_shared(task.k, Type::kF64, count * BlockedShape::kTaskColumns * task.shape.width);
  return StoredTile(room, BlockedShape::kTaskColumns, task.shape.width, Format::kSwizzled)
      .slice(kRows, task.k.thread() / task.job.group.threads() * kRowsEach, kRowsEach);
}

// Returns -Y. A result and a left factor lie differently in the registers. A product that ptxas cannot leave
// out moves each entry once, and not at each use.
std::vector<TileVariable> solve(const UpdateTask& task, const Ring& ring) {
  std::vector<TileVariable> y = task.tile_per_panel(task.k.constant(Type::kF64, 0));
  const Value minus_one = pinned(task.k.constant(Type::kF64, -1));
  const TileVariable next(task.load_w(0));
  for_panels(task, [&](int j) {
    Tile rest = *next;
    ring.take([&](const StoredTile& tiles) {
      const auto right = [&](int i) { return task.as_right_factor(tiles.next(i)); };
      for (int i = 0; i < j; ++i) rest = dot_onto(rest, *y[i], right(i));
      rest = rest * minus_one;
      if (j + 1 < task.shape.block_panels) next.set(task.load_w(min(j + 1, task.panels - 1)));
      y[j].set(dot(rest, right(j)) * -minus_one);
    });
    ring.refill();
  });
  return y;
}

}  // namespace

void multiply_doubles(const UpdateTask& task, const Value& split) {
  const Cursor cursor = cursor_of(task);
  const UpdateTask::Tiles v = task.v_tiles(true);
  const Ring ring = make_ring(task, task.chunks, [&](const Value& i) {
    return Ring::Bundle{task.panels, [&, i](const Value& j) { return v(i, j); }};
  });
  const TileVariable next(cursor.load());
  const Tile scale = task.scales(false);
  const Tile zero = Tile::filled(task.k, task.layout, Type::kF64, 0);
  const std::vector<TileVariable> chains = task.tile_per_panel(zero.at(0, 0));
  const StoredTile totals = allocate_tiles(task, task.shape.block_panels);
  const auto total = [&](int j) { return load(totals.next(j), task.layout) + *chains[j]; };
  for_panels(task, [&](int j) { store(totals.next(j), zero); });
  for_chunks(task, [&](const Value& i) {
    for (int j = 0; j < task.shape.block_panels; ++j) {
      task.k.if_then(((i & (kChainChunks - 1)) == j) & (j < task.panels), [&] {
        store(totals.next(j), total(j));
        chains[j].set(zero);
      });
    }
    const Tile c = *next * scale;
    cursor.advance();
    next.set(cursor.load());
    ring.take([&](const StoredTile& tiles) {
      for_panels(task, [&](int j) { chains[j].set(dot_onto(*chains[j], c, tiles.next(j))); });
    });
    ring.refill();
  });
  for_panels(task, [&](int j) { chains[j].set(total(j)); });
  task.store_w(split, chains);
}

// Y leaves no registers for the next chunk, which waits in shared memory.
void subtract_doubles(const UpdateTask& task) {
  Kernel& k = task.k;
  const UpdateTask::Tiles small = task.small_tiles();
  const UpdateTask::Tiles v = task.v_tiles(task.shape.is_forward);
  const Ring ring = make_ring(task, task.panels + task.chunks, [&](const Value& i) {
    const auto start = [&, i](const Value& j) {
      return where(i < task.panels, small(j, i), v(i - task.panels, j));
    };
    return Ring::Bundle{min(i + 1, task.panels), start};
  });
  const StoredTile buffers = allocate_tiles(task, 2);
  cursor_of(task).copy_async(buffers.next(task.chunks & 1), 0);
  commit_copies(k);
  const std::vector<TileVariable> y = solve(task, ring);
  const Tile unscale = task.scales(true);
  const Cursor cursor = cursor_of(task);
  for_chunks(task, [&](const Value& i) {
    cursor.copy_async(buffers.next((i + 1) & 1), 1);
    commit_copies(k);
    const TileVariable change(Tile::filled(k, task.layout, Type::kF64, 0));
    ring.take([&](const StoredTile& tiles) {
      for_panels(task, [&](int j) { change.set(dot_onto(*change, *y[j], tiles.next(j).t())); });
    });
    ring.refill();
    wait_for_copies(k, 1);
    cursor.store(map(codegen::fma, *change, unscale, load(buffers.next(i & 1), task.layout)));
    cursor.advance();
  });
  wait_for_copies(k, 0);
}

}  // namespace qrjit::templates
