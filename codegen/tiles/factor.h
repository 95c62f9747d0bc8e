#pragma once

#include <map>

#include "codegen/tiles/stored_tile.h"

// Factors of one warp's products, already in the form that the tensor cores take. A factor that is used
// several times is then split once, and its buffer is free before the product begins.
namespace qrjit::codegen {

struct Factor {
  // `tile` is laid out as a left or a right factor of dot(). Halves hold it times `scale`, a power of two
  // that should bring its largest entry near 2^15. Other formats hold it as it is.
  static Factor of(const Tile& tile, Format format, double scale = 1);

  // The transpose of a left factor is a right factor.
  Factor t() const { return {words.t(), scale}; }

  Tile words;
  double scale;
};

// The entries' magnitudes. Those of halves may be too large by a thousandth.
Factor abs(const Factor& a);

Tile dot(const Factor& a, const Factor& b);
Tile dot_add(const Tile& c, double factor, const Factor& a, const Factor& b);
Tile dot_onto(const Tile& c, const Factor& a, const Factor& b);

// A Factor in memory. Its slices start at multiples of eight.
class StoredFactor {
 public:
  // `scale` is as in Factor::of().
  explicit StoredFactor(const StoredTile& tile, double scale = 1);

  const StoredTile& tile() const { return tile_; }
  double scale() const { return scale_; }
  Factor encode(const Tile& tile) const { return Factor::of(tile, tile_.format(), scale_); }

  StoredFactor t() const { return StoredFactor(tile_.t(), scale_); }
  StoredFactor slice(Axis axis, const Value& first, int size) const {
    return StoredFactor(tile_.slice(axis, first, size), scale_);
  }
  StoredFactor next(const Value& tiles) const { return StoredFactor(tile_.next(tiles), scale_); }

 private:
  StoredTile tile_;
  double scale_;
};

// The factor's inner dimension must be the one along which entries are neighbours in memory.
void store(const StoredFactor& to, const Factor& factor);
void store(const StoredFactor& to, const Tile& tile);

// In words, from 16x16 entries to the 16 bytes of their high halves that the lane reads.
Value square_offset(const StoredTile& halves);

// Both read shared memory.
Factor load_left(const StoredFactor& from);
Factor load_right(const StoredFactor& from);

// Reads right factors from a row of like tiles, with addresses that are worked out once.
class RightFactors {
 public:
  explicit RightFactors(const StoredFactor& first);

  // Keeps those addresses in registers. See pinned().
  void pin();
  Factor load(int tiles_on) const;
  // Where the lane starts to read the entries at `place`.
  Pointer address(int tiles_on, const Place<int>& place) const;

 private:
  // The place whose address differs from this one's by a constant.
  Place<int> near(Place<int> place) const;

  StoredFactor first_;
  Layout layout_;
  std::map<Place<int>, Pointer> addresses_;
};

}  // namespace qrjit::codegen
