#pragma once

#include "codegen/groups/group.h"
#include "templates/language.h"

// With two parts, the tiles are embedded (embedding.h).
namespace qrjit::templates {

// A panel's rows from `first_row` on as V's: unit lower triangular, and zero from column `reflectors` on.
Tile unit_lower(const Tile& top, const Value& first_row, const Value& reflectors, int parts = 1);

// Stores the T of I - V T V', given the strict upper triangle of V'V in shared memory, which it overwrites.
// The group has a warp for every 16 columns, and begins with a barrier.
void store_t_factor(const Group& group, const StoredTile& t, const StoredTile& products, const Pointer& tau,
                    const Value& reflectors, int parts = 1);

}  // namespace qrjit::templates
