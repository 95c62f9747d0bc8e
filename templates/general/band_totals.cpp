// A block's part of a round can be written only after it has heard the last round's totals, and a total only
// after all parts. So one buffer is enough for the parts. The teller waits for nobody, so there are two for
// the totals.

#include "templates/general/band_totals.h"

#include "templates/general/messages.h"

namespace qrjit::templates::general {
namespace {

Tile as_column(const Values& values) { return {own_layout(static_cast<int>(values.size())), values}; }

int words_of(const Element& element) { return size_bytes(element.part) / 4; }
int most_told(const Element& element) { return (BandTotals::kMaxValues + element.parts) * words_of(element); }

}  // namespace

int64_t BandTotals::team_words(const Element& element, int64_t n, int64_t size) {
  if (size == 1) return 0;
  return 2 * most_told(element) * n + kMaxValues * words_of(element) * round_up(n, size) * size;
}

int BandTotals::smem_bytes(const Element& element, int threads, int most_blocks) {
  return kMaxValues * (threads + most_blocks) * size_bytes(element.part);
}

BandTotals::BandTotals(Kernel& k, const Element& element, const Value& n, const Team& team, int most_blocks)
    : k_(k),
      element_(element),
      n_(n),
      team_(team),
      lines_(StoredTile::shared(k, element.part, kMaxValues, k.threads() + most_blocks, Format::kPlain)),
      round_(k, 0) {}

Values BandTotals::combine(const Values& values, const Value& groups, const Combine& combine) const {
  return round(values, groups, combine, -1, nullptr);
}

Values BandTotals::sum_and_tell(const Values& values, const Value& groups, const Value& teller,
                                const std::function<Number()>& read) const {
  return round(values, groups, std::plus<>(), teller, read);
}

// Combines lines of `width` entries, four at a time, for the first `width` threads. What is missing counts as
// zero. It starts with a barrier.
Values BandTotals::fold(int count, const Value& width, const Value& lines, const Combine& combine) const {
  const Variable left(lines);
  const Variable end(lines * width);
  const auto quarter = [&](const Value& step) {
    std::vector<Tile> terms;
    for (int part = 0; part < 4; ++part) {
      const Value index = k_.thread() + part * step;
      const Tile exists =
          Tile::filled(k_, own_layout(count), Type::kBool, (k_.thread() < step) & (index < *end));
      terms.push_back(load(at(index, count), exists.layout(), exists));
    }
    return map_entries(terms, [&](const Values& four) { return reduce(four, combine); });
  };
  sync_block(k_);
  k_.while_do([&] { return *left > 4; },
              [&] {
                left.set(ceil_div(*left, 4));
                const Value step = *left * width;
                k_.if_then(k_.thread() < step, [&] { store(at(k_.thread(), count), quarter(step)); });
                end.set(step);
                sync_block(k_);
              });
  return quarter(width).entries();
}

Values BandTotals::round(const Values& values, const Value& groups, const Combine& combine,
                         const Value& teller, const std::function<Number()>& read) const {
  const int count = static_cast<int>(values.size());
  store(at(k_.thread(), count), as_column(values));
  Values own = fold(count, n_, groups, combine);
  own.resize(count + (read ? element_.parts : 0), own[0]);
  const Variables totals(own);
  if (read) k_.if_then((teller == team_.rank) & (k_.thread() < n_), [&] { totals.set(count, read().parts); });
  k_.if_then(team_.size > 1, [&] { exchange(totals, count, combine, teller); });
  return *totals;
}

// Replaces the block's first `count` totals by the team's, and any others by the teller's.
void BandTotals::exchange(const Variables& totals, int count, const Combine& combine,
                          const Value& teller) const {
  round_.set(*round_ + 1);
  const int all = static_cast<int>((*totals).size());
  const Value c = k_.thread();
  const Value share = ceil_div(n_, team_.size);
  const Value inbox = share * team_.size;
  const Pointer board = team_.words + *round_ % 2 * most_told(element_) * n_;
  const auto inbox_of = [&](const Value& rank) {
    return team_.words + (2 * most_told(element_) * n_ + rank * inbox * (kMaxValues * words_of(element_)));
  };
  k_.if_then(c < n_, [&] {
    send(inbox_of(c / share) + (team_.rank * share + c % share), inbox, *round_, totals.get(0, count));
    if (all == count) return;
    k_.if_then(teller == team_.rank, [&] {
      send(board + (count * words_of(element_) * n_ + c), n_, *round_, totals.get(count, all - count));
    });
  });
  sync_block(k_);
  const Value first = team_.rank * share;
  k_.if_then(first < n_, [&] {
    k_.loop(0, inbox, k_.threads(), [&](const Value& start) {
      const Value index = start + c;
      const Tile parts =
          as_column(receive((index < inbox) & (first + index % share < n_), inbox_of(team_.rank), index,
                            inbox, *round_, element_.part, count));
      store(at(index, count), parts, Tile::filled(k_, parts.layout(), Type::kBool, index < inbox));
    });
    const Values sums = fold(count, share, team_.size, combine);
    k_.if_then((c < share) & (first + c < n_), [&] { send(board + (first + c), n_, *round_, sums); });
  });
  totals.set(0, receive(c < n_, board, c, n_, *round_, element_.part, all));
}

}  // namespace qrjit::templates::general
