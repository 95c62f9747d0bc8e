// Lane 4g + t looks after column g of group t; that lane index is the column's position in every buffer.
// Steps use two buffers in turn, so that one barrier a step is enough.

#include "codegen/groups/column_exchange.h"

#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

constexpr int kLargestBuffer = 2;
constexpr int kNumberBuffer = 3;

// Non-negative floats order like their bits, which also carries integers through unchanged.
Value larger_bits(const Value& a, const Value& b) {
  const Type bits = integer_like(a.type());
  return max(a.bits_as(bits), b.bits_as(bits)).bits_as(a.type());
}

// Gives each lane of the quad that starts at lane `quad` what fold_quad() left in the others.
Tile unfold_quad(const Value& folded, const Value& quad, int first_group, int groups) {
  Values results;
  for (int group = first_group; group < groups; ++group) results.push_back(shuffle(folded, quad + group));
  return row_of(results);
}

}  // namespace

// There are four buffers, each with a partial result for every warp and column, and a row.
ColumnExchange::Layout::Layout(TeamMemory& memory, int warps, int columns)
    : groups(columns / 8),
      buffer_size(32 * (round_up(warps, 4) + 1)),
      buffers(memory.shared.add(memory.element, 4 * buffer_size)) {
  if (memory.size > 1) reduction = TeamReduction::Layout(memory, 32, 2, memory.size <= 16);
}

ColumnExchange::ColumnExchange(const Team& team, const Layout& layout) : team_(team), layout_(layout) {
  if (team.size > 1) reduction_.emplace(team, layout.reduction);
}

// Leaves group t's result in lane t of each quad. Every shuffle trades one group's half for another's.
Value ColumnExchange::fold_quad(const Tile& terms, const Combine& combine) const {
  using Maybe = std::optional<Value>;
  const auto fold = [&](const Maybe& even, const Maybe& odd, int bit) -> Maybe {
    if (!even || !odd) {
      const Maybe& only = even ? even : odd;
      return only ? Maybe(combine(*only, shuffle_xor(*only, bit))) : only;
    }
    const Value is_odd = (team_.lane & bit) != 0;
    return combine(where(is_odd, *odd, *even), shuffle_xor(where(is_odd, *even, *odd), bit));
  };
  std::array<Maybe, 4> live;
  std::ranges::copy_backward(terms.entries(), live.begin() + layout_.groups);
  const Maybe low = fold(live[0], live[1], 1);
  const Maybe high = fold(live[2], live[3], 1);
  return fold(low, high, 2).value_or(Value());
}

// A buffer is [four warps][position][warp], followed by the row.
Pointer ColumnExchange::column_in(int buffer, const Value& position) const {
  return layout_.buffers.in(team_.k) + position * 4 + buffer * layout_.buffer_size;
}

Pointer ColumnExchange::partial_in(int buffer) const {
  return column_in(buffer, team_.lane) + (team_.warp / 4 * 128 + team_.warp % 4);
}

Value ColumnExchange::block_total(const Pointer& column, const Combine& combine) const {
  Values partials;
  for (int warp = 0; warp < team_.k.warps(); warp += 4) {
    const Values four = (column + warp * 32).load(std::min(4, team_.k.warps()));
    partials.insert(partials.end(), four.begin(), four.end());
  }
  return reduce(partials, combine);
}

ColumnExchange::Steps::Steps(const ColumnExchange& exchange)
    : exchange_(exchange),
      partial_(pinned(exchange.partial_in(0))),
      column_(pinned(exchange.column_in(0, exchange.team_.lane))),
      quad_in_row_(pinned(exchange.column_in(1, exchange.team_.lane / 4) + -32)),
      quad_(pinned(exchange.team_.lane & ~3)),
      buffer_offset_(exchange.team_.k, 0) {}

