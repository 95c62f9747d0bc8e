#pragma once

#include "templates/strip/strip.h"

namespace qrjit::templates {

// Factors the strip from its diagonal block down, one column at a time. Afterwards every tile is H's, in the
// matrix's own scale. Returns the row of taus.
Tile factor_panel(const Team& team, const StripGeometry& geometry, const ColumnExchange& exchange,
                  const Strip& strip);

}  // namespace qrjit::templates
