#include "templates/wide/update.h"

#include "codegen/tiles/dot.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;

StoredTile feed_buffers(const WideWorker& worker) {
  const int elements = feed_depth(worker.launch.geometry) * WideGeometry::kTileElements;
  return {worker.group.allocate(Type::kF32, elements), kWidth, kWidth, Format::kHalves};
}

}  // namespace

std::vector<Tile> tiles_of(const WideStrip& strip) {
  std::vector<Tile> tiles;
  for (const TileVariable& tile : strip) tiles.push_back(*tile);
  return tiles;
}

Tile own_dots(const std::vector<Tile>& a, const std::vector<Tile>& b) {
  const Layout& layout = a[0].layout();
  Tile sums = Tile::filled(a[0].kernel(), layout.shortened(kColumns, 8), Type::kF32, 0);
  for (size_t i = 0; i < a.size(); ++i) {
    for (int first = 0; first < kWidth; first += 8)
      sums = map(codegen::fma, a[i].slice(kColumns, first, 8), b[i].slice(kColumns, first, 8), sums);
  }
  return broadcast(reduce(sums, kColumns, std::plus<>()), kColumns, layout);
}

// C' -= (C' V) T V'. The warpgroups go at their own pace but for the sum, so that one's products run beside
// the other's arithmetic. Buffers are refilled while products are under way.
void WideUpdate::apply(const Value& panel, const WideStrip& strip) const {
  const Value first = first_tile(panel);
  const auto for_tiles = [&](const std::function<void(const TileVariable& c, const Value& place)>& body) {
    for (int slot = 0; slot < std::ssize(strip); ++slot) {
      const Value tile = worker_.tile_in(slot);
      k_.if_then((tile >= first) & (tile < end_tile_),
                 [&] { body(strip[slot], (tile - first) / WideGeometry::kGroups + 1); });
    }
  };

  const Tile zero = Tile::filled(k_, worker_.layout, Type::kF32, 0);
  const TileVariable w(zero);
  // Registers are scarcest here. So the buffer of the last panel's last tile is refilled only if this one
  // needs it.
  const bool needs_every_buffer = std::ssize(strip) + 1 == feed_depth(worker_.launch.geometry);
  for_tiles([&](const TileVariable& c, const Value& place) {
    w.set(dot_add(*w, 1, *c, feed_.wait(place), [&] {
      if (needs_every_buffer) k_.if_then(place == 1, [&] { refill(); });
    }));
  });
  const StoredTile t = feed_.wait(0);
  const Tile own = dot_add(zero, 1, *w, worker_.launch.forms_q ? t.t() : t, [&] { refill(); });
  feed_.pass();
  const Tile y = left_factor(worker_.team.reduce(room_, own, std::plus<>()), Format::kHalves);
  for_tiles([&](const TileVariable& c, const Value&) {
    c.set(dot_add(*c, -1, y, feed_.held(0).t(), [&] {
      worker_.group.sync();
      refill();
    }));
    feed_.pass();
  });
}

WideUpdate::WideUpdate(const WideWorker& worker, const WideTask& task, const Value& panels,
                       const Value& published)
    : k_(worker.k),
      worker_(worker),
      task_(task),
      panels_(panels),
      end_tile_(worker.first_from(worker.row_tiles())),
      room_(worker.team.allocate(Type::kF32, WideGeometry::kTileElements)),
      feed_(worker.feed.with_buffers(feed_buffers(worker))),
      published_(min(published, panels)),
      turn_(k_, 0),
      tile_(k_, -1) {
  fence_async_proxy(k_);
  sync_block(k_);
  refill();
}

void WideUpdate::apply_to(const WideStrip& strip) const {
  k_.loop(0, panels_, 1, [&](const Value& turn) {
    worker_.group.sync();
    if (!worker_.launch.forms_q) feed_.in_first_warp([&] { wait_for_panel(turn); });
    apply(panel_at(turn), strip);
  });
}

Value WideUpdate::panel_at(const Value& turn) const {
  return worker_.launch.forms_q ? panels_ - 1 - turn : turn;
}

// The warpgroup's first that the panel reaches.
Value WideUpdate::first_tile(const Value& panel) const {
  const Value first = worker_.first_from(panel);
  return first + ((first ^ worker_.group.index()) & 1);
}

Value WideUpdate::is_published(const Value& turn) const { return turn < *published_; }

// It also looks once whether the next has come.
void WideUpdate::wait_for_panel(const Value& turn) const {
  k_.if_then(!is_published(min(turn + 1, panels_ - 1)), [&] {
    k_.repeat([&] {
      published_.set(min(worker_.published_panels(task_.matrix), panels_));
      fetch_more();
      return !is_published(turn);
    });
  });
}

void WideUpdate::fetch_more() const {
  k_.while_do([&] { return feed_.has_room() & is_published(*turn_); },
              [&] {
                const Value panel = panel_at(*turn_);
                const Value is_t = *tile_ < 0;
                feed_.fetch(worker_.published(task_, panel, where(is_t, panel - 1, worker_.in_strip(*tile_)))
                                .address({0, 0}));
                const Value next = where(is_t, first_tile(panel), *tile_ + WideGeometry::kGroups);
                tile_.set(where(next < end_tile_, next, -1));
                turn_.set(where(next < end_tile_, *turn_, *turn_ + 1));
              });
}

void WideUpdate::refill() const {
  feed_.in_first_warp([&] { fetch_more(); });
}

}  // namespace qrjit::templates
