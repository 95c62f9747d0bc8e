#pragma once

#include "templates/pieces/elimination.h"
#include "templates/strip/panel_store.h"
#include "templates/strip/strip.h"

namespace qrjit::templates {

// Makes the block reflector I - V T V' of a strip that holds H from its diagonal block down, writes V and T
// to the store as tensor-core operands, and announces them.
void publish_panel(const Team& team, const TeamSum& sum, const Strip& strip, const Tile& taus,
                   const PanelStore& store, Direction direction, const Value& has_t = false);

// Writes T from the elimination that made the panel. publish_panel() must follow, with `has_t`.
void publish_t(const Team& team, const Elimination& elimination, const PanelStore& store, const Value& panel);

}  // namespace qrjit::templates
