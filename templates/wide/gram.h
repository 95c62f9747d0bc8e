#pragma once

#include "templates/wide/worker.h"

namespace qrjit::templates {

// The Gram matrix, in FP64, of a panel whose tiles lie in the shared memory of a team.
class WideGram {
 public:
  explicit WideGram(const WideWorker& worker);

  // Of the block's tiles from `begin` to `end`. For the tile `top` it reads the buffer after the worker's
  // last.
  void multiply(const Value& begin, const Value& end, const Value& top) const;
  // Sums over the team.
  void sum() const { worker_.team.reduce(room_, std::plus<>()); }

  // Only the lower triangle is right.
  Tile total(const Layout& layout) const;
  Pointer square(const Value& column) const;
  // Whether a column is zero but for the top.
  Value is_zero_below(const Value& column) const;

 private:
  Kernel& k_;
  const WideWorker& worker_;
  BlockTeam::Room room_;
};

}  // namespace qrjit::templates
