#pragma once

#include "templates/blocked/sharing.h"

namespace qrjit::templates {

// Operation::kGeqrf.
void factor_blocked(const Job& job);
// The same for the matrices that factor_by_tsqr() has left. In one kernel with that, TSQR is a sixth slower.
void factor_after_tsqr(const Job& job);
// Operation::kOrgqr and Operation::kOrmqr.
void reflect_blocked(const Job& job);

// The kernel before a factorisation of several panels, or an ormqr. It copies A or C to H, unless it is H,
// and finds each column's size.
void copy_to_h(const Job& job);

// A phase that writes some columns of the identity to H, with the signs of a positive qr.
void set_to_identity(const Job& job, const Queue& queue, const Span& columns);

}  // namespace qrjit::templates
