#pragma once

#include "templates/problem.h"
#include "templates/schedule.h"

// The last steps of Operation::kLeastSquares. R is the top of a packed m x n batch (kInput).
namespace qrjit::templates {

struct TriangularSolve {
  bool adjoint = false;  // With R' in place of R.
  bool to_rank = false;  // Only the first kStatus rows and columns count, and no other row of X is written.
  bool scales = false;   // Undoes the scaling whose exponents scaled_copy_schedule() left (kTau).
};

// Solves R X = Y for X (kOutput), where Y is the top of a packed batch with m rows (kOperand). X may be Y.
// R's diagonal is real.
Schedule triangular_solve_schedule(const Problem& problem, const Gpu& gpu, const TriangularSolve& solve);

// Writes to kStatus the place of the first zero on R's diagonal, counted from 1, or else 0.
Schedule status_schedule(const Problem& problem, const Gpu& gpu);

}  // namespace qrjit::templates
