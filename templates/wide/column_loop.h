#pragma once

#include "templates/wide/worker.h"

namespace qrjit::templates {

// Householder's method a column at a time, in place, on a panel whose tiles lie in a team's shared memory.
// Its time does not depend on the entries, which must be finite.
struct ColumnLoop {
  // Of the columns from `begin`, which is not the first, up to `end`. A block barrier must come before it.
  // It ends with a reduction of the team.
  void run(const Value& begin, const Value& end) const;

  const WideWorker& worker;
  // The block's tiles below the top. Every block has its own copy of the top, in the buffer after the last.
  Value first_tile;
  Value end_tile;
  Value holds_top;   // In one block of the team.
  Pointer partials;  // Room for 16 rows of FP64 numbers.
  Pointer taus;      // In FP64.
};

}  // namespace qrjit::templates
