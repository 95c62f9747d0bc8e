#pragma once

#include "templates/pieces/elimination.h"
#include "templates/strip/panel_store.h"
#include "templates/strip/tile_product.h"

namespace qrjit::templates {

// Makes the block reflector I - V T V' of a strip that holds H from its diagonal block down, writes V and T
// to the store as tensor-core operands, and announces them. `taus` are those of the thread's columns.
void publish_panel(const Team& team, const TransposedProduct& product, const Strip& strip, const Values& taus,
                   const PanelStore& store, Direction direction, const Value& has_t = false);

// Writes T from the elimination that made the panel. publish_panel() must follow, with `has_t`.
void publish_t(const Team& team, const Elimination& elimination, const PanelStore& store, const Value& panel);

}  // namespace qrjit::templates