ColumnExchange::Steps::Totals ColumnExchange::Steps::sums_and_row(const Value& j, const Tile& terms,
                                                                  const Tile& row,
                                                                  const Value& holds_row) const {
  const Team& team = exchange_.team_;
  const Layout& layout = exchange_.layout_;
  Kernel& k = team.k;
  const int groups = layout.groups;
  const int group = groups - terms.layout().registers();
  const Value offset = *buffer_offset_;
  buffer_offset_.set(offset ^ layout.buffer_size);
  const Value position_j = (j % 8) * 4 + group;

  // Earlier groups are filled with the first of these, unless a shorter store can leave them out.
  const int first_stored = groups == 4 && group >= 2 ? 2 : 0;
  Values stored;
  for (int q = first_stored; q < groups; ++q) stored.push_back(row.entries()[std::max(q - group, 0)]);
  store_if(holds_row, quad_in_row_ + offset + first_stored, stored);
  (partial_ + offset).store(exchange_.fold_quad(terms, std::plus<>()));
  sync_block(k);

  const auto unfold = [&](const Value& folded) { return unfold_quad(folded, quad_, group, groups); };
  // Once the last group is alone, every lane of a quad has its sum.
  const auto unfold_sums = [&](const Value& folded) {
    return group == groups - 1 ? row_of({folded}) : unfold(folded);
  };
  const auto& reduction = exchange_.reduction_;
  if (!reduction) {
    const Value sum_j = exchange_.block_total(exchange_.column_in(0, position_j) + offset, std::plus<>());
    const Value row_j = (layout.buffers.in(k) + offset + (layout.buffer_size - 32) + position_j).load();
    const Values entries = (quad_in_row_ + offset + first_stored).load(groups - first_stored);
    return {unfold_sums(exchange_.block_total(column_ + offset, std::plus<>())),
            row_of({entries.begin() + (group - first_stored), entries.end()}), sum_j, row_j};
  }
  // Blocks that do not hold the row add -0, which changes nothing, not even the sign of a zero.
  const Variable entry(k.constant(row.type(), -0.0));
  k.if_then(team.rank == j / 16 % (team.size * k.warps()) / k.warps(),
            [&] { entry.set((quad_in_row_ + offset + (team.lane % groups | first_stored)).load()); });
  reduction->offer(reduction->whole_round(), team.lane,
                   {exchange_.block_total(column_ + offset, std::plus<>()), *entry}, team.warp, k.warps());
  const auto total_at = reduction->collect(reduction->whole_round(), std::plus<>());
  const Values mine = total_at(team.lane);
  const Values at_j = team.size <= 2 ? total_at(position_j)
                                     : Values{shuffle(mine[0], position_j), shuffle(mine[1], position_j)};
  const Tile whole_row = unfold(mine[1]);
  return {unfold_sums(mine[0]), whole_row, at_j[0], at_j[1]};
}

Value ColumnExchange::team_total(int buffer, const Value& folded, const Combine& combine) const {
  partial_in(buffer).store(folded);
  sync_block(team_.k);
  const Value total = block_total(column_in(buffer, team_.lane), combine);
  if (!reduction_) return total;
  reduction_->offer(reduction_->whole_round(), team_.lane, {total, total}, team_.warp, team_.k.warps());
  return reduction_->collect(reduction_->whole_round(), combine)(team_.lane)[0];
}

Tile ColumnExchange::column_totals(int buffer, const Tile& terms, const Combine& combine) const {
  return unfold_quad(team_total(buffer, fold_quad(terms, combine), combine), team_.lane & ~3, 0,
                     layout_.groups);
}

Tile ColumnExchange::largest(const Tile& candidates) const {
  return column_totals(kLargestBuffer, candidates, larger_bits);
}

// They take the steps' buffers in turn, and end on the one that Steps do not begin with.
Tile ColumnExchange::sums(const Tile& terms, int calls_left) const {
  return column_totals(calls_left % 2, terms, std::plus<>());
}

Value ColumnExchange::from_first_thread(const Value& number) const {
  const Value offered = where((team_.k.thread() == 0) & (team_.rank == 0), number, 0);
  const Type element = layout_.buffers.element;
  const Type bits = integer_like(element);
  const Value largest = team_total(kNumberBuffer, offered.to(bits).bits_as(element), larger_bits);
  return shuffle(largest.bits_as(bits).to(Type::kI32), 0);
}

}  // namespace qrjit::codegen
