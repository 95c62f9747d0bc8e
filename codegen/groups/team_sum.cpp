#include "codegen/groups/team_sum.h"

#include "codegen/primitives/warp.h"

namespace qrjit::codegen {

TeamReduction::Layout::Layout(TeamMemory& memory, int positions, int words, bool one_hop)
    : positions(positions),
      words(words),
      positions_per_owner(one_hop ? 0 : ceil_div(positions, memory.size)),
      contributions(memory, (one_hop ? positions : positions_per_owner) * memory.size, words, one_hop) {
  if (!one_hop) totals = Mailbox::Layout(memory, positions, words, true);
}

TeamReduction::TeamReduction(const Team& team, const Layout& layout)
    : team_(team), layout_(layout), contributions_(team, layout.contributions) {
  if (layout.positions_per_owner > 0) totals_.emplace(team, layout.totals);
}

void TeamReduction::offer(const Round& round, const Value& position, const Values& values, const Value& copy,
                          int copies) const {
  if (!totals_)
    return contributions_.broadcast(team_.rank * round.positions + position, values, copy, copies);
  const int per_owner = ceil_div(round.positions, team_.size);
  team_.k.if_then(copies == 1 ? Value(true) : copy == 0, [&] {
    contributions_.send(position / per_owner, position % per_owner * team_.size + team_.rank, values);
  });
}

std::function<Values(const Value&)> TeamReduction::collect(const Round& round, const Combine& combine) const {
  Kernel& k = team_.k;
  const int size = team_.size;
  const int words = layout_.contributions.slot_words * 4 / size_bytes(round.element);
  if (!totals_) {
    const Pointer all = contributions_.receive(round.positions * size).as(round.element);
    return [=, stride = round.positions * words](const Value& position) {
      return combine_vectors(all + position * words, size, stride, words, combine);
    };
  }
  const int per_owner = ceil_div(round.positions, size);
  const Value first = team_.rank * per_owner;
  const Value owned = max(min(round.positions - first, per_owner), 0);
  const Pointer mine = contributions_.receive(owned * size).as(round.element);
  k.loop(k.thread(), owned, k.threads(), [&](const Value& i) {
    totals_->broadcast(first + i, combine_vectors(mine + i * (size * words), size, words, words, combine), 0,
                       1);
  });
  const Pointer totals = totals_->receive(round.positions).as(round.element);
  return [=](const Value& position) { return (totals + position * words).load(words); };
}

// A block may reuse a buffer only once it has heard from all the others. With two hops the next contributions
// see to that. With one, every block adds a slot of its own.
void TeamReduction::announce(const Pointer& from, int positions) const {
  Kernel& k = team_.k;
  const Mailbox& mailbox = totals_ ? *totals_ : contributions_;
  k.if_then(team_.rank == 0, [&] {
    k.loop(k.thread(), positions, k.threads(), [&](const Value& i) {
      mailbox.broadcast(i, (from + i * layout_.words).load(layout_.words), 0, 1);
    });
  });
  if (totals_) return;
  k.if_then(k.thread() == 0, [&] {
    mailbox.broadcast(positions + team_.rank, Values(layout_.words, k.constant(from.element(), 0)), 0, 1);
  });
}

Pointer TeamReduction::hear(int positions) const {
  return totals_ ? totals_->receive(positions) : contributions_.receive(positions + team_.size);
}

TeamSum::TeamSum(const Team& team, const SharedArray& partials, const TeamReduction::Layout& reduction)
    : team_(team), partials_(partials) {
  if (team.size > 1) reduction_.emplace(team, reduction);
}

// A position is one lane's entries of one piece.
void TeamSum::run(const Tile& tile,
                  const std::function<void(const Place<Value>&, const Tile&)>& consume) const {
  Kernel& k = team_.k;
  const Values& entries = tile.entries();
  const int positions = 8 * tile.layout().registers();
  const Pointer partials = partials_.in(k);
  for (int i = 0; i < std::ssize(entries); i += 4)
    (partials + (team_.warp * positions + team_.lane) * 4 + i * 32)
        .store(Values(entries.begin() + i, entries.begin() + i + 4));
  sync_block(k);

  const auto for_my_positions = [&](const std::function<void(const Value&)>& body) {
    for (int first = 0; first < positions; first += k.threads()) {
      k.if_then(first + k.threads() <= positions ? Value(true) : team_.warp < (positions - first) / 32,
                [&] { body(k.thread() + first); });
    }
  };
  std::function<Values(const Value&)> total = [&](const Value& position) {
    return combine_vectors(partials + position * 4, k.warps(), 4 * positions, 4, std::plus<>());
  };
  if (reduction_) {
    const TeamReduction::Round round = {positions, tile.type()};
    for_my_positions([&](const Value& position) { reduction_->offer(round, position, total(position)); });
    total = reduction_->collect(round, std::plus<>());
  }
  for_my_positions([&](const Value& position) {
    const int across = tile.size(kColumns) / 8;
    const Value piece = position / 32;
    consume({piece / across * 16, piece % across * 8}, {Layout::fragments(16, 8, 1), total(position)});
  });
  sync_block(k);
}

Values combine_vectors(const Pointer& first, int count, int stride, int words, const Combine& combine) {
  // Eight at a time, to bound the registers.
  constexpr int kBatch = 8;
  const auto combine_batch = [&](const Pointer& from, int vectors) {
    std::vector<Values> terms(words);
    for (int i = 0; i < vectors; ++i) {
      const Values vector = (from + i * stride).load(words);
      for (int w = 0; w < words; ++w) terms[w].push_back(vector[w]);
    }
    Values result;
    for (const Values& word : terms) result.push_back(reduce(word, combine));
    return result;
  };
  const int head = (count - 1) % kBatch + 1;
  Values result = combine_batch(first, head);
  if (head == count) return result;
  const std::vector<Variable> totals(result.begin(), result.end());
  first.kernel().loop(head, count, kBatch, [&](const Value& i) {
    const Values more = combine_batch(first + i * stride, kBatch);
    for (int w = 0; w < words; ++w) totals[w].set(combine(*totals[w], more[w]));
  });
  for (int w = 0; w < words; ++w) result[w] = *totals[w];
  return result;
}

}  // namespace qrjit::codegen
