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
  for_tiles([&](const TileVariable& c, const Value& place) {
    w.set(dot_add(*w, 1, *c, feed_.wait(place), [&] { k_.if_then(place == 1, [&] { refill(); }); }));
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

WideUpdate::WideUpdate(const WideWorker& worker, const WideTask& task, const Value& panels)
    : k_(worker.k),
      worker_(worker),
      task_(task),
      panels_(panels),
      end_tile_(worker.first_from(worker.row_tiles())),
      room_(worker.team.allocate(Type::kF32, WideGeometry::kTileElements)),
      feed_(worker.feed.with_buffers(feed_buffers(worker))),
      published_(k_, 0),
      turn_(k_, 0),
      tile_(k_, -1) {
  fence_async_proxy(k_);
  sync_block(k_);
  feed_.in_first_warp([&] {
    k_.if_then(panels > 0, [&] { poll(); });
    fetch_more();
  });
}

void WideUpdate::apply_to(const WideStrip& strip) const {
  k_.loop(0, panels_, 1, [&](const Value& turn) {
    worker_.group.sync();
    feed_.in_first_warp([&] {
      const Value last = min(turn + 1, panels_ - 1);
      k_.if_then(!is_published(last), [&] {
        k_.repeat([&] {
          poll();
          fetch_more();
          return !is_published(turn);
        });
      });
    });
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

// Each block of a team adds one to the count for each panel.
void WideUpdate::poll() const {
  if (worker_.launch.forms_q) return published_.set(panels_);
  published_.set(min(uniform(load_acquire(worker_.arrivals(task_))) / worker_.team.blocks(), panels_));
  fence_async_proxy(k_, Space::kGlobal);
}

void WideUpdate::fetch_more() const {
  k_.while_do([&] { return feed_.has_room() & is_published(*turn_); },
              [&] {
                const Value panel = panel_at(*turn_);
                const Value is_t = *tile_ < 0;
                const StoredTile t = worker_.t(task_, panel);
                feed_.fetch(t.next(where(is_t, 0, worker_.in_strip(*tile_) - panel + 1)).address({0, 0}));
                const Value next = where(is_t, first_tile(panel), *tile_ + WideGeometry::kGroups);
                tile_.set(where(next < end_tile_, next, -1));
                turn_.set(where(next < end_tile_, *turn_, *turn_ + 1));
              });
}

void WideUpdate::refill() const {
  feed_.in_first_warp([&] { fetch_more(); });
}

}  // namespace qrjit::templates
