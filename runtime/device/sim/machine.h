// The state of a launch.
#pragma once

#include <array>
#include <bit>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/device/sim/kernel.h"
#include "runtime/device/sim/knowledge.h"
#include "runtime/device/sim/simulator.h"

namespace qrjit::sim {

inline constexpr int kWarpgroupWarps = 4;

struct Block;
struct Cluster;

// An access to a word of shared memory, as the hazard checks remember it.
struct Access {
  enum Flag : uint8_t {
    kStrong = 1,    // Atomic or volatile. Two of these do not race.
    kQueued = 2,    // Asynchronous: `agent` is a queue.
    kInFlight = 4,  // A cp.async that has not been waited for.
  };
  uint32_t count = 0;  // The agent's count of synchronisations or groups.
  uint32_t lanes = 0;
  uint32_t pc = 0;
  uint16_t agent = 0;            // The warp's index in its cluster.
  uint8_t bytes : 4 = 0;         // Which of the word's bytes. None: there was no access.
  uint8_t ever_written : 4 = 0;  // In a word's last write: the bytes that any write has covered.
  uint8_t flags = 0;
};

struct WordHistory {
  Access write;
  std::array<Access, 2> reads;  // The latest first.
};

struct SharedRef {
  Block* block = nullptr;
  uint32_t address = 0;
};

struct Grid {
  Grid(const Kernel& code, const Launch& shape, const Options& settings)
      : kernel(code), launch(shape), options(settings) {}

  const Kernel& kernel;
  const Launch& launch;
  const Options& options;
  uint32_t cluster_blocks = 1;
  std::vector<Slot> params;
  std::vector<Memory::Range> ranges;
  const Memory::Range* last_range = nullptr;
  uint64_t ticks = 0;

  // For telling a wait from a deadlock.
  bool progressed = false;  // Something changed that a waiting warp could see.
  bool polled = false;      // Some warp may be spinning.
  int idle_rounds = 0;
  std::unordered_set<uint64_t> polled_addresses;  // Since the last progress.
};

struct Warp {
  // Lanes that have diverged from the running ones.
  struct Path {
    uint32_t pc = 0;
    uint32_t lanes = 0;
    bool waiting = false;  // For other lanes.
  };
  struct Copy {
    uint32_t address = 0;
    uint32_t group = 0;
    uint8_t bytes = 0;
    uint8_t lane = 0;
  };
  struct BusyRegister {
    uint32_t group = 0;
    bool is_accumulator = false;
  };
  enum class State : uint8_t { kReady, kAtBarrier, kExited };

  std::array<std::byte*, 2> banks{};     // By Operand::Bank.
  const Instruction* current = nullptr;  // The one that is running or ran last.
  uint32_t pc = 0;                       // The next one.
  uint32_t live = 0;                     // The lanes that have not exited,
  uint32_t path = 0;                     // those of them at `pc`,
  uint32_t active = 0;                   // and those of them whose guard holds.
  uint32_t parked_rank = UINT32_MAX;     // The lowest of the parked paths that can run.
  State state = State::kReady;
  bool yielded = false;
  bool checks = false;
  uint32_t index = 0;  // In the block.
  Block* block = nullptr;
  Grid* grid = nullptr;
  std::vector<Path> parked;
  std::vector<Slot> registers;
  std::vector<Slot> local_memory;
  uint32_t cluster_arrivals = 0;

  // The rest serves the hazard checks.
  uint32_t agent = 0;
  uint32_t count = 1;
  Knowledge knowledge;
  Knowledge at_last_fence;     // What a relaxed write publishes.
  Knowledge after_next_fence;  // What relaxed reads have seen.
  std::vector<Copy> copies;
  std::array<uint32_t, kLanes> copy_groups{};
  uint32_t bulk_groups = 0;
  uint32_t wgmma_groups = 0;
  bool wgmma_fenced = false;
  std::vector<BusyRegister> wgmma_registers;
};

struct NamedBarrier {
  uint32_t arrived_warps = 0;
  uint32_t expected_warps = 0;  // Zero: all that have not exited.
  uint32_t true_votes = 0;
  uint32_t votes = 0;
  std::vector<Warp*> waiting;
  Knowledge knowledge;
};

struct Mbarrier {
  int32_t expected = 0;
  int32_t pending = 0;
  int64_t pending_bytes = 0;
  uint32_t phase = 0;        // Completed since the last init.
  uint32_t completions = 0;  // Completed ever.
  uint32_t queue = 0;        // Given when asynchronous work first signals it.
  bool is_unseen = false;    // Whether no wait has returned for the last phase yet.
  Access init;
  Knowledge arrived;
  Knowledge completed;
};

struct Block {
  Cluster* cluster = nullptr;
  uint32_t id = 0;
  uint32_t live_warps = 0;
  uint32_t smem_end = 0;
  std::vector<Slot> smem;  // From address zero.
  std::vector<WordHistory> history;
  std::vector<Access> visits;  // The last access by each warp of another block.
  std::vector<Warp> warps;
  std::array<NamedBarrier, 16> barriers;
  std::unordered_map<uint32_t, Mbarrier> mbarriers;
  std::array<uint8_t, 8> warps_at_wgmma{};  // For each warpgroup.
};

struct Cluster {
  std::vector<Block> blocks;
  uint32_t live_warps = 0;
  uint32_t arrived_warps = 0;
  uint32_t barrier_phase = 0;
  Knowledge arrived;
  Knowledge completed;
  uint32_t queue_count = 0;
  std::unordered_map<const std::byte*, Knowledge> published;  // By the flag that was written.
};

inline int first_lane(uint32_t lanes) { return std::countr_zero(lanes); }
inline std::byte* host_pointer(SharedRef ref) {
  return reinterpret_cast<std::byte*>(ref.block->smem.data()) + ref.address;
}

// Calls visit(lane) for each lane of the mask.
template <class Visit>
void for_lanes(uint32_t lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

// Runs the warp until it waits, exits or has had its turn.
void run_turn(Warp& warp);
// Sends some of the running lanes to `pc`. The rest go on.
void branch(Warp& warp, uint32_t lanes, uint32_t pc);
void exit_lanes(Warp& warp, uint32_t lanes);
// Ends the warp's turn after it has looked at something that another warp may change.
void poll(Warp& warp, uint64_t address = 0);
// Lets the block's and the cluster's barriers go on without a warp that has exited.
void leave_barriers(Warp& warp);

// "PTX line 12 `ld.shared.b32 %r1, [%r2]`".
std::string describe_line(const Kernel& kernel, size_t pc);
// Throws a Fault at the warp's current instruction, naming the first of these lanes.
[[noreturn]] void fault(const Warp& warp, uint32_t lanes, FaultKind kind, const std::string& problem);

}  // namespace qrjit::sim
