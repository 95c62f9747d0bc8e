#pragma once

#include "templates/strip/panel_store.h"

namespace qrjit::templates {

// Finds a panel's T, the inverse of V'V's strict upper triangle plus diag(1 / tau), by substitution. It
// multiplies by tau where it would divide, so tau = 0 just gives a zero row and column.
//
// Unlike store_t_factor() it needs no FP64 for an FP32 panel, and takes any number of warps.
class TSolver {
 public:
  // A block barrier must follow.
  TSolver(const Team& team, const StripGeometry& geometry, const Tile& taus);

  // Takes a piece of V'V from TeamSum.
  void take(const Place<Value>& corner, const Tile& piece) const;
  // The block writes T for this direction, and for the other too if the store has room for both.
  void write(const PanelStore& store, const Value& panel, Direction direction) const;

 private:
  // Row i has what row i of T' adds to each of a block's rows r, which is -tau[r] (V'V)[i][r] times itself.
  StoredTile multipliers(const Value& block) const;
  void substitute_pair(std::vector<Tile>& blocks, int pair) const;

  const Team& team_;
  const StripGeometry& geometry_;
  Pointer taus_;
};

}  // namespace qrjit::templates
