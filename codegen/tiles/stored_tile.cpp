#include "codegen/tiles/stored_tile.h"

#include <map>

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"
#include "codegen/primitives/mma.h"

namespace qrjit::codegen {
namespace {

int run_length(const StoredTile& stored, const Layout& layout) {
  if (layout.size(kRows) != stored.size(kRows) || layout.size(kColumns) != stored.size(kColumns))
    throw InternalError("a tile is moved to or from one of another shape");
  const int run = layout.run(stored.contiguous_axis());
  return std::min(run & -run, 16 / size_bytes(stored.element()));
}

Values parts_of(const Value& first, const Value& second, Format format) {
  if (format == Format::kThirds) {
    const std::array thirds = split_into_thirds(first, second);
    return {thirds[0], thirds[1], thirds[2]};
  }
  const Split halves = split_pair(first * kHalvesScale, second * kHalvesScale);
  return {halves.high, halves.low};
}

void store_split(const StoredTile& to, const Tile& tile) {
  if (run_length(to, tile.layout()) < 2) throw InternalError("split numbers are stored in pairs");
  const Place<Value> origin = tile.layout().origin(to.kernel());
  const Values entries = tile.to(Type::kF32).entries();
  for (int i = 0; i < std::ssize(entries); i += 2) {
    const Values parts = parts_of(entries[i], entries[i + 1], to.format());
    const Pointer largest = to.address(origin, tile.layout().offset(i));
    for (int part = 0; part < std::ssize(parts); ++part)
      (largest + part * to.low_offset()).store(parts[part]);
  }
}

}  // namespace

StoredTile::StoredTile(const Pointer& start, int rows, int columns, Format format)
    : start_(start),
      format_(format),
      line_length_(columns),
      elements_(stored_elements(format, rows * columns)),
      size_{rows, columns} {}

StoredTile StoredTile::shared(Kernel& k, Type element, int rows, int columns, Format format) {
  return {allocate_shared(k, element, stored_elements(format, rows * columns)), rows, columns, format};
}

StoredTile StoredTile::t() const {
  StoredTile result = *this;
  result.contiguous_ = other(contiguous_);
  std::swap(result.size_[0], result.size_[1]);
  std::swap(result.origin_[0], result.origin_[1]);
  std::swap(result.offset_[0], result.offset_[1]);
  return result;
}

StoredTile StoredTile::slice(Axis axis, const Value& first, int size) const {
  StoredTile result = *this;
  result.size_[axis] = size;
  if (first.is_literal()) {
    result.offset_[axis] += static_cast<int>(std::get<int64_t>(first.literal()));
  } else {
    result.origin_[axis] = origin_[axis] + first;
  }
  return result;
}

StoredTile StoredTile::next(const Value& tiles) const {
  StoredTile result = *this;
  const bool is_global = start_.address().type() == Type::kGlobalAddress;
  result.start_ = start_ + kernel().constant(is_global ? Type::kI64 : Type::kI32, tiles) * elements_;
  return result;
}

// A format repeats every few lines and positions. Only what a known offset adds within that period takes part
// in the arithmetic, which neighbouring registers then share.
Pointer StoredTile::address(const Place<Value>& origin, const Place<int>& offset) const {
  const int piece = 32 / size_bytes(element());
  const int line_period = format_ == Format::kPlain ? 1 : 8;
  const int period = format_ == Format::kPlain ? 1
                     : is_split(format_)       ? 8
                                               : std::min(4 * piece, line_length_ & -line_length_);
  const Axis across = other(contiguous_);
  const int known_line = offset_[across] + offset[across];
  const int known_position = offset_[contiguous_] + offset[contiguous_];
  const auto device = [&](Axis axis, int known) {
    return kernel().constant(Type::kI32, origin_[axis] + origin[axis]) + known;
  };
  if (format_ == Format::kQuads) {
    const int known = known_line * line_length_ + known_position;
    const Value near = device(across, 0) * line_length_ + device(contiguous_, known % 32);
    return start_ + (near ^ (device(across, known_line) / 4 % 4 * 8)) + (known - known % 32);
  }
  const Value line = device(across, known_line % line_period);
  const Value position = device(contiguous_, known_position % period);
  const int lines_on = known_line - known_line % line_period;
  const int positions_on = known_position - known_position % period;

  if (is_split(format_)) {
    const Value word = line / 8 * block_stride(across) + position / 8 * 32 + line % 8 * 4 + position % 8 / 2;
    return start_.as(format_ == Format::kHalves ? Type::kF16x2 : Type::kI32) + word +
           (lines_on / 8 * block_stride(across) + positions_on * 4);
  }
  const Value flip = ((line / 2 % 4) ^ (line % 2 * 2)) * piece & (period - 1);
  return start_ + (line * line_length_ + (position ^ flip)) + (lines_on * line_length_ + positions_on);
}

Tile load(const StoredTile& from, const Layout& layout, const std::optional<Tile>& mask) {
  if (is_split(from.format())) throw InternalError("only dot() reads split numbers");
  const int run = run_length(from, layout);
  const Place<Value> origin = layout.origin(from.kernel());
  Values entries;
  for (int i = 0; i < layout.registers(); i += run) {
    const Pointer first = from.address(origin, layout.offset(i));
    const Values part = mask      ? load_if(mask->entries()[i], first, run)
                        : run > 1 ? first.load(run)
                                  : Values{first.load()};
    entries.insert(entries.end(), part.begin(), part.end());
  }
  return {layout, entries};
}

void store(const StoredTile& to, const Tile& tile, const std::optional<Tile>& mask) {
  if (is_split(to.format())) {
    if (mask) throw InternalError("split numbers are stored whole");
    return store_split(to, tile);
  }
  const int run = run_length(to, tile.layout());
  const Place<Value> origin = tile.layout().origin(to.kernel());
  const Values entries = tile.to(to.element()).entries();
  for (int i = 0; i < std::ssize(entries); i += run) {
    const Pointer first = to.address(origin, tile.layout().offset(i));
    const Values part(entries.begin() + i, entries.begin() + i + run);
    mask ? store_if(mask->entries()[i], first, part) : first.store(part);
  }
}

void copy_async(const StoredTile& to, const StoredTile& from, int threads, const Value& enabled) {
  const int elements = stored_elements(to.format(), to.size(kRows) * to.size(kColumns));
  const int run = 16 / size_bytes(to.element());
  const Value mine = to.kernel().thread() % threads * run;
  for (int first = 0; first < elements; first += threads * run) {
    copy_async(to.address({0, 0}) + mine + first, from.address({0, 0}) + mine + first,
               {.enabled = (mine < elements - first) & enabled});
  }
}

Tile load_vector(const Pointer& vector, const Layout& layout, Axis axis) {
  const int run = layout.run(axis) & -layout.run(axis);
  const Pointer mine = vector + layout.origin(vector.kernel())[axis];
  std::map<int, Values> runs;
  return Tile::of(layout, [&](int row, int column) {
    const int index = axis == kRows ? row : column;
    const int first = index - index % run;
    if (!runs.contains(first))
      runs[first] = run > 1 ? (mine + first).load(run) : Values{(mine + first).load()};
    return runs[first][index - first];
  });
}

Tile gather(const Pointer& vector, const Tile& index) {
  return map([&](const Value& i) { return (vector + i).load(); }, index);
}

void scatter(const Pointer& vector, const Tile& index, const Tile& tile) {
  for_each([&](const Value& i, const Value& entry) { (vector + i).store(entry); }, index, tile);
}

}  // namespace qrjit::codegen
