#pragma once

#include "templates/pieces/scaling.h"
#include "templates/strip/staging.h"

namespace qrjit::templates {

// A column strip of a matrix, held in a team's registers with each column scaled by a power of two. A warp's
// part has quad_layout(), with a slot for each of its tiles. Numbers that belong to the columns are rows of
// that layout.
class Strip {
 public:
  Strip(const Team& team, const StripGeometry& geometry, const StripPlace& place);

  // Takes what stage_strip() fetched from a matrix of this order.
  void load(Order order) const;
  // It then needs no scale().
  void set_to_identity() const;
  // Returns the factors. `other_rows` are four more rows of the same columns.
  Tile scale(const ColumnExchange& exchange, const std::optional<Tile>& other_rows = {}) const;
  // What undoes scale().
  Tile inverse_scales() const;
  void unscale() const { entries_.set(scale_columns(*entries_, inverse_scales())); }

  const TileVariable& entries() const { return entries_; }
  TileVariable slot(int slot) const { return entries_.slice(kRows, slot * kTileRows, kTileRows); }
  // For a slot whose number is known only on the device: `body` is traced for each, and runs for that one.
  void with_slot(const Value& slot, const std::function<void(int)>& body) const;
  Layout row_layout() const { return quad_layout(4, geometry_.width); }
  // The strip's entries of a vector of `size`, as a matrix that has them in each of its `rows` rows.
  GlobalMatrix part_of(const Pointer& vector, const Value& size, int rows) const;

  const Value& index() const { return place_.index; }
  const Value& diagonal_tile() const { return place_.diagonal_tile; }
  // The tile in a slot, or -1 if it lies past the matrix's end.
  const Value& tile(int slot) const { return tiles_[slot]; }
  // The same for any of the block's warps.
  Value tile_of(const Value& warp, const Value& slot) const;
  Value is_in_panel(int slot) const { return tile(slot) >= diagonal_tile(); }
  // A loop on the device over the slots, which also tells `body` whether each is_in_panel().
  void loop_over_slots(const std::function<void(const Value& slot, const Value& is_in_panel)>& body) const;
  // The thread's first entry, counted from the corner of the diagonal block.
  Place<Value> origin() const;
  // The same within a tile.
  Place<Value> origin_in_tile() const { return entries_.layout().origin(team_.lane); }

 private:
  ColumnScale scale_for(const Value& largest) const;
  Pointer own_scales() const;
  void keep_inverse_scales(const Tile& inverses) const;

  const Team& team_;
  const StripGeometry& geometry_;
  StripPlace place_;
  Values tiles_;
  TileVariable entries_;
};

// Which entries of a slot lie on the strip's diagonal, and which below it, unless its tile has wrapped round.
// Each phase makes its own: comparisons that they shared would be kept in registers between them.
struct Diagonal {
  static Diagonal of(const StripGeometry& geometry, const Strip& strip, int slot);

  Tile on;
  Tile below;
};

}  // namespace qrjit::templates
