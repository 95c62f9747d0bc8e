#pragma once

#include "templates/registers/image.h"
#include "templates/registers/operands.h"

namespace qrjit::templates::registers {

// Chooses the columns of a pivoted factorisation as LAPACK's geqp3 does: the leading ones in their order, and
// then always the one whose remainder has the largest norm, or the first of equals. Every norm is summed
// afresh.
//
// A column never leaves its lane. Only its place is exchanged, and its finished rows in the image.
class Pivots {
 public:
  // `places` has each column's place, or -1 for padding. `inverse_scales` restores the columns' true sizes.
  Pivots(const Geometry& geometry, const Parameters& parameters, const Value& matrix, const Image& image,
         const TileVariable& places, Tile inverse_scales);

  // Gives place j to the best column of `rest`, and returns the lane that holds it.
  Value choose(const Value& j, const NumberTile& rest) const;
  // Leading columns move to the front even when the rows have run out.
  void place_remaining_leading() const;

 private:
  Tile norm_keys(const Value& j, const NumberTile& rest) const;
  Value exchange(const Value& j, const Tile& keys) const;

  Kernel& k_;
  const Geometry& geometry_;
  const Image& image_;
  const TileVariable& places_;
  Tile inverse_scales_;
  Value has_leading_;
  Tile is_leading_;
};

}  // namespace qrjit::templates::registers
