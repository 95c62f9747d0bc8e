#include "templates/pieces/signs.h"

namespace qrjit::templates {

Tile with_signs(const Tile& tile, Axis axis, const Pointer& diagonal, const Value& first, const Value& end) {
  const Tile line = (axis == kRows ? row_index : column_index)(tile.kernel(), tile.layout()) + first;
  const Tile is_negative =
      map([&](const Value& i) { return load_if((i >= 0) & (i < end), diagonal + i, 1)[0] < 0; }, line);
  return where(is_negative, -tile, tile);
}

}  // namespace qrjit::templates
