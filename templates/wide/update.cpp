#include "templates/wide/update.h"

#include "codegen/tiles/dot.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;
constexpr int kHalf = kWidth / 2;

StoredTile feed_buffers(const WideWorker& worker) {
  const WideGeometry& geometry = worker.launch.geometry;
  const int elements = geometry.feed_depth() * geometry.published_tile_elements();
  return {worker.group.allocate(Type::kF32, elements), kWidth, kWidth, geometry.format};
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
void WideUpdate::apply(const Value& turn, const WideStrip& strip) const {
  const Value first = first_tile(panel_at(turn));
  const auto for_tiles = [&](const std::function<void(const TileVariable& c, const Value& place)>& body) {
    for (int slot = 0; slot < std::ssize(strip); ++slot) {
      const Value tile = worker_.tile_in(slot);
      k_.if_then((tile >= first) & (tile < end_tile_),
                 [&] { body(strip[slot], (tile - first) / WideGeometry::kGroups + 1); });
    }
  };
  // The T of a half is a block of the panel's.
  const Value none = k_.constant(Type::kI32, -1);
  const Value left_out = turns_per_panel_ == 1
                             ? none
                             : where(is_halved(turn), (turn & 1) ^ (worker_.launch.forms_q ? 0 : 1), none);
  const bool holds = geometry_.holds_panel();
  const auto sync_and_refill = [&] {
    worker_.group.sync();
    refill();
  };

  const Tile zero = Tile::filled(k_, worker_.layout, Type::kF32, 0);
  const TileVariable w(zero);
  // Registers are scarcest here. So the buffer of the last panel's last tile is refilled only if this one
  // needs it.
  const bool needs_every_buffer = geometry_.slots + 1 == geometry_.feed_depth();
  for_tiles([&](const TileVariable& c, const Value& place) {
    w.set(add_product(
        *w, 1, *c, feed_.wait(holds ? place : Value(0)),
        [&] {
          if (needs_every_buffer) k_.if_then(place == 1, [&] { refill(); });
          if (!holds) sync_and_refill();
        },
        none));
    if (!holds) feed_.pass();
  });
  const StoredTile t = feed_.wait(0);
  const Tile own = add_product(
      zero, 1, *w, worker_.launch.forms_q ? t.t() : t, [&] { holds ? refill() : sync_and_refill(); },
      left_out);
  feed_.pass();
  const Tile y = left_factor(worker_.team.reduce(room_, own, std::plus<>()), geometry_.format);
  for_tiles([&](const TileVariable& c, const Value&) {
    c.set(add_product(*c, -1, y, (holds ? feed_.held(0) : feed_.wait(0)).t(), sync_and_refill, left_out));
    feed_.pass();
  });
}

// Beside four slots, the registers have room for the thirds of only half a left factor. The half with the
// number `left_out` counts as zero. They take a loop, to halve the assembler's time.
Tile WideUpdate::add_product(const Tile& c, double factor, const Tile& a, const StoredTile& b,
                             const Kernel::Body& meanwhile, const Value& left_out) const {
  if (!geometry_.is_full_range()) return dot_add(c, factor, a, b, meanwhile);
  const TileVariable sum(c);
  const Value first = (left_out == 0).to(Type::kI32);
  const Variable half(first);
  k_.repeat([&] {
    const Tile part = where(*half == 0, a.slice(kColumns, 0, kHalf), a.slice(kColumns, kHalf, kHalf));
    sum.set(dot_add(*sum, factor, part, b.slice(kRows, *half * kHalf, kHalf),
                    [&] { k_.if_then(*half == first, meanwhile); }));
    half.set(*half + 1);
    return (*half < 2) & (*half != left_out);
  });
  return *sum;
}

WideUpdate::WideUpdate(const WideWorker& worker, const WideTask& task, const Value& panels,
                       const Value& published)
    : k_(worker.k),
      worker_(worker),
      geometry_(worker.launch.geometry),
      task_(task),
      panels_(panels),
      turns_per_panel_(geometry_.is_full_range() ? 2 : 1),
      mark_(geometry_.is_full_range() ? worker.parameters.selection.mark(task.matrix) : Value(0)),
      end_tile_(worker.first_from(worker.row_tiles())),
      room_(worker.team.allocate(Type::kF32, WideGeometry::kTileElements)),
      feed_(worker.feed.with_buffers(feed_buffers(worker))),
      published_(min(published, panels)),
      turn_(k_, 0),
      tile_(k_, -1),
      is_first_time_(k_, !geometry_.holds_panel()) {
  fence_async_proxy(k_);
  sync_block(k_);
  refill();
}

void WideUpdate::apply_to(const WideStrip& strip) const {
  const Variable turn(k_, 0);
  k_.while_do([&] { return *turn < panels_ * turns_per_panel_; },
              [&] {
                worker_.group.sync();
                if (!worker_.launch.forms_q)
                  feed_.in_first_warp([&] { wait_for_panel(*turn / turns_per_panel_); });
                apply(*turn, strip);
                turn.set(after(*turn));
              });
}

Value WideUpdate::panel_at(const Value& turn) const {
  const Value done = turn / turns_per_panel_;
  return worker_.launch.forms_q ? panels_ - 1 - done : done;
}

Value WideUpdate::is_halved(const Value& turn) const { return worker_.is_near_step(mark_, panel_at(turn)); }

Value WideUpdate::after(const Value& turn) const {
  return turns_per_panel_ == 1 ? turn + 1 : where(is_halved(turn), turn + 1, turn + 2);
}

// The warpgroup's first that the panel reaches.
Value WideUpdate::first_tile(const Value& panel) const {
  const Value first = worker_.first_from(panel);
  return first + ((first ^ worker_.group.index()) & 1);
}

Value WideUpdate::is_published(const Value& done) const { return done < *published_; }

// It also looks once whether the next has come.
void WideUpdate::wait_for_panel(const Value& done) const {
  k_.if_then(!is_published(min(done + 1, panels_ - 1)), [&] {
    k_.repeat([&] {
      published_.set(min(worker_.published_panels(task_.matrix), panels_));
      fetch_more();
      return !is_published(done);
    });
  });
}

void WideUpdate::fetch_more() const {
  k_.while_do(
      [&] { return feed_.has_room() & is_published(*turn_ / turns_per_panel_); },
      [&] {
        const Value panel = panel_at(*turn_);
        const Value is_t = *tile_ < 0;
        const Value is_first_time = geometry_.holds_panel() ? Value(false) : *is_first_time_;
        k_.if_then(!(is_t & is_first_time), [&] {
          feed_.fetch(worker_.published(task_, panel, where(is_t, panel - 1, worker_.in_strip(*tile_)))
                          .address({0, 0}));
        });
        const Value next = where(is_t, first_tile(panel), *tile_ + WideGeometry::kGroups);
        tile_.set(where(next < end_tile_, next, -1));
        turn_.set(where((next < end_tile_) | is_first_time, *turn_, after(*turn_)));
        is_first_time_.set(*is_first_time_ ^ (next >= end_tile_));
      });
}

void WideUpdate::refill() const {
  feed_.in_first_warp([&] { fetch_more(); });
}

}  // namespace qrjit::templates
