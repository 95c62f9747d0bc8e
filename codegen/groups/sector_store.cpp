#include "codegen/groups/sector_store.h"

#include "codegen/core/kernel.h"
#include "codegen/primitives/warp.h"
#include "codegen/tiles/quads.h"

namespace qrjit::codegen {
namespace {

constexpr int kSectorBytes = 32;

}  // namespace

SectorStore::SectorStore(const GlobalMatrix& to, int columns, bool has_all_columns, const Pointer& room)
    : k_(room.kernel()),
      rows_(to.size[kRows]),
      columns_(columns),
      has_all_columns_(has_all_columns),
      room_(room),
      height_(16 * k_.warps()),
      thread_(pinned(k_.thread())),
      eight_columns_(to.ld * 8) {
  for (int first = 0; first < 8 * height_; first += k_.threads()) {
    const Value column = (thread_ + first) / height_;
    const GlobalMatrix rest = to.from(0, column);
    const Value skew_bytes = rest.start.address().bits_as(Type::kI64).to(Type::kI32) % kSectorBytes;
    const Value row = (thread_ - skew_bytes / size_bytes(room.element())) % height_;
    shares_.push_back({row, in_room(row, column), rest.start, rest.size[kColumns]});
  }
  const Place<Value> origin = quad_layout(16, columns).origin(thread_);
  own_ = in_room(thread_ / 32 * 16 + origin[kRows], origin[kColumns]);
}

// Odd columns swap neighbouring tiles, so that the warps' stores meet no bank conflict.
Pointer SectorStore::in_room(const Value& row, const Value& column) const {
  return room_ + ((column * height_ + row) ^ (column % 2 * (16 % height_)));
}

void SectorStore::run(const std::function<Value(const Value&)>& top_of,
                      const std::function<void(const Value&, const Give&)>& offer) const {
  // Lane w has warp w's.
  const Value top = top_of(thread_ % k_.warps());
  k_.if_then(any_lane(top < rows_), [&] {
    const Value wanted = shuffle(top, thread_ / 32) < rows_;
    Values rows;
    for (const Share& share : shares_) rows.push_back(shuffle(top, share.row / 16) + share.row % 16);
    offer(wanted, [&](const Tile& tile) {
      for (int column = 0; column < columns_; column += 8)
        (own_ + column * height_).store(tile.slice(kColumns, column, 8).entries());
    });
    sync_block(k_);
    for (size_t i = 0; i < shares_.size(); ++i) send(shares_[i], rows[i]);
    sync_block(k_);
  });
}

void SectorStore::send(const Share& share, const Value& row) const {
  Values entries;
  for (int column = 0; column < columns_; column += 8)
    entries.push_back((share.from + column * height_).load());
  const Pointer to = share.column_top + row;
  for (int i = 0; i < std::ssize(entries); ++i) {
    const Value has_column = has_all_columns_ ? Value(true) : share.columns_left > 8 * i;
    store_streaming(to + eight_columns_ * i, {entries[i]}, (row < rows_) & has_column);
  }
}

}  // namespace qrjit::codegen
