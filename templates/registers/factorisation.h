// Unblocked Householder QR of a small matrix whose columns lie in a crew's registers (geometry.h).
//
// In each step one lane writes the pivot column to the image in shared memory, and all read it back. Every
// lane then has its own dot products, with no reduction. The update also moves the columns up by one
// register, so the pivot row is always register 0 and the steps can be a device loop; the row that leaves
// goes to the image. Each loop drops the registers that the loops before it have emptied, and the slots that
// they have finished.
//
// Only warps synchronise, once a step.
#pragma once

#include <optional>

#include "templates/pieces/reflector.h"
#include "templates/registers/pivots.h"

namespace qrjit::templates::registers {

inline NumberTile below_top(const NumberTile& tile) { return tile.slice(kRows, 1, tile.size(kRows) - 1); }

// The powers of two that the columns are multiplied by while they are in registers. These are real rows.
struct Scales {
  explicit Scales(const NumberTile& columns);
  // For columns that need none.
  explicit Scales(const Tile& ones) : largest(ones), factors(ones), inverses(ones) {}

  Tile largest;
  Tile factors;
  Tile inverses;
};

class Factorisation {
 public:
  // On its way to the image, a row of R is multiplied by `to_image`.
  Factorisation(Kernel& k, const Geometry& geometry, const Image& image, const Scales& scales, Tile to_image);

  void pivot(const Parameters& parameters, const Value& matrix);
  // `columns` has the slots of A and then those of the right-hand sides. Leaves R, the tails and their notes
  // in the image, for the whole crew to read. Returns what is left of the last slots below R, still scaled.
  NumberTile run(const NumberTile& columns) const;

  // Where each column is in the image, or -1 for padding.
  Tile places() const { return *places_; }

 private:
  void eliminate(const Value& j, const NumberTileVariable& rest) const;
  void finish_diagonal() const;

  Kernel& k_;
  const Geometry& geometry_;
  const Image& image_;
  const Scales& scales_;
  Tile to_image_;
  TileVariable places_;
  std::vector<ColumnRecord> records_;  // For each slot of A.
  std::optional<Pivots> pivots_;
};

}  // namespace qrjit::templates::registers
