#include "templates/general/pivots.h"

#include "codegen/groups/grid_team.h"
#include "templates/general/bids.h"

namespace qrjit::templates::general {
namespace {

Value leading_key(Type type) { return type == Type::kI32 ? Value(INT32_MAX) : Value(INT64_MAX); }

Values greater(Values a, const Values& b) {
  Value wins = a.back() > b.back();
  for (auto i = std::ssize(a) - 2; i >= 0; --i) wins = (a[i] > b[i]) | ((a[i] == b[i]) & wins);
  for (size_t i = 0; i < a.size(); ++i) a[i] = where(wins, a[i], b[i]);
  return a;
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
    store_if(key.load() != leading_key(key.element()), key,
             {below.norm().key(columns_.inverse_scale(slot).load())});
  };
}

Values Pivots::best_of(const Value& first, const Value& end,
                       const std::function<Values(const Value&)>& bid) const {
  const Variables best(
      Values(size_bytes(columns_.key(0).element()) / 4 + 2, k_.constant(Type::kI32, kNoBid)));
  k_.loop(first + lane_index(k_), end, 32, [&](const Value& i) { best.set(0, greater(bid(i), *best)); });
  return greatest_in_warp(*best);
}

// Every warp finds the same answer for itself. A strip can be at most one turn ahead of the slowest, so two
// sets of offers are enough.
Pivots::Choice Pivots::choose(const Team& team, const Value& live, const Value& j) const {
  const Values own = best_of(live, slots_, [&](const Value& slot) {
    Values words = key_words(columns_.key(slot).load());
    words.insert(words.end(), {INT32_MAX - columns_.place(slot).load(), slot});
    return words;
  });
  const Variables best(own);
  k_.if_then(team.size > 1, [&] {
    const auto offer = [&](const Value& rank) {
      return team.offers + (rank * 2 + j % 2) * (kOfferBytes / 4);
    };
    k_.if_then(k_.thread() == 0, [&] {
      for (int i = 0; i < std::ssize(own); ++i) (offer(team.rank) + i).store(own[i]);
      add_release(team.arrivals, 1);
    });
    wait_for_count(team.arrivals, team.size * (j + 1));
    best.set(0, best_of(0, team.size, [&](const Value& rank) {
               Values words;
               for (int i = 0; i < std::ssize(own); ++i) words.push_back((offer(rank) + i).load());
               return words;
             }));
  });
  sync_block(k_);
  const Values winner = *best;
  const size_t place = own.size() - 2;
  return {winner[0] == INT32_MAX, INT32_MAX - winner[place],
          where(winner[place] == own[place], own.back(), -1)};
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
