// Steps take two buffers in turn, and in a cluster also the team's two barriers. A block can be only one step
// ahead of another, since it needs all their sums. For the same reason the tagged words need no second
// buffer.

#include "codegen/groups/step_sums.h"

#include "codegen/groups/team_sum.h"
#include "codegen/primitives/cluster.h"
#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

// Polls them together.
Values wait_for_tags(const std::vector<Pointer>& words, const Value& tag) {
  Values values;
  tag.kernel().repeat([&] {
    Values late;
    for (const Pointer& word : words) {
      const Tagged tagged = load_tagged(word);
      values.push_back(tagged.value.bits_as(Type::kF32));
      late.push_back(tagged.tag != tag);
    }
    return any_lane(reduce(late, std::bit_or<>()));
  });
  return values;
}

}  // namespace

StepSums::StepSums(const BlockTeam& team, int count, const Pointer& memory, const Pointer& tagged)
    : k_(memory.kernel()),
      team_(team),
      count_(count),
      senders_(team.is_cluster() ? team.blocks() : 1),
      memory_(memory.as(Type::kF32)),
      tagged_(tagged.as(Type::kI64)) {
  if (team.mailroom_) {
    const Value zero = k_.constant(Type::kI32, 0);
    k_.loop(team.rank() * k_.threads() + k_.thread(), count * (team.blocks() + 1),
            team.blocks() * k_.threads(), [&](const Value& i) {
              store_tagged(tagged_ + i, {zero, zero});
            });
  }
  team.sync();
}

Pointer StepSums::part(const Value& step, const Value& number) const {
  return memory_ + ((step & 1) * (kParts + senders_) + number) * count_;
}

Pointer StepSums::inbox(const Value& step) const { return part(step, kParts); }

Value StepSums::block_total(const Value& step, const Value& position) const {
  return combine_vectors(part(step, 0) + position, kParts, count_, 1, std::plus<>())[0];
}

void StepSums::send(const Value& step) const {
  sync_block(k_);
  if (team_.is_cluster()) send_in_cluster(step);
  if (team_.mailroom_) send_tagged(step);
}

// Each warp serves whole blocks.
void StepSums::send_in_cluster(const Value& step) const {
  const ByteBarrier barrier(team_.barriers_ + (step & 1));
  const Value first = lane_index(k_) * 4;
  const Value warp = warp_index(k_);
  k_.if_then((first < count_) & (warp < senders_), [&] {
    const Values sums = to_words(combine_vectors(part(step, 0) + first, kParts, count_, 4, std::plus<>()));
    for (int ahead = 0; ahead < senders_; ahead += k_.warps()) {
      k_.if_then(ahead == 0 || ahead + k_.warps() <= senders_ ? Value(true) : warp + ahead < senders_,
                 [&] { barrier.send(warp + ahead, inbox(step) + team_.rank() * count_ + first, sums); });
    }
  });
  k_.if_then(k_.thread() == k_.threads() - 1,
             [&] { barrier.expect(k_.constant(Type::kI32, 4 * count_ * senders_)); });
}

// Each number has a warp of its own in some block, which adds it up.
void StepSums::send_tagged(const Value& step) const {
  const int blocks = team_.blocks();
  const Value tag = step + 1;
  const Value lane = lane_index(k_);
  const auto box = [&](const Value& position) { return tagged_ + position * blocks + count_; };
  const auto post = [&](const Pointer& word, const Value& x) {
    store_tagged(word, {x.bits_as(Type::kI32), tag});
  };
  const Value own = min(k_.thread(), count_ - 1);
  k_.if_then(k_.thread() < count_, [&] { post(box(own) + team_.rank(), block_total(step, own)); });
  k_.loop((k_.warps() - 1 - warp_index(k_)) * blocks + team_.rank(), count_, k_.warps() * blocks,
          [&](const Value& position) {
            std::vector<Pointer> words;
            for (int first = 0; first < blocks; first += 32)
              words.push_back(box(position) + lane % blocks + first);
            Value sum = reduce(wait_for_tags(words, tag), std::plus<>());
            for (int mask = 1; mask < std::min(blocks, 32); mask *= 2) sum = sum + shuffle_xor(sum, mask);
            k_.if_then(lane == 0, [&] { post(tagged_ + position, sum); });
          });
  k_.if_then(warp_index(k_) * 32 < count_,
             [&] { store_if(k_.thread() < count_, inbox(step) + own, wait_for_tags({tagged_ + own}, tag)); });
}

Value StepSums::total(const Value& step, const Value& position) const {
  if (team_.blocks() == 1) return block_total(step, position);
  if (team_.is_cluster()) {
    ByteBarrier(team_.barriers_ + (step & 1)).wait(*team_.phase_ ^ (step >> 1 & 1));
  } else {
    sync_block(k_);
  }
  Values sums;
  for (int sender = 0; sender < senders_; ++sender)
    sums.push_back((inbox(step) + position + sender * count_).load());
  return reduce(sums, std::plus<>());
}

void StepSums::finish(const Value& steps) const {
  if (team_.is_cluster()) team_.phase_.set(*team_.phase_ ^ (steps >> 1 & 1));
}

}  // namespace qrjit::codegen
