#include "templates/general/pivots.h"

#include "codegen/groups/grid_team.h"

namespace qrjit::templates::general {
namespace {

// Any other key is the bits of a norm, which order as the norms do, with NaN above infinity.
Value leading_key(Type type) { return type == Type::kI32 ? Value(INT32_MAX) : Value(INT64_MAX); }

Pivots::Choice better(const Pivots::Choice& a, const Pivots::Choice& b) {
  const Value wins = (a.key > b.key) | ((a.key == b.key) & (a.place < b.place));
  return {where(wins, a.key, b.key), where(wins, a.place, b.place), where(wins, a.slot, b.slot)};
}

void exchange(const Pointer& a, const Pointer& b) {
  const Value first = a.load();
  a.store(b.load());
  b.store(first);
}

}  // namespace

Pivots::Pivots(Kernel& k, const Columns& columns, const Value& first, const Value& slots,
               const Value& has_leading, const Pointer& leading)
    : k_(k), columns_(columns), slots_(slots) {
  k.loop(k.thread(), slots, k.threads(), [&](const Value& slot) {
    const Pointer key = columns.key(slot);
    columns.place(slot).store(first + slot);
    columns.origin(slot).store(first + slot);
    key.store(0);
    k.if_then(has_leading, [&] {
      k.if_then((leading + first + slot).load() != 0, [&] { key.store(leading_key(key.element())); });
    });
  });
  sync_block(k);
  columns.measure(slots, note());
}

Columns::Note Pivots::note() const {
  return [this](const Value& slot, const Squares& below) {
    const Pointer key = columns_.key(slot);
    const Value leading = leading_key(key.element());
    const Norm left = below.norm();
    const Value norm = sqrt(left.squares) * left.unboost() * columns_.inverse_scale(slot).load();
    const Value bits = abs(norm).bits_as(key.element()) & leading;
    k_.if_then(key.load() != leading, [&] { key.store(where(bits == leading, bits - 1, bits)); });
  };
}

Value Pivots::is_leading(const Choice& choice) { return choice.key == leading_key(choice.key.type()); }

Pivots::Choice Pivots::best_in_warp(const Value& first, const Value& end,
                                    const std::function<Choice(const Value&)>& at) const {
  const Variable key(k_.constant(columns_.key(0).element(), -1));
  const Variable place(k_, INT32_MAX);
  const Variable slot(k_, -1);
  k_.loop(first + lane_index(k_), end, 32, [&](const Value& i) {
    const Choice best = better(at(i), {*key, *place, *slot});
    key.set(best.key);
    place.set(best.place);
    slot.set(best.slot);
  });
  Choice best{*key, *place, *slot};
  for (int mask = 1; mask < 32; mask *= 2)
    best = better(best,
                  {shuffle_xor(best.key, mask), shuffle_xor(best.place, mask), shuffle_xor(best.slot, mask)});
  return {uniform(best.key), uniform(best.place), uniform(best.slot)};
}

// Every warp finds the same answer for itself. A strip can be at most one turn ahead of the slowest, so two
// sets of offers are enough.
Pivots::Choice Pivots::choose(const Team& team, const Value& live, const Value& j) const {
  const Choice own = best_in_warp(live, slots_, [&](const Value& slot) {
    return Choice{columns_.key(slot).load(), columns_.place(slot).load(), slot};
  });
  const Variable key(own.key);
  const Variable place(own.place);
  k_.if_then(team.size > 1, [&] {
    const auto offer = [&](const Value& rank) {
      return team.offers + (rank * 2 + j % 2) * (kOfferBytes / 4);
    };
    k_.if_then(k_.thread() == 0, [&] {
      offer(team.rank).as(own.key.type()).store(own.key);
      (offer(team.rank) + 2).store(own.place);
      add_release(team.arrivals, 1);
    });
    wait_for_count(team.arrivals, team.size * (j + 1));
    const Choice best = best_in_warp(0, team.size, [&](const Value& rank) {
      return Choice{offer(rank).as(own.key.type()).load(), (offer(rank) + 2).load(), rank};
    });
    key.set(best.key);
    place.set(best.place);
  });
  sync_block(k_);
  return {*key, *place, where(*place == own.place, own.slot, -1)};
}

void Pivots::take(const Choice& choice, const Value& live, const Value& j) const {
  k_.if_then(choice.slot > live, [&] {
    const Vector chosen = columns_.column(choice.slot);
    const Vector other = columns_.column(live);
    for_tiles(k_, k_.thread(), columns_.rows(), k_.threads(), [&](const Tile& rows) {
      const NumberTile entries = chosen.load(rows);
      chosen.store(rows, other.load(rows));
      other.store(rows, entries);
    });
    k_.if_then(k_.thread() == 0, [&] {
      for (const auto record : {&Columns::key, &Columns::place, &Columns::origin, &Columns::inverse_scale})
        exchange((columns_.*record)(choice.slot), (columns_.*record)(live));
    });
    sync_block(k_);
  });
  k_.loop(live + k_.thread(), slots_, k_.threads(), [&](const Value& slot) {
    const Value place = columns_.place(slot).load();
    columns_.place(slot).store(where(place == choice.place, j, where(place == j, choice.place, place)));
  });
  sync_block(k_);
}

}  // namespace qrjit::templates::general
