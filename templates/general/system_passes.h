// The small kernels of least squares, which work on packed copies.
#pragma once

#include "templates/general/operands.h"

namespace qrjit::templates::general {

// Copies A (kInput), or A' if `factored` has the other shape, to kOutput. Copies B (kOperand) to kR, with
// zeros below it up to `factored`'s rows. Either is multiplied by a power of two if it is near overflow or
// underflow, and by NaN if it is not finite. kTau gets those factors: A's, then that of each column of B.
Schedule scale_system_schedule(const Problem& problem, const Gpu& gpu, const Problem& factored);

// From a pivoted R (kInput), its rank (kStatus).
Schedule rank_schedule(const Problem& problem, const Gpu& gpu);

// Where R (kInput) has rank r (kStatus), its first r rows T make a wide system T x = y (kOperand). This
// writes T' to kOutput and y to kR, each with n rows, with zeros for what lies beyond the rank, and with the
// first r indices reversed. Then T' is upper triangular but for its last n - r rows, and its QR is T's RZ
// factorisation.
Schedule cut_to_rank_schedule(const Problem& problem, const Gpu& gpu);

// From the scaled system's solution (kInput), which has `rows` rows, X (kOutput). It undoes the factors
// (kTau) and, with pivoting, the reversal and kPivots.
Schedule restore_schedule(const Problem& problem, const Gpu& gpu, int64_t rows);

}  // namespace qrjit::templates::general
