#pragma once

#include "templates/pieces/elimination.h"
#include "templates/strip/strip.h"

namespace qrjit::templates {

// The Gram matrix's lower triangle travels as pairs of neighbours in a row.
inline int gram_pairs(int width) { return width / 2 * (width / 2 + 1); }
// What try_gram_panel() needs from StripGeometry::t_fragments on.
int gram_panel_smem_bytes(int width, int warps);

// Factors a whole FP32 panel with one sum over the team (see pieces/elimination.h). If it succeeds, it leaves
// the strip as factor_panel() does, sets `taus` and calls `take_t`. If not, it has changed nothing. Every
// block gets the same answer.
Value try_gram_panel(const Team& team, const StripGeometry& geometry,
                     const std::optional<TeamReduction>& reduction, const ColumnExchange& exchange,
                     const Strip& strip, const TileVariable& taus,
                     const std::function<void(const Elimination&)>& take_t);

}  // namespace qrjit::templates
