#pragma once

#include "templates/registers/operands.h"

namespace qrjit::templates::registers {

// Operation::kGeqrf and Operation::kQr.
void factor(const Problem& problem, const Geometry& geometry, const Parameters& p, const Assignment& mine);
// Operation::kLeastSquares.
void solve(const Geometry& geometry, const Parameters& p, const Assignment& mine);
// Operation::kOrgqr and Operation::kOrmqr.
void reflect(const Problem& problem, const Geometry& geometry, const Parameters& p, const Assignment& mine);

}  // namespace qrjit::templates::registers
