#pragma once

#include "templates/blocked/job.h"

namespace qrjit::templates {

// The square top of a panel's V, in a block's shared memory, and what is made from it and the Gram matrix of
// the rest. The whole block calls each function.
class PanelTop {
 public:
  // Reads it from `source`, and publishes it unless the matrix is one panel. A block barrier must follow.
  PanelTop(const Job& job, const Value& index, const GlobalMatrix& source);

  // Below the top, V is what the last Gram matrix was made of, times the multiplier if there is one.
  void publish_t(bool has_multiplier) const;
  // Writes the top of the only panel's Q to H, and leaves the multiplier that turns the rest of V into Q's.
  void form_q() const;

 private:
  StoredTile square() const { return StoredTile::shared(k_, Type::kF64, width_, width_); }
  StoredTile products_of_v(bool has_multiplier) const;
  void store_t(const StoredTile& t, const StoredTile& products) const;

  Kernel& k_;
  const Job& job_;
  int width_;
  int parts_;
  Value index_;
  Group group_;  // It has a warp for every 16 rows.
  StoredTile v_;
};

}  // namespace qrjit::templates
