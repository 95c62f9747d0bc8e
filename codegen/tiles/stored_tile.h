#pragma once

#include <optional>

#include "codegen/primitives/memory.h"
#include "codegen/tiles/tile.h"

namespace qrjit::codegen {

// How a tile's lines, its rows unless it is transposed, lie in memory. In each format, eight lines from a
// multiple of eight fill consecutive bytes, so such a part can be copied as it is.
enum class Format {
  kPlain,
  // Pieces of 32 bytes are permuted within a line, so that Layout::fragments() of the tile or of its
  // transpose meets no bank conflict.
  kSwizzled,
  // FP32 numbers of magnitude below 8, as a right factor of dot(): each is two FP16 numbers, in 8x8 blocks.
  // They keep 22 bits down to 2^-16, and have an absolute error of 2^-38 below that.
  kHalves,
  // The same with FP32's range, for wgmma alone: each is three BF16 numbers, and takes half as much room
  // again.
  kThirds,
  // For a tile of 16 rows, permuted so that quad_layout() meets no bank conflict.
  kQuads,
};

// Whether a number is stored in several parts, which only dot() reads.
constexpr bool is_split(Format format) { return format == Format::kHalves || format == Format::kThirds; }
// The room, in elements, that so many entries take.
constexpr int stored_elements(Format format, int entries) {
  return format == Format::kThirds ? entries / 2 * 3 : entries;
}

// What Format::kHalves multiplies its numbers by.
inline constexpr double kHalvesScale = 0x1p13;

// A tile in shared memory, or in global memory that the kernel lays out itself. Its shape is known while
// generating, and nothing checks its edges.
class StoredTile {
 public:
  // Row-major, at an address that is a multiple of 16 bytes.
  StoredTile(const Pointer& start, int rows, int columns, Format format = Format::kPlain);
  static StoredTile shared(Kernel& k, Type element, int rows, int columns, Format format = Format::kSwizzled);

  int size(Axis axis) const { return size_[axis]; }
  Type element() const { return start_.element(); }
  Format format() const { return format_; }
  Kernel& kernel() const { return start_.kernel(); }
  // The axis along which entries are neighbours in memory.
  Axis contiguous_axis() const { return contiguous_; }

  StoredTile t() const;
  // `first` may lie outside the tile, as long as no entry outside is accessed.
  StoredTile slice(Axis axis, const Value& first, int size) const;
  // The same tile so many whole tiles further on in memory.
  StoredTile next(const Value& tiles) const;

  // Of the entry at `origin` plus `offset`. If it is split, of the word with its pair's largest parts.
  Pointer address(const Place<Value>& origin, const Place<int>& offset = {0, 0}) const;
  // If it is split, in words: from one part to the next smaller, and from one 8x8 block to the next.
  int low_offset() const { return 4 * line_length_; }
  int block_stride(Axis axis) const {
    return axis == contiguous_ ? 32 : stored_elements(format_, 8 * line_length_);
  }

 private:
  Pointer start_;
  Format format_;
  int line_length_;
  int elements_;
  Axis contiguous_ = kColumns;
  Place<int> size_;
  // Where a slice starts. The known part is kept apart, to end up in the instructions' immediates.
  Place<Value> origin_ = {0, 0};
  Place<int> offset_ = {0, 0};
};

// Both make the widest accesses that the layout allows. The mask of a run of neighbours is that of its first,
// and what is not loaded is zero.
Tile load(const StoredTile& from, const Layout& layout, const std::optional<Tile>& mask = {});
void store(const StoredTile& to, const Tile& tile, const std::optional<Tile>& mask = {});

// As it lies, by `threads` threads. It finishes as copy_async() does, and `enabled` makes no branch.
void copy_async(const StoredTile& to, const StoredTile& from, int threads, const Value& enabled);

// A vector that runs along `axis`, repeated along the other. It is aligned as a tile is.
Tile load_vector(const Pointer& vector, const Layout& layout, Axis axis);
// vector[index], for each entry of `index`.
Tile gather(const Pointer& vector, const Tile& index);
// The reverse. Entries that have the same index must be equal.
void scatter(const Pointer& vector, const Tile& index, const Tile& tile);

}  // namespace qrjit::codegen
