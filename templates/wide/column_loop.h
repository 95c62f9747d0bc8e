#pragma once

#include "templates/wide/worker.h"

namespace qrjit::templates {

// Householder's method a column at a time, in place, on a panel whose tiles lie in a team's shared memory.
// Its time does not depend on the entries, which must be finite.
struct ColumnLoop {
  // Of the columns from `begin` on. It begins with a sync() of the team, and ends with a block barrier.
  void run(const Value& begin) const;

  const WideWorker& worker;
  // The block's tiles below the top. Every block has its own copy of the top, in the buffer after the last.
  Value first_tile;
  Value end_tile;
  Value holds_top;      // In one block of the team.
  Value norm_exponent;  // No column has a norm of twice 2 to this power.
  Pointer scratch;      // Room for a tile.
  Pointer taus;         // In FP64.
};

}  // namespace qrjit::templates
