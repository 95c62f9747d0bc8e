#include "codegen/tiles/global_matrix.h"

#include <numeric>

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"
#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

using Access = std::function<void(int register_number, const Pointer& entry, const Value& is_inside)>;

// Visits the first register of each run. Each line's address comes from the last one's: multiples of the
// leading dimension would be the same in every turn of a loop, and so be kept in registers.
void for_runs(const GlobalMatrix& matrix, const Layout& layout, const Place<Value>& origin, int run,
              const Access& access) {
  const GlobalMatrix mine = matrix.from(origin[kRows], origin[kColumns]);
  const Axis along = matrix.contiguous_axis;
  Pointer line_start = mine.start;
  int line = 0;
  std::vector<int> firsts;
  for (int i = 0; i < layout.registers(); i += run) firsts.push_back(i);
  std::ranges::stable_sort(firsts, {}, [&](int i) { return layout.offset(i)[other(along)]; });
  for (const int i : firsts) {
    const Place<int> offset = layout.offset(i);
    line_start = line_start + matrix.ld * (offset[other(along)] - line);
    line = offset[other(along)];
    access(i, line_start + offset[along], (mine.size[0] > offset[0]) & (mine.size[1] > offset[1]));
  }
}

void for_runs(const GlobalMatrix& matrix, const Layout& layout, int run, const Access& access) {
  for_runs(matrix, layout, layout.origin(matrix.start.kernel()), run, access);
}

Tile load_runs(const GlobalMatrix& from, const Layout& layout, const Place<Value>& origin, int run) {
  Values entries(layout.registers());
  for_runs(from, layout, origin, run, [&](int i, const Pointer& entry, const Value& is_inside) {
    std::ranges::copy(load_if(is_inside, entry, run), entries.begin() + i);
  });
  return {layout, entries};
}

void store_runs(const GlobalMatrix& to, const Tile& tile, const Place<Value>& origin, int run) {
  const Values& entries = tile.entries();
  for_runs(to, tile.layout(), origin, run, [&](int i, const Pointer& entry, const Value& is_inside) {
    store_if(is_inside, entry, Values(entries.begin() + i, entries.begin() + i + run));
  });
}

Layout coalesced(const GlobalMatrix& matrix, const StoredTile& tile, int threads, int run) {
  const Axis along = matrix.contiguous_axis;
  if (tile.contiguous_axis() != along) throw InternalError("a copy cannot change the order");
  const Layout layout = Layout::runs(tile.size(other(along)), tile.size(along), threads, run);
  return along == kColumns ? layout : layout.t();
}

// Whether it is made of whole runs of so many entries, each aligned to its size.
Value has_runs(const GlobalMatrix& matrix, int run) {
  const int bytes = size_bytes(matrix.start.element());
  const Value low_bits = (matrix.start.address().bits_as(Type::kI64) | (matrix.ld * bytes)).to(Type::kI32);
  return ((low_bits & (run * bytes - 1)) | (matrix.size[matrix.contiguous_axis] % run)) == 0;
}

// Single entries go a few lines at a time, in a loop: unrolled, they would be most of a copy's code.
void with_widest_runs(const GlobalMatrix& matrix, const StoredTile& tile, int threads,
                      const std::function<void(const GlobalMatrix&, const StoredTile&, int run)>& with) {
  constexpr int kEntriesAtOnce = 8;
  Kernel& k = tile.kernel();
  const Axis along = matrix.contiguous_axis;
  const Axis across = other(along);
  const int widest = 16 / size_bytes(tile.element());
  const int lines = std::gcd(tile.size(across), std::max(1, kEntriesAtOnce * threads / tile.size(along)));
  k.if_else(
      has_runs(matrix.until(along, tile.size(along)), widest), [&] { with(matrix, tile, widest); },
      [&] {
        k.loop(0, k.constant(Type::kI32, tile.size(across)), lines, [&](const Value& first) {
          with(across == kRows ? matrix.from(first, 0) : matrix.from(0, first),
               tile.slice(across, first, lines), 1);
        });
      });
}

}  // namespace

GlobalMatrix GlobalMatrix::from(const Value& row, const Value& column) const {
  const Place<Value> skipped = {row, column};
  return {start + (ld * skipped[other(contiguous_axis)] + skipped[contiguous_axis]),
          ld,
          {size[kRows] - row, size[kColumns] - column},
          contiguous_axis};
}

GlobalMatrix GlobalMatrix::until(Axis axis, const Value& end) const {
  GlobalMatrix result = *this;
  result.size[axis] = min(size[axis], end);
  return result;
}

StoredTile GlobalMatrix::buffer_at(const Pointer& memory, int rows, int columns) const {
  return contiguous_axis == kColumns ? StoredTile(memory, rows, columns, Format::kSwizzled)
                                     : StoredTile(memory, columns, rows, Format::kSwizzled).t();
}

Tile load(const GlobalMatrix& from, const Layout& layout) { return load_runs(from, layout, 1); }

Tile load_runs(const GlobalMatrix& from, const Layout& layout, int run) {
  return load_runs(from, layout, layout.origin(from.start.kernel()), run);
}

void store_runs(const GlobalMatrix& to, const Tile& tile, int run) {
  store_runs(to, tile, tile.layout().origin(tile.kernel()), run);
}

