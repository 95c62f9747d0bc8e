// A size one above a multiple of 64 would cost another strip or another tile, and often a team twice as
// large. So a short launch factors the first column, and the strips divide what lies to the right of and
// below it.
//
//   Q = (its reflector) | 1  0  |       so a strip of A meets it first, and a strip of Q last.
//                       | 0  Q' |
#pragma once

#include "templates/wide/update.h"

namespace qrjit::templates {

struct PeelParameters : WideParameters {
  PeelParameters(Signature s, const WideLaunch& launch);

  MatrixBatch q;  // For a qr that has one.
};

// Writes the first column of each result, and publishes its reflector.
void peel_first_columns(Kernel& k, const WideLaunch& launch);

// That reflector, for a strip and the row above it.
class PeeledReflector {
 public:
  // Starts to load them.
  PeeledReflector(const WideWorker& worker, const WideTask& task);

  // The row, with the strip's layout. Only the team's first warpgroup has it, and for Q it is zero.
  const Tile& row() const { return row_; }
  // To a strip whose columns have been multiplied by `scales`. It stores the row, and begins with a block
  // barrier.
  void apply(const WideStrip& strip, const Tile& scales, const Tile& inverse_scales) const;

 private:
  const WideWorker& worker_;
  WideTask task_;
  Value holds_row_;
  Tile column_;
  Tile row_;
  Values tau_and_beta_;
  std::vector<Tile> v_;
};

}  // namespace qrjit::templates
