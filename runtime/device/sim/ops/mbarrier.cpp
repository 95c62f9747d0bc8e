// The mbarrier instructions. An mbarrier's state is kept beside shared memory, not in its eight bytes.
#include "runtime/device/sim/ops/mbarrier.h"

#include "runtime/device/sim/access.h"
#include "runtime/device/sim/text.h"

namespace qrjit::sim {
namespace {

constexpr int64_t kMaxCount = (1 << 20) - 1;
constexpr uint32_t kMbarrierBytes = 8;

void run_init(Warp& warp, const Instruction& in) {
  for_lanes(warp.active, [&](int lane) {
    const SharedRef ref =
        locate_shared(warp, {kLaneBit[lane], lane_address(warp, in.op, lane), kMbarrierBytes});
    const uint64_t count = read_lane(warp, in.op[2], lane);
    if (count < 1 || count > kMaxCount) {
      fault(warp, kLaneBit[lane], FaultKind::kMisuse,
            concat("an mbarrier cannot expect ", count, " arrivals"));
    }
    Mbarrier& barrier = ref.block->mbarriers[ref.address];
    barrier.expected = barrier.pending = static_cast<int32_t>(count);
    barrier.pending_bytes = barrier.phase = 0;
    barrier.is_unseen = false;
    if (warp.checks) note_init(warp, kLaneBit[lane], barrier);
    barrier.arrived.clear();
    barrier.completed.clear();
  });
}

void run_invalidate(Warp& warp, const Instruction& in) {
  for_lanes(warp.active,
            [&](int lane) { find_mbarrier(warp, lane, lane_address(warp, in.op, lane)).expected = 0; });
}

enum ArriveMode : uint8_t { kExpectsBytes = 1, kDrops = 2 };

void run_arrive(Warp& warp, const Instruction& in) {
  for_lanes(warp.active, [&](int lane) {
    Mbarrier& barrier = find_mbarrier(warp, lane, lane_address(warp, in.op + 1, lane));
    const auto operand = static_cast<int32_t>(read_lane(warp, in.op[3], lane));
    const bool expects_bytes = (in.mode & kExpectsBytes) != 0;
    const int32_t arrivals = expects_bytes ? 1 : operand;
    if ((in.mode & kDrops) != 0) barrier.expected -= arrivals;
    write_lane(warp, in.op[0], lane, barrier.phase);
    signal(warp, kLaneBit[lane], barrier, arrivals, expects_bytes ? operand : 0, in.order);
  });
}

template <int kSign>
void run_transactions(Warp& warp, const Instruction& in) {
  for_lanes(warp.active, [&](int lane) {
    signal(warp, kLaneBit[lane], find_mbarrier(warp, lane, lane_address(warp, in.op, lane)), 0,
           kSign * static_cast<int64_t>(read_lane(warp, in.op[2], lane)), Order::kRelaxed);
  });
}

// The state that an arrival returns is its phase, so both forms of a wait compare parities.
void run_wait(Warp& warp, const Instruction& in) {
  uint32_t complete = 0;
  uint64_t last_address = 0;
  Mbarrier* barrier = nullptr;
  const Mbarrier* acquired = nullptr;
  for_lanes(warp.active, [&](int lane) {
    const uint64_t address = lane_address(warp, in.op + 1, lane);
    if (std::exchange(last_address, address) != address || barrier == nullptr) {
      barrier = &find_mbarrier(warp, lane, address);
    }
    if ((barrier->phase ^ read_lane(warp, in.op[3], lane)) % 2 == 0) return;
    complete |= kLaneBit[lane];
    barrier->is_unseen = false;
    if (warp.checks && std::exchange(acquired, barrier) != barrier)
      acquire(warp, barrier->completed, in.order);
  });
  write_predicate(warp, in.op[0], complete);
  if (complete != warp.active) poll(warp);
}

Handler decode_operation(Decoder& d) {
  Instruction& in = d.instruction();
  if (d.take_one_of({"try_wait", "test_wait"}) >= 0) {
    in.order = d.take_order(Order::kAcquire);
    d.destination(kPred);
    d.address();
    d.source(d.take("parity") ? kB32 : kB64);
    if (d.arguments_left() > 0) d.source(kB32);  // How long it may sleep.
    return run_wait;
  }
  in.order = d.take_order(Order::kRelease);
  if (const int drops = d.take_one_of({"arrive", "arrive_drop"}); drops >= 0) {
    in.mode = (d.take("expect_tx") ? kExpectsBytes : 0) | drops * kDrops;
    d.take("noComplete");
    d.destination(kB64);
    d.address();
    d.arguments_left() > 0 ? d.source(kB32) : d.default_source(1, kB32);
    return run_arrive;
  }
  d.address();
  if (d.take("inval")) return run_invalidate;
  d.source(kB32);
  constexpr Handler kHandlers[] = {run_init, run_transactions<1>, run_transactions<-1>};
  return kHandlers[d.require_one_of({"init", "expect_tx", "complete_tx"})];
}

}  // namespace

Mbarrier& find_mbarrier(Warp& warp, int lane, uint64_t address) {
  const SharedRef ref = locate_shared(warp, {kLaneBit[lane], address, kMbarrierBytes});
  const auto found = ref.block->mbarriers.find(ref.address);
  if (found == ref.block->mbarriers.end() || found->second.expected == 0) {
    fault(warp, kLaneBit[lane], FaultKind::kMisuse,
          concat("block ", ref.block->id, " has not initialised an mbarrier at shared byte ",
                 ref.address - kSharedBase));
  }
  if (warp.checks) check_initialised(warp, kLaneBit[lane], found->second);
  return found->second;
}

void signal(Warp& warp, uint32_t lanes, Mbarrier& barrier, int32_t arrivals, int64_t bytes, Order order) {
  if (arrivals < 0 || arrivals > barrier.pending) {
    fault(warp, lanes, FaultKind::kMisuse, "more arrivals than the mbarrier's phase expects");
  }
  if (arrivals > 0 && barrier.is_unseen)
    fault(warp, lanes, FaultKind::kMisuse,
          "an arrival at an mbarrier whose last phase nobody has waited for");
  barrier.pending -= arrivals;
  barrier.pending_bytes += bytes;
  if (std::abs(barrier.pending_bytes) > kMaxCount) {
    fault(warp, lanes, FaultKind::kMisuse, "the mbarrier's count of bytes overflows");
  }
  warp.grid->progressed = true;
  if (warp.checks) release(warp, lanes, barrier.arrived, order);
  if (barrier.pending != 0 || barrier.pending_bytes != 0) return;
  barrier.pending = barrier.expected;
  ++barrier.phase;
  barrier.is_unseen = true;
  ++barrier.completions;
  if (barrier.queue != 0) barrier.arrived.complete(barrier.queue, barrier.completions);
  barrier.completed = barrier.arrived;
}

bool decode_mbarrier(Decoder& d) {
  if (d.name() != "mbarrier") return false;
  d.take_space();
  d.require_one_of({"b64"});
  d.instruction().run = decode_operation(d);
  return true;
}

}  // namespace qrjit::sim
