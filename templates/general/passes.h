// The small kernels around the factorisations. Those of least squares work on packed copies.
#pragma once

#include "codegen/groups/crew.h"
#include "templates/general/operands.h"

namespace qrjit::templates::general {

// Copies a matrix of `columns` columns from kInput to kOutput, which may be the same if their orders are.
Schedule copy_schedule(const Problem& problem, const Gpu& gpu, int64_t columns, const Storage& from,
                       const Storage& to, bool conjugates);

// From a qr's H (kInput), R (kR). If that is to be positive, kTau gets the signs that were taken out.
Schedule copy_r_schedule(const Problem& problem, const Gpu& gpu, const Storage& h);

// Multiplies Q's (kOutput) columns by those signs (kTau).
Schedule sign_q_schedule(const Problem& problem, const Gpu& gpu);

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

// A launch whose blocks of `threads` share out `tasks`.
using TaskWork = std::function<void(const Crew& block, const Value& task)>;
Schedule pass_schedule(const std::string& name, const Problem& problem, const Gpu& gpu, int threads,
                       int64_t tasks, const std::function<TaskWork(Signature&)>& definition);

}  // namespace qrjit::templates::general
