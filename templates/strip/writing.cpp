#include "templates/strip/writing.h"

namespace qrjit::templates {
namespace {

constexpr int kSectorBytes = 32;

Values own_run(const Tile& tile, int group) {
  return tile.slice(kColumns, group * kGroupColumns, kGroupColumns).entries();
}

void store_directly(const Team& team, const StripGeometry& geometry, const Strip& strip,
                    const MatrixView& matrix, const TileSelection& selected, const TileContents& contents) {
  const auto [row, column] = strip.origin_in_tile();
  std::vector<MatrixColumn> columns;
  for (int first = 0; first < geometry.width; first += kGroupColumns)
    columns.push_back(matrix.column(strip.index() * geometry.width + (column + first), row));
  for (int slot = 0; slot < geometry.slots; ++slot) {
    team.k.if_then(selected(slot, strip.tile(slot)), [&] {
      const Tile tile = contents(slot);
      for (int group = 0; group < geometry.groups(); ++group)
        columns[group].store_run(strip.tile(slot) * kTileRows, own_run(tile, group));
    });
  }
}

// A store that fills only a part of a sector makes the L2 cache read the rest from memory. So where columns
// are not aligned, the block's tiles of a slot, which are neighbours, pass through the room for partial
// products. Each column of them then leaves in stores that start on a sector.
class Regrouper {
 public:
  Regrouper(const Team& team, const StripGeometry& geometry, const Strip& strip, const MatrixView& matrix)
      : k_(team.k),
        geometry_(geometry),
        strip_(strip),
        rows_(matrix.shape().rows),
        whole_strips_(is_known_multiple(matrix.shape().columns, geometry.width)),
        height_(geometry.warps * kTileRows),
        thread_(pinned(k_.thread())),
        group_stride_(matrix.ld() * kGroupColumns) {
    for (int first = 0; first < kGroupColumns * height_; first += k_.threads()) {
      const Value own_column = (thread_ + first) / height_;
      const Value column = strip.index() * geometry.width + own_column;
      const Pointer top = matrix.at(0, column);
      const Value skew_bytes = top.address().bits_as(Type::kI64).to(Type::kI32) % kSectorBytes;
      const Value row = (thread_ - skew_bytes / size_bytes(top.element())) % height_;
      shares_.push_back({row, room(row, own_column), top, matrix.shape().columns - column});
    }
  }

  // Unrolling the slots would make the 9-slot kernels spill.
  void store(const TileSelection& selected, const TileContents& contents) const {
    const Place<Value> origin = strip_.entries().layout().origin(thread_);
    const Pointer own = room(thread_ / 32 * kTileRows + origin[kRows], origin[kColumns]);
    k_.loop(0, geometry_.slots, 1, [&](const Value& slot) {
      // Lane w works out where warp w's tile goes. One that stays here is put past the last row.
      const Value tile = strip_.tile_of(thread_ % geometry_.warps, slot);
      const Value top = where(selected(slot, tile), tile * kTileRows, rows_);
      k_.if_then(any_lane(top < rows_), [&] {
        const Value offered = where(shuffle(top, thread_ / 32) < rows_, slot, -1);
        Values rows;
        for (const Share& share : shares_)
          rows.push_back(shuffle(top, share.row / kTileRows) + share.row % kTileRows);
        for (int held = 0; held < geometry_.slots; ++held)
          k_.if_then(offered == held, [&] { deposit(own, contents(held)); });
        sync_block(k_);
        for (size_t i = 0; i < shares_.size(); ++i) send(shares_[i], rows[i]);
        sync_block(k_);
      });
    });
  }

 private:
  // Columns that are a group apart are aligned alike, so a thread takes the same row of each.
  struct Share {
    Value row;  // Among the slot's.
    Pointer from;
    Pointer column_top;
    Value columns_left;
  };

  // Odd columns swap neighbouring tiles, so that deposits meet no bank conflict.
  Pointer room(const Value& row, const Value& column) const {
    return geometry_.product_partials.in(k_) +
           ((column * height_ + row) ^ (column % 2 * (kTileRows % height_)));
  }

  void deposit(const Pointer& to, const Tile& tile) const {
    for (int group = 0; group < geometry_.groups(); ++group)
      (to + group * kGroupColumns * height_).store(own_run(tile, group));
  }

  void send(const Share& share, const Value& row) const {
    Values entries;
    for (int group = 0; group < geometry_.groups(); ++group)
      entries.push_back((share.from + group * kGroupColumns * height_).load());
    const Pointer to = share.column_top + row;
    for (int group = 0; group < geometry_.groups(); ++group) {
      const Value has_column = whole_strips_ ? Value(true) : share.columns_left > group * kGroupColumns;
      store_streaming(to + group_stride_ * group, {entries[group]}, (row < rows_) & has_column);
    }
  }

  Kernel& k_;
  const StripGeometry& geometry_;
  const Strip& strip_;
  Value rows_;
  bool whole_strips_;
  int height_;
  Value thread_;  // Pinned, or what follows from it would be kept in registers through the updates.
  Value group_stride_;
  std::vector<Share> shares_;
};

}  // namespace

void store_strip(const Team& team, const StripGeometry& geometry, const Strip& strip,
                 const MatrixView& matrix, const TileSelection& selected, const TileContents& contents) {
  const TileSelection stored = [&](const Value& slot, const Value& tile) {
    return (tile >= 0) & selected(slot, tile);
  };
  const MatrixView bounded = matrix.reaching(int64_t{geometry.largest.row_tiles} * kTileRows,
                                             int64_t{geometry.largest.strips} * geometry.width);
  bounded.streaming().with_widest_access([&](const MatrixView& view) {
    const bool scattered = !view.has_wide_access() && view.shape().order == Order::kColumnMajor;
    if (scattered && geometry.publishes()) {
      Regrouper(team, geometry, strip, view).store(stored, contents);
    } else {
      store_directly(team, geometry, strip, view, stored, contents);
    }
  });
}

}  // namespace qrjit::templates
