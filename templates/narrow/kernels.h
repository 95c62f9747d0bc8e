// Q C or Q' C for a few reflectors and a few columns of any height, with no copy of V: C -= V (T (V'C)).
//
// The first kernel sums V'V and V'C over each block's rows. The second adds those parts, and makes T and
// Y = T V'C. The third subtracts. All arithmetic is in FP64, so FP32 needs no scaling. Sizes are arguments.
#pragma once

#include "templates/signature.h"

namespace qrjit::templates {

struct NarrowGeometry {
  static constexpr int kWarps = 8;

  NarrowGeometry(const Problem& problem, const Config& config);

  // The workspace has V'V and V'C for each block. Y replaces the first block's V'C.
  int part_elements() const { return reflectors * (reflectors + columns); }

  Type element;
  int reflectors;  // Padded to 16 or 32, like the columns.
  int columns;
  int rows;  // That a warp takes at a time.
  int team;
  bool transpose;
};

struct NarrowParameters {
  NarrowParameters(Signature signature, const Problem& problem, const NarrowGeometry& geometry);

  Value m, n, reflectors, team;
  MatrixBatch a, c, h;
  BatchStart tau;
  Pointer parts;
};

// The second has a block for each matrix, and the others a team.
void sum_narrow_parts(Kernel& k, const NarrowGeometry& geometry, const NarrowParameters& parameters);
void solve_narrow(Kernel& k, const NarrowGeometry& geometry, const NarrowParameters& parameters);
void subtract_narrow(Kernel& k, const NarrowGeometry& geometry, const NarrowParameters& parameters);

}  // namespace qrjit::templates
