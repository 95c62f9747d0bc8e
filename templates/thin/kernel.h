// Householder QR of many matrices that have a few long columns.
//
// A crew holds one matrix in registers, each lane every `lanes`-th row. A column step is one sum over the
// crew, which gives the column's products with itself and the later ones, and hands out the pivot row. A crew
// within a warp needs no barrier. Q is formed over the reflectors, by the same steps backwards.
#pragma once

#include "templates/pieces/crew_batch.h"

namespace qrjit::templates {

struct ThinGeometry {
  static constexpr int kMaxColumns = 8;
  static constexpr int kMaxLanes = 512;
  static constexpr int kMaxHeldWords = 64;

  ThinGeometry(const Problem& problem, const Config& config);

  // A crew of several warps has its block to itself.
  int threads() const { return lanes > 32 ? lanes : 128; }
  int held_words() const { return rows_per_lane * columns * size_bytes(element) / 4; }
  int sum_bytes() const { return 2 * kMaxColumns * size_bytes(element); }

  Type element;
  int lanes;
  int rows_per_lane;
  int columns;
  bool has_far_rows = false;  // See far_rows.h. Such a kernel forms no Q.
};

void factor_thin(Kernel& k, const Problem& problem, const ThinGeometry& geometry, const CrewMatrices& mine);

}  // namespace qrjit::templates
