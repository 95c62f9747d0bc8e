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
  if (team.transport == Transport::kCluster) ByteBarrier(layout.barriers.in(team.k)).initialise(2);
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

}  // namespace qrjit::codegen
