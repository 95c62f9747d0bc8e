// A factorisation's results, as they are read from its finished image.
#pragma once

#include "templates/registers/image.h"
#include "templates/registers/operands.h"

namespace qrjit::templates::registers {

// H and tau, or Q and R, rounded to the problem's type. The whole warp calls.
void store_results(const Problem& problem, const Geometry& geometry, const Image& image, const Parameters& p,
                   const Assignment& mine);
void store_taus(const Geometry& geometry, const Image& image, const Parameters& p, const Value& matrix);

// These refer to their arguments.
EntryAt entries_of_h(const Geometry& geometry, const Image& image);
EntryAt entries_of_r(const Problem& problem, const Geometry& geometry, const Image& image);

// What row i of R, and column i of Q, are multiplied by.
Value sign_of(const Problem& problem, const Geometry& geometry, const Image& image, const Value& i);

}  // namespace qrjit::templates::registers
