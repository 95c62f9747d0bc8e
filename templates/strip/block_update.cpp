#include "templates/strip/block_update.h"

#include <bit>

namespace qrjit::templates {
namespace {

// The most by which the terms of a column of Y may exceed it, in the sum of their magnitudes.
constexpr double kMostCancellation = 8;
// The same in all other updates, whose sums in TF32 have larger errors than LAPACK's.
constexpr double kMostCancellationInTf32 = 64;

// The first of the columns that cancel, or `none`.
Value first_cancelled(const Tile& y, const Tile& terms, const Value& most, const Tile& column, int none) {
  const auto excess = [&](const Value& sum, const Value& all) { return fma(abs(sum), -most, all); };
  const Tile total = reduce(map(excess, y, terms), kRows, std::plus<>());
  return reduce(where(total > 0, column, none), kColumns, min).entries()[0];
}

}  // namespace

BlockUpdate::BlockUpdate(const Team& team, const TeamSum& sum, const Strip& strip, const PanelStore& store,
                         const Value& count, Direction direction, bool on_identity)
    : k_(team.k),
      team_(team),
      geometry_(store.geometry),
      sum_(sum),
      strip_(strip),
      store_(store),
      count_(count),
      direction_(direction),
      on_identity_(on_identity),
      v_(v_tile_at(geometry_, warp_tiles(team, geometry_)), geometry_.slots),
      t_(t_at(geometry_, geometry_.t_fragments.in(k_))),
      w_({geometry_.w_fragments.in(k_), geometry_.width, geometry_.width, geometry_.format}),
      y_({geometry_.y_fragments.in(k_), geometry_.width, geometry_.width, geometry_.format}),
      arrivals_seen_(k_, 0),
      fetched_(k_, false) {
  const Value first = panel_at(k_.constant(Type::kI32, 0));
  k_.if_then(count > 0, [&] {
    poll();
    fetched_.set(is_published(first));
    k_.if_then(*fetched_, [&] { fetch_panel(first); });
  });
}

void BlockUpdate::run() const {
  k_.loop(0, count_, 1, [&](const Value& turn) {
    const Value panel = panel_at(turn);
    const Value next = panel_at(turn + 1);
    await(panel);
    multiply_by_v(panel, std::nullopt);
    multiply_by_t(std::nullopt);
    finish(panel, next, turn + 1 < count_);
  });
}

// The corner of T that is left is the T of the reflectors that are left.
void BlockUpdate::run_in_parts(const Value& may_be_graded) const {
  const int width = geometry_.width;
  const bool tests_all = geometry_.element == Type::kF32 && geometry_.format != Format::kHalves;
  const Value most = k_.constant(geometry_.element, kMostCancellation);
  const Variable applied(k_, 0);
  k_.while_do([&] { return *applied < count_ * width; },
              [&] {
                const Value panel = *applied >> std::countr_zero(static_cast<unsigned>(width));
                const Value shares_lapacks_panel = (panel + 1 == count_) & ((panel & 1) == 0);
                const Rest rest = {
                    *applied & (width - 1), tests_all ? may_be_graded : may_be_graded & shares_lapacks_panel,
                    tests_all ? where(shares_lapacks_panel, most, kMostCancellationInTf32) : most};
                await(panel);
                multiply_by_v(panel, rest);
                multiply_by_t(rest);
                const Value end = end_part(rest);
                const Value next = panel + (end == width).to(Type::kI32);
                applied.set(panel * width + end);
                finish(panel, next, next < count_);
              });
}

void BlockUpdate::await(const Value& panel) const {
  k_.if_then(!*fetched_, [&] {
    k_.while_do([&] { return !is_published(panel); }, [&] { poll(); });
    fetch_panel(panel);
  });
}

void BlockUpdate::finish(const Value& panel, const Value& next, const Value& has_next) const {
  k_.if_then(has_next & !is_published(next), [&] { poll(); });
  fetched_.set(has_next & is_published(next));
  subtract(panel, next, *fetched_);
}

// Each tile is a product of its own. One chain over all of a warp's tiles would lose up to 7 eps of a light
// row for each.
void BlockUpdate::multiply_by_v(const Value& panel, const std::optional<Rest>& rest) const {
  const TileVariable w(
      Tile::filled(k_, Layout::fragments(geometry_.width, geometry_.width, 1), geometry_.element, 0));
  for (int slot = 0; slot < geometry_.slots; ++slot) {
    k_.if_then(meets_entries(panel, slot), [&] {
      v_.wait(slot);
      const Factor v = v_.load(slot);
      w.set(dot_onto(*w, Factor::of(to_fragments(*strip_.slot(slot)), geometry_.format), v));
    });
  }
  wait_for_copies(k_, 0);
  sum_.run(*w, [&](const Place<Value>& corner, const Tile& piece) {
    store(w_.slice(kRows, corner[kRows], 16).slice(kColumns, corner[kColumns], 8),
          rest ? where(column_index(k_, piece.layout()) >= rest->begin - corner[kColumns], piece, 0) : piece);
  });
}

void BlockUpdate::multiply_by_t(const std::optional<Rest>& rest) const {
  team_.share(
      {geometry_.width, geometry_.width}, {16, 8}, [&](const Place<Value>& corner, const Place<int>& size) {
        const auto part = [&](const StoredFactor& of, Axis axis) {
          return of.slice(axis, corner[axis], size[axis]);
        };
        const Factor t = load_right(part(t_, kColumns));
        const Factor w = load_left(part(w_, kRows));
        const TileVariable y(dot(w, t));
        if (rest) {
          k_.if_then(rest->is_tested, [&] {
            const Tile column = column_index(k_, y.layout()) + corner[kColumns];
            // The first has one term, whatever rounding makes of its test.
            const Value end = max(
                first_cancelled(*y, dot(abs(w), abs(t)), rest->most_cancellation, column, geometry_.width),
                rest->begin + 1);
            y.set(where(column < end, *y, 0));
            store_if(lane_index(k_) == 0, piece_ends() + corner[kColumns] / kGroupColumns, {end});
          });
        }
        sync_warp(k_);
        store(part(part(y_, kRows), kColumns), *y);
      });
  sync_block(k_);
}

// Y is one piece, or two if there are the warps.
Value BlockUpdate::end_part(const Rest& rest) const {
  const int width = geometry_.width;
  const Variable end(k_, width);
  k_.if_then(rest.is_tested, [&] {
    const Values ends = piece_ends().load(std::min(k_.warps(), 2));
    end.set(uniform(reduce(ends, min)));
    if (ends.size() == 1) return;
    k_.if_then(uniform(ends[0]) < width, [&] {
      const Tile zeros = Tile::filled(k_, Layout::fragments(width, kGroupColumns, 1), geometry_.element, 0);
      k_.if_then(team_.warp == 0, [&] { store(y_.slice(kColumns, kGroupColumns, kGroupColumns), zeros); });
      sync_block(k_);
    });
  });
  return *end;
}

void BlockUpdate::subtract(const Value& panel, const Value& next, const Value& wants_next) const {
  const Factor y = load_left(y_);
  const auto fetch_next = begin_fetch(next, wants_next);
  // Going forward, the next panel reaches no tile that this one does not, so its copies can mingle with the
  // products.
  const bool mingle = direction_ == Direction::kForward;
  for (int slot = 0; slot < geometry_.slots; ++slot) {
    k_.if_then(reaches(panel, slot), [&] {
      const TileVariable c = strip_.slot(slot);
      c.set(from_fragments(dot_add(to_fragments(*c), -1, y, v_.take_transposed(slot))));
      if (mingle) fetch_next(slot);
    });
    if (!mingle) fetch_next(slot);
    v_.end_slot();
  }
}

Value BlockUpdate::panel_at(const Value& turn) const {
  return direction_ == Direction::kForward ? turn : count_ - 1 - turn;
}

Value BlockUpdate::is_published(const Value& panel) const {
  return *arrivals_seen_ >= (panel + 1) * geometry_.team.size;
}

void BlockUpdate::poll() const { arrivals_seen_.set(store_.arrivals()); }

Value BlockUpdate::reaches(const Value& panel, int slot) const {
  return strip_.tile(slot) >= panel * geometry_.width_tiles();
}

// The strip's own panel meets only its ones, and each earlier one what the panel after it has reached.
Value BlockUpdate::meets_entries(const Value& panel, int slot) const {
  if (!on_identity_) return reaches(panel, slot);
  const Value is_past_own_block = reaches(panel + 1, slot);
  return where(panel == strip_.index(), reaches(panel, slot) & !is_past_own_block, is_past_own_block);
}

// The whole block shares T. It arrives with V's first slot.
std::function<void(int)> BlockUpdate::begin_fetch(const Value& panel, const Value& enabled) const {
  const Rack::Fetch fetch = v_.source(store_.v(panel), cache_policy(k_, panel < store_.cached_panels));
  copy_async(t_.tile(), store_.t(panel, direction_).tile(), k_.threads(), enabled);
  return [=, this](int slot) { fetch(slot, strip_.tile(slot), reaches(panel, slot) & enabled); };
}

void BlockUpdate::fetch_panel(const Value& panel) const {
  const auto fetch = begin_fetch(panel, true);
  for (int slot = 0; slot < geometry_.slots; ++slot) {
    fetch(slot);
    v_.end_slot();
  }
}

}  // namespace qrjit::templates
