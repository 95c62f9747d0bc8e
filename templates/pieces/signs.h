#pragma once

#include "codegen/tiles/tile.h"
#include "templates/language.h"

// A positive qr negates the rows of R, and the columns of Q, where R's diagonal is negative. A panel's kernel
// leaves that diagonal in the place of tau, or beside it, before it publishes the panel.
namespace qrjit::templates {

// Negates the lines of `tile` along `axis`, which are numbered from `first`, for which `diagonal` is
// negative. Lines from `end` on stay as they are.
Tile with_signs(const Tile& tile, Axis axis, const Pointer& diagonal, const Value& first, const Value& end);

}  // namespace qrjit::templates
