// A position is 16 bytes of the data.

#include "codegen/groups/block_team.h"

#include "codegen/primitives/cluster.h"
#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

int run_of(Type element) { return 16 / size_bytes(element); }

Values combine_runs(const Pointer& first, int count, int stride, const Combine& combine) {
  const int run = run_of(first.element());
  std::vector<Values> terms(run);
  for (int i = 0; i < count; ++i) {
    const Values part = (first + i * stride).load(run);
    for (int j = 0; j < run; ++j) terms[j].push_back(part[j]);
  }
  Values result;
  for (const Values& entry : terms) result.push_back(reduce(entry, combine));
  return result;
}

}  // namespace

BlockTeam::BlockTeam(const Group& group, int blocks, std::optional<Mailroom> mailroom)
    : k_(group.kernel()),
      group_(group),
      blocks_(blocks),
      mailroom_(std::move(mailroom)),
      rank_(k_.block() % blocks),
      barriers_(allocate_shared(k_, Type::kI64, 2)),
      phase_(k_, 0) {
  if (!is_cluster()) {
    sync_block(k_);
    return;
  }
  ByteBarrier(barriers_).initialise(2);
  sync();
}

void BlockTeam::sync() const {
  if (mailroom_) return mailroom_->sync();
  is_cluster() ? sync_cluster(k_) : sync_block(k_);
}

BlockTeam::Room BlockTeam::allocate(Type element, int count) const {
  const Pointer parts = allocate_shared(k_, element, count * group_.count());
  const int spare = count % (blocks_ * run_of(element)) == 0 ? 0 : blocks_ * run_of(element);
  return {parts, allocate_shared(k_, element, is_cluster() ? count + spare : 0), count};
}

void BlockTeam::for_positions(int count, const std::function<void(const Value&)>& body) const {
  for (int first = 0; first < count; first += k_.threads()) {
    k_.if_then(first + k_.threads() <= count ? Value(true) : k_.thread() < count - first,
               [&] { body(k_.thread() + first); });
  }
}

void BlockTeam::reduce(const Room& room, const Combine& combine) const {
  sync_block(k_);
  if (blocks_ > 1) return exchange(room, combine);
  const int run = run_of(room.totals.element());
  for_positions(room.count / run, [&](const Value& position) {
    const Pointer first = room.totals + position * run;
    first.store(combine_runs(first, group_.count(), room.count, combine));
  });
  sync_block(k_);
}

// A total can replace the first part, since it is sent only when that part's position has been read.
void BlockTeam::exchange(const Room& room, const Combine& combine) const {
  const int run = run_of(room.totals.element());
  const int positions = room.count / run;
  const auto own_part = [&](const Value& position) {
    return combine_runs(room.totals + position * run, group_.count(), room.count, combine);
  };
  if (mailroom_) {
    return mailroom_->reduce(
        room.totals.element(), positions, own_part, combine,
        [&](const Value& position, const Values& total) { (room.totals + position * run).store(total); });
  }
  const int most = (positions + blocks_ - 1) / blocks_;
  const auto first_of = [&](const Value& owner) {
    return positions % blocks_ == 0 ? owner * most : (owner * positions + (blocks_ - 1)) / blocks_;
  };
  const Value owned = first_of(rank_ + 1) - first_of(rank_);
  const ByteBarrier parts(barriers_);
  const ByteBarrier totals(barriers_ + 1);
  // A block's mail to itself would cross the cluster's network too. It can keep that if the same threads
  // write and read it.
  const bool keeps_own = positions % (blocks_ * k_.threads()) == 0;
  const int senders = blocks_ - (keeps_own ? 1 : 0);
  k_.if_then(k_.thread() == 0, [&] {
    parts.expect(owned * (16 * senders));
    totals.expect(16 * (keeps_own ? positions - most : positions));
  });
  for_positions(positions, [&](const Value& position) {
    const Value owner = position * blocks_ / positions;
    const Pointer to = room.inbox + (rank_ * most + position - first_of(owner)) * run;
    const Values part = own_part(position);
    k_.if_else(
        keeps_own ? owner == rank_ : Value(false), [&] { to.store(part); },
        [&] { parts.send(owner, to, to_words(part)); });
  });
  parts.wait(*phase_);
  for_positions(most, [&](const Value& i) {
    k_.if_then(positions % blocks_ == 0 ? Value(true) : i < owned, [&] {
      const Values total = combine_runs(room.inbox + i * run, blocks_, most * run, combine);
      const Pointer to = room.totals + (first_of(rank_) + i) * run;
      for (int turn = 1; turn <= senders; ++turn) totals.send((rank_ + turn) % blocks_, to, to_words(total));
      if (keeps_own) to.store(total);
    });
  });
  if (keeps_own) sync_block(k_);
  totals.wait(*phase_);
  phase_.set(*phase_ ^ 1);
}

// Two groups of one block trade places each time. Then a thread writes only what it alone has read.
Tile BlockTeam::reduce(const Room& room, const Tile& tile, const Combine& combine) const {
  const int run = run_of(tile.type());
  const Values& entries = tile.entries();
  const Value mine = k_.thread() % group_.threads() * run;
  const bool trades = blocks_ == 1 && group_.count() == 2;
  if (!trades) sync_block(k_);
  const Pointer to = trades ? room.totals + (group_.index() ^ *phase_) * room.count : own(room);
  for (int i = 0; i < std::ssize(entries); i += run)
    (to + mine + i * group_.threads()).store(Values(entries.begin() + i, entries.begin() + i + run));
  sync_block(k_);
  if (blocks_ > 1) exchange(room, combine);
  if (trades) phase_.set(*phase_ ^ 1);
  const Pointer first = trades ? room.totals + (group_.index() ^ *phase_) * room.count : room.totals;
  Values totals;
  for (int i = 0; i < std::ssize(entries); i += run) {
    const Values part = combine_runs(first + mine + i * group_.threads(),
                                     blocks_ > 1 || trades ? 1 : group_.count(), room.count, combine);
    totals.insert(totals.end(), part.begin(), part.end());
  }
  return trades ? map(combine, tile, Tile(tile.layout(), totals)) : Tile(tile.layout(), totals);
}

}  // namespace qrjit::codegen
