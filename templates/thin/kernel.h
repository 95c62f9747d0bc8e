// Householder QR of many matrices that have a few long columns.
//
// A crew holds one matrix in registers, each lane every `lanes`-th row. A column step is one sum over the
// crew, which gives the column's products with itself and the later ones, and hands out the pivot row. A crew
// within a warp needs no barrier. Sizes are arguments.
#pragma once

#include "templates/signature.h"

namespace qrjit::templates {

struct ThinGeometry {
  static constexpr int kMaxColumns = 8;

  ThinGeometry(const Problem& problem, const Config& config);

  // A crew of several warps has its block to itself.
  int threads() const { return lanes > 32 ? lanes : 128; }
  int crews() const { return threads() / lanes; }
  int held_words() const { return rows_per_lane * columns * size_bytes(element) / 4; }
  int sum_bytes() const { return 2 * kMaxColumns * size_bytes(element); }

  Type element;
  int lanes;
  int rows_per_lane;
  int columns;
};

struct ThinParameters {
  ThinParameters(Signature signature, const Problem& problem, int64_t first_matrix, int64_t count);

  Value batch, m, n;
  MatrixBatch a, h;
  BatchStart tau;
};

void factor_thin(Kernel& k, const ThinGeometry& geometry, const ThinParameters& parameters);

}  // namespace qrjit::templates
