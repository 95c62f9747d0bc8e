// A position is 16 bytes of the data.

#include "codegen/groups/block_team.h"

#include "codegen/core/error.h"
#include "codegen/core/rounding.h"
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

// A thread's runs of a tile lie as far apart as its group has threads.
Tile load_runs(const Pointer& mine, const Layout& layout) {
  const int run = run_of(mine.element());
  Values entries;
  for (int i = 0; i < layout.registers(); i += run)
    std::ranges::copy((mine + i * layout.threads()).load(run), std::back_inserter(entries));
  return {layout, entries};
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

void BlockTeam::for_positions(const Positions& positions,
                              const std::function<void(int turn, const Value&)>& body) const {
  for (int turn = 0; turn * k_.threads() < positions.most; ++turn) {
    const Value position = k_.thread() + turn * k_.threads();
    k_.if_then(position < positions.count, [&] { body(turn, position); });
  }
}

// These loads all come before any store, which they could not pass.
BlockTeam::Parts BlockTeam::combine_parts(const Pointer& first, const Positions& positions, int count,
                                          const Combine& combine) const {
  const int run = run_of(first.element());
  std::vector<Variable> sums;
  for (int i = 0; i < ceil_div(positions.most, k_.threads()) * run; ++i)
    sums.emplace_back(k_.constant(first.element(), 0));
  for_positions(positions, [&](int turn, const Value& position) {
    const Values sum = combine_runs(first + position * run, count, positions.most * run, combine);
    for (int i = 0; i < run; ++i) sums[turn * run + i].set(sum[i]);
  });
  Parts parts(sums.size() / run);
  for (size_t i = 0; i < sums.size(); ++i) parts[i / run].push_back(*sums[i]);
  return parts;
}

void BlockTeam::reduce(const Room& room, const Combine& combine) const {
  const int run = run_of(room.totals.element());
  const Positions all = {room.count / run, room.count / run};
  sync_block(k_);
  const Parts parts = combine_parts(room.totals, all, group_.count(), combine);
  if (blocks_ > 1) return exchange(room, parts, combine);
  for_positions(all,
                [&](int turn, const Value& position) { (room.totals + position * run).store(parts[turn]); });
  sync_block(k_);
}

// A total can replace the first group's part, since it is sent only when that part's position has been read.
void BlockTeam::exchange(const Room& room, const Parts& own_parts, const Combine& combine) const {
  const int run = run_of(room.totals.element());
  const int positions = room.count / run;
  if (mailroom_) {
    return mailroom_->reduce(
        room.totals.element(), positions, own_parts, combine,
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
  for_positions({positions, positions}, [&](int turn, const Value& position) {
    const Values& part = own_parts[turn];
    const Value owner = position * blocks_ / positions;
    const Pointer to = room.inbox + (rank_ * most + position - first_of(owner)) * run;
    k_.if_else(
        keeps_own ? owner == rank_ : Value(false), [&] { to.store(part); },
        [&] { parts.send(owner, to, to_words(part)); });
  });
  parts.wait(*phase_);
  const Positions mine = {most, positions % blocks_ == 0 ? Value(most) : owned};
  const Parts sums = combine_parts(room.inbox, mine, blocks_, combine);
  for_positions(mine, [&](int turn, const Value& i) {
    const Values& total = sums[turn];
    const Pointer to = room.totals + (first_of(rank_) + i) * run;
    for (int ahead = 1; ahead <= senders; ++ahead)
      totals.send((rank_ + ahead) % blocks_, to, to_words(total));
    if (keeps_own) to.store(total);
  });
  if (keeps_own) sync_block(k_);
  totals.wait(*phase_);
  phase_.set(*phase_ ^ 1);
}

// The groups trade places each time. Then a thread writes only what it alone has read.
Tile BlockTeam::trade(const Room& room, const Tile& tile, const Combine& combine) const {
  const int run = run_of(tile.type());
  const auto mine = [&] {
    return room.totals + (group_.index() ^ *phase_) * room.count + group_.thread() * run;
  };
  const Pointer to = mine();
  const auto entries = tile.entries().begin();
  for (int i = 0; i < tile.layout().registers(); i += run)
    (to + i * group_.threads()).store(Values(entries + i, entries + i + run));
  sync_block(k_);
  phase_.set(*phase_ ^ 1);
  return map(combine, tile, load_runs(mine(), tile.layout()));
}

// Each group gives every other run to the other one, which combines it with its own and sends it on. That
// goes through the second group's part, so those who still read the last totals need not be waited for.
Tile BlockTeam::reduce(const Room& room, const Tile& tile, const Combine& combine) const {
  if (group_.count() != 2) throw InternalError("a team combines the tiles of two groups");
  if (blocks_ == 1) return trade(room, tile, combine);
  const int run = run_of(tile.type());
  const Value is_first = group_.index() == 0;
  const auto of_pair = [&](int pair, const Value& takes_first) {
    Values entries;
    for (int i = pair; i < pair + run; ++i)
      entries.push_back(where(takes_first, tile.entries()[i], tile.entries()[i + run]));
    return entries;
  };
  const auto given_to = [&](const Value& thread, int pair) {
    return room.totals + thread * run + (room.count + pair * group_.threads());
  };
  for (int pair = 0; pair < tile.layout().registers(); pair += 2 * run)
    given_to(k_.thread() ^ group_.threads(), pair).store(of_pair(pair, !is_first));
  sync_block(k_);
  Parts parts;
  for (int pair = 0; pair < tile.layout().registers(); pair += 2 * run) {
    parts.push_back(given_to(k_.thread(), pair).load(run));
    std::ranges::transform(parts.back(), of_pair(pair, is_first), parts.back().begin(), combine);
  }
  exchange(room, parts, combine);
  return load_runs(room.totals + group_.thread() * run, tile.layout());
}

}  // namespace qrjit::codegen
