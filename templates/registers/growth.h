#pragma once

#include "codegen/groups/crew.h"
#include "templates/registers/factorisation.h"

namespace qrjit::templates::registers {

// Tells whether rounding may have cost a matrix's light rows their digits.
//
// Step j subtracts about v_i times row j of R from row i, with an error of a few eps times that. Without
// pivoting, nothing keeps that small against the row itself. The growth is the largest such ratio:
//
//   max over i >= j of  |v_ij| size(row j of R) / size(row i of A)
//
// A row's size is its largest entry. Only a matrix whose last rows are light is measured, and a warp that has
// none pays for a look at those rows alone.
class Growth {
 public:
  // Before the factorisation. `columns` is what the crew has loaded from `input`.
  Growth(const Geometry& geometry, const Image& image, const NumberMatrix& input, const NumberTile& columns,
         const Scales& scales);

  // After it. The answer is the same for all of a crew, and depends on no other crew.
  Value is_large() const;

 private:
  // Of the reflectors of the slot that starts with column `first`.
  Value of_slot(int first) const;

  const Geometry& geometry_;
  const Image& image_;
  Crew crew_;
  Value any_is_graded_;
};

}  // namespace qrjit::templates::registers
