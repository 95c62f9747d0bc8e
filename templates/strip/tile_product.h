#pragma once

#include "templates/strip/strip.h"

namespace qrjit::templates {

// A tile as the tensor cores' 8x8 blocks: [2 * group + half of the rows].
using TileBlocks = Operand<Values>;

TileBlocks encode_tile(const Precision& precision, const TileValues& tile, double scale);

// The square matrix X'Y for two strips X and Y, summed over the tiles and then over the team.
class TransposedProduct {
 public:
  // What a position holds: the accumulator of one lane for one 16x8 piece of the result.
  struct Entry {
    Value step;   // Which 16 columns of X.
    Value group;  // Which 8 columns of Y.
    Value lane;
    Values sums;
  };

  TransposedProduct(const Team& team, const StripGeometry& geometry);

  void clear() const;
  void add(const TileBlocks& x, const TileBlocks& y) const;
  // Every block of the team calls `consume` on each entry, in some thread, and ends with a barrier.
  void finish(const std::function<void(const Entry&)>& consume) const;
  const std::optional<TeamReduction>& reduction() const { return reduction_; }

 private:
  const Team& team_;
  const StripGeometry& geometry_;
  std::vector<Variable> sums_;
  std::optional<TeamReduction> reduction_;
};

}  // namespace qrjit::templates
