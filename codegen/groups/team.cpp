#include "codegen/groups/team.h"

#include "codegen/primitives/cluster.h"
#include "codegen/primitives/warp.h"

namespace qrjit::codegen {

Team::Team(Kernel& kernel, const TeamMemory& memory, const Pointer& all_teams_words)
    : k(kernel),
      size(memory.size),
      transport(memory.transport),
      rank(k.block() % size),
      warp(warp_index(k)),
      lane(lane_index(k)),
      words(all_teams_words + k.block() / size * memory.global_words) {}

void Team::share(const Place<int>& size, const Place<int>& piece,
                 const std::function<void(const Place<Value>&, const Place<int>&)>& body) const {
  const int across = size[kColumns] / piece[kColumns];
  const int pieces = size[kRows] / piece[kRows] * across;
  const int per_warp = ceil_div(pieces, k.warps());
  k.if_then(k.warps() <= pieces ? Value(true) : warp < pieces, [&] {
    const Value first = warp * per_warp;
    body({first / across * piece[kRows], first % across * piece[kColumns]},
         {ceil_div(per_warp, across) * piece[kRows], std::min(per_warp, across) * piece[kColumns]});
  });
}

Mailbox::Layout::Layout(TeamMemory& memory, int slots, int slot_size, bool to_all)
    : slots(slots),
      slot_words(slot_size * size_bytes(memory.element) / 4),
      to_all(to_all),
      buffers(memory.shared.add(memory.element, 2 * slots * slot_size)),
      barriers(memory.shared.add(Type::kI64, 2)),
      global_offset(memory.global_words) {
  if (memory.transport == Transport::kGlobal) {
    memory.global_words += 2 * global_buffer_words() * (to_all ? 1 : memory.size);
  }
}

Mailbox::Mailbox(const Team& team, const Layout& layout) : team_(team), layout_(layout), round_(team.k, 0) {
  if (team.transport != Transport::kCluster) return;
  team.k.if_then(team.k.thread() == 0, [&] {
    for (int i = 0; i < 2; ++i) ByteBarrier(layout.barriers.in(team.k) + i).initialise();
  });
}

Pointer Mailbox::shared_buffer() const {
  return layout_.buffers.in(team_.k).as(Type::kI32) + (*round_ & 1) * (layout_.slots * layout_.slot_words);
}

Pointer Mailbox::global_buffer(const Value& rank) const {
  const int stride = layout_.global_buffer_words();
  const Pointer first = team_.words + layout_.global_offset + (*round_ & 1) * stride;
  return layout_.to_all ? first : first + rank * (2 * stride);
}

void Mailbox::send(const Value& rank, const Value& slot, const Values& values) const {
  Kernel& k = team_.k;
  const Value offset = slot * layout_.slot_words;
  const Values words = to_words(values);
  if (team_.transport == Transport::kCluster) {
    const ByteBarrier barrier(layout_.barriers.in(k) + (*round_ & 1));
    for (int i = 0; i < layout_.slot_words; i += 4) {
      barrier.send(rank, shared_buffer() + offset + i,
                   Values(words.begin() + i, words.begin() + std::min(i + 4, layout_.slot_words)));
    }
    return;
  }
  for (int i = 0; i < layout_.slot_words; ++i) {
    store_tagged(global_buffer(rank) + offset + i, {words[i], *round_ + 1});
  }
}

void Mailbox::broadcast(const Value& slot, const Values& values, const Value& copy, int copies) const {
  Kernel& k = team_.k;
  const int receivers = team_.transport == Transport::kCluster ? team_.size : 1;
  for (int first = 0; first < receivers; first += copies) {
    const Value rank = k.constant(Type::kI32, first) + copy;
    k.if_then(first + copies <= receivers ? Value(true) : rank < receivers,
              [&] { send(rank, slot, values); });
  }
}

Pointer Mailbox::receive(const Value& slots) const {
  Kernel& k = team_.k;
  const Pointer buffer = shared_buffer();
  const Value words = k.constant(Type::kI32, slots) * layout_.slot_words;
  if (team_.transport == Transport::kCluster) {
    const ByteBarrier barrier(layout_.barriers.in(k) + (*round_ & 1));
    k.if_then(k.thread() == 0, [&] { barrier.expect(words * 4); });
    barrier.wait((*round_ >> 1) & 1);
  } else {
    k.if_then(k.thread() < words, [&] {
      // A thread's words are polled together. Past the end it polls its first word again.
      std::vector<std::pair<Value, Value>> received;
      k.repeat([&] {
        Values late;
        for (int first = 0; first < layout_.slots * layout_.slot_words; first += k.threads()) {
          const Value index = where(k.thread() + first < words, k.thread() + first, k.thread());
          const Tagged word = load_tagged(global_buffer(team_.rank) + index);
          received.emplace_back(index, word.value);
          late.push_back(word.tag != *round_ + 1);
        }
        return reduce(late, std::bit_or<>());
      });
      for (const auto& [index, value] : received) (buffer + index).store(value);
    });
    sync_block(k);
  }
  round_.set(*round_ + 1);
  return buffer.as(layout_.buffers.element);
}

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
