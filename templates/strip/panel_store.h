#pragma once

#include "codegen/tiles/factor.h"
#include "templates/strip/geometry.h"

namespace qrjit::templates {

// Q' applies the panels first to last; Q applies them last to first, with each T transposed.
enum class Direction { kForward, kBackward };

// A tile of V, and a T, as right factors. Their scales put V (at most 1) and T (at most 4) at the top of
// FP16's range.
inline StoredFactor v_tile_at(const StripGeometry& geometry, const Pointer& start) {
  return StoredFactor({start, geometry.width, kTileRows, geometry.format}, 0x1p14).t();
}
inline StoredFactor t_at(const StripGeometry& geometry, const Pointer& start) {
  return StoredFactor({start, geometry.width, geometry.width, geometry.format}, 0x1p12).t();
}

// A matrix's part of the workspace: the panels that its strips have published so far.
struct PanelStore {
  StoredFactor t(const Value& panel, Direction direction) const {
    return t_at(geometry,
                start(panel) +
                    (direction == Direction::kBackward ? (geometry.t_copies - 1) * geometry.t_words() : 0));
  }
  // Where tile 0 of V would be. Its rows are in the order of to_fragments().
  StoredFactor v(const Value& panel) const {
    return v_tile_at(geometry, start(panel) + (geometry.t_copies * geometry.t_words() -
                                               panel * (geometry.width_tiles() * geometry.tile_words())));
  }

  Pointer start(const Value& panel) const {
    return words + geometry.panel_offset_words(panel.to(Type::kI64),
                                               panel.kernel().constant(Type::kI64, geometry.sizes.row_tiles));
  }

  Value arrivals() const {
    if (geometry.inherits_panels)
      return progress.kernel().constant(Type::kI32, geometry.sizes.panels * geometry.team.size);
    return uniform(load_acquire(progress));
  }
  void wait_for(const Value& panels) const {
    progress.kernel().repeat([&] { return arrivals() < panels * geometry.team.size; });
  }

  const StripGeometry& geometry;
  Pointer words;
  Pointer progress;     // Gains one from each block that has published its part of a panel.
  Value cached_panels;  // The first panels are read most often. This many should stay in the L2 cache.
};

}  // namespace qrjit::templates