void store_widest(const GlobalMatrix& to, const Tile& tile) {
  const int run = tile.layout().run(to.contiguous_axis);
  if (run == 1) return store(to, tile);
  tile.kernel().if_else(
      has_runs(to, run), [&] { store_runs(to, tile, run); }, [&] { store(to, tile); });
}

void store(const GlobalMatrix& to, const Tile& tile, const std::optional<Tile>& mask) {
  const Values entries = tile.to(to.start.element()).entries();
  for_runs(to, tile.layout(), 1, [&](int i, const Pointer& entry, const Value& is_inside) {
    store_if(mask ? is_inside & mask->entries()[i] : is_inside, entry, {entries[i]});
  });
}

void copy_runs_async(const StoredTile& to, const GlobalMatrix& from, int threads, int run,
                     const Value& thread, const std::optional<Value>& policy) {
  const Layout layout = coalesced(from, to, threads, run);
  const Place<Value> origin = layout.origin(thread);
  for_runs(from, layout, origin, run, [&](int i, const Pointer& entry, const Value& is_inside) {
    const Pointer place = to.address(origin, layout.offset(i));
    copy_async(policy ? pinned(place) : place, entry,
               {.bytes = run * size_bytes(to.element()), .has_source = is_inside, .policy = policy});
  });
}

void copy_async(const StoredTile& to, const GlobalMatrix& from, int threads) {
  with_widest_runs(from, to, threads, [&](const GlobalMatrix& matrix, const StoredTile& tile, int run) {
    copy_runs_async(tile, matrix, threads, run, to.kernel().thread());
  });
}

void copy_entries_async(const StoredTile& to, const GlobalMatrix& from, const Value& first) {
  if (from.contiguous_axis == kRows) return copy_entries_async(to.t(), from.t(), first);
  Kernel& k = to.kernel();
  const int columns = to.size(kColumns);
  if (k.threads() % columns != 0) throw InternalError("a block must cover whole lines");
  const Value column = k.thread() % columns;
  k.loop(k.thread() / columns, to.size(kRows), k.threads() / columns, [&](const Value& row) {
    const Value is_there =
        (min(row, column) >= first) & (row < from.size[kRows]) & (column < from.size[kColumns]);
    copy_async(to.address({row, column}), from.from(row, column).start,
               {.bytes = size_bytes(to.element()), .has_source = is_there});
  });
}

Cursor::Cursor(const GlobalMatrix& matrix, const Layout& layout, Axis axis)
    : first_(std::apply([&](const auto&... place) { return matrix.from(place...); },
                        layout.origin(matrix.start.kernel()))),
      layout_(layout),
      axis_(axis),
      has_runs_(any_lane(has_runs(matrix, layout.run(matrix.contiguous_axis)))),
      address_(first_.start.address()),
      left_(first_.size[axis]) {
  first_.ld = pinned(first_.ld);
  first_.size[other(axis)] = pinned(first_.size[other(axis)]);
}

GlobalMatrix Cursor::mine(int ahead) const {
  GlobalMatrix result = first_;
  result.start = {*address_, first_.start.element()};
  result.size[axis_] = *left_;
  const int step = ahead * layout_.size(axis_);
  return axis_ == kRows ? result.from(step, 0) : result.from(0, step);
}

void Cursor::with_widest_runs(const std::function<void(int)>& body) const {
  const int run = layout_.run(first_.contiguous_axis);
  if (run == 1) return body(run);
  has_runs_.kernel().if_else(
      has_runs_, [&] { body(run); }, [&] { body(1); });
}

Tile Cursor::load() const {
  const TileVariable tile(Tile::filled(has_runs_.kernel(), layout_, first_.start.element(), 0));
  with_widest_runs([&](int run) { tile.set(load_runs(mine(), layout_, {0, 0}, run)); });
  return *tile;
}

void Cursor::store(const Tile& tile) const {
  with_widest_runs([&](int run) { store_runs(mine(), tile, {0, 0}, run); });
}

void Cursor::copy_async(const StoredTile& to, int ahead) const {
  const Place<Value> origin = layout_.origin(to.kernel());
  with_widest_runs([&](int run) {
    for_runs(mine(ahead), layout_, {0, 0}, run, [&](int i, const Pointer& entry, const Value& is_inside) {
      codegen::copy_async(to.address(origin, layout_.offset(i)), entry,
                          {.bytes = run * size_bytes(to.element()), .has_source = is_inside});
    });
  });
}

void Cursor::advance() const {
  const GlobalMatrix next = mine(1);
  address_.set(next.start.address());
  left_.set(next.size[axis_]);
}

void prefetch(const GlobalMatrix& matrix, int rows, int columns) {
  if (matrix.contiguous_axis == kRows) return prefetch(matrix.t(), columns, rows);
  const int run = 64 / size_bytes(matrix.start.element());
  for_runs(matrix, Layout::runs(rows, columns, matrix.start.kernel().threads(), run), run,
           [](int, const Pointer& entry, const Value& is_inside) { prefetch(is_inside, entry); });
}

void copy(const GlobalMatrix& to, const StoredTile& from, int threads) {
  with_widest_runs(to, from, threads, [&](const GlobalMatrix& matrix, const StoredTile& tile, int run) {
    store_runs(matrix, load(tile, coalesced(matrix, tile, threads, run)), run);
  });
}

}  // namespace qrjit::codegen
