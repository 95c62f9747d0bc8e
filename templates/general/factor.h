// What the factorisations share.
#pragma once

#include "templates/general/columns.h"

namespace qrjit::templates::general {

// It leaves room below for rows that are 1e30 times smaller, and above for the squares of 2^31 rows.
inline constexpr int kScaleExponent = 30;

struct FactorOperands {
  FactorOperands(Signature& signature, const Problem& problem);

  Batch a, h, tau, pivots, leading;
};

struct FactorParameters : FactorOperands {
  FactorParameters(Signature& signature, const Problem& problem, const Geometry& geometry);

  StripParameters strip;
  Pointer offers;
};

// One strip of one matrix.
class StripTask {
 protected:
  StripTask(Kernel& k, const FactorParameters& p, const Value& matrix, const Value& strip);

  template <class Strip>
  void load(const Strip& columns) const {
    const Matrix a = p_.a.of(matrix_);
    const Reader read = [&](const Tile& row, const Tile& slot) { return a.load(row, first_ + slot); };
    columns.load(slots_, a.is_row_major(), read, kScaleExponent);
  }

  // Applies the reflectors of the strips on its left, and returns how many it has to make itself.
  template <class Strip>
  Value catch_up(const Strip& columns) const {
    columns.multiply_by_q(
        result_, {.columns = slots_, .count = min(first_, steps_), .adjoint = true, .published = published_});
    return max(min(slots_, steps_ - first_), 0);
  }

  Kernel& k_;
  const FactorParameters& p_;
  Value matrix_, strip_, first_, slots_, steps_;
  Reflectors result_;
  Pointer published_;
};

void for_each_strip(Kernel& k, const FactorParameters& p, bool pivoting,
                    const std::function<void(const Value& matrix, const Value& strip)>& work);

void factor_held(Kernel& k, const Geometry& geometry, const FactorParameters& p, bool pivoting);
void factor_stored(Kernel& k, const Geometry& geometry, const FactorParameters& p, bool pivoting);
// For each strip of a team. Those of held strips must start as zero.
int64_t stored_offer_bytes();
int64_t held_offer_bytes(const Element& element);

}  // namespace qrjit::templates::general
