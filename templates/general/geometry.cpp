#include "templates/general/geometry.h"

#include <set>

namespace qrjit::templates::general {
namespace {

constexpr int kMaxWarps = 16;
constexpr int kWarpsPerSm = 32;
constexpr int kReservedSmemBytes = 1024;  // The driver's, in each block.
constexpr int64_t kMaxDepth = 8;
constexpr int kRegistersPerLane = 512;  // Of each of an SM's four schedulers.
constexpr int kMaxHeldRows = 32;
constexpr int kMaxHeldDepth = 16;
constexpr int kMaxHeldBlocks = 16;  // The least that any GPU allows on an SM.
// A lane's sum is plain unless the strip is in the workspace, and this keeps it short.
constexpr int64_t kMaxRowsPerLane = 64;
// A team counts its exchanges.
constexpr int64_t kMaxExchanges = int64_t{1} << 30;

// An odd multiple of a small crew puts neighbouring crews in different banks. Any odd number does that for
// the threads that move a row.
int64_t leading_dimension(int64_t rows, int lanes) {
  return lanes < 32 ? (ceil_div(rows, lanes) | 1) * lanes : rows | 1;
}

int64_t widest_resident(const Problem& problem, const Gpu& gpu, int lanes, int64_t depth) {
  const int64_t column_bytes = leading_dimension(problem.m, lanes) * Element(problem).bytes();
  return (gpu.smem_bytes_per_block - Geometry::kScratchBytes - 256 - depth * column_bytes) /
         (column_bytes + Geometry::kRecordBytes);
}

std::set<int64_t> widths(const Problem& problem, const Gpu& gpu, int lanes) {
  const int64_t n = std::max<int64_t>(problem.n, 1);
  const int64_t widest = widest_resident(problem, gpu, lanes, 1);
  const int64_t most_strips = problem.pivoting ? std::clamp<int64_t>(kMaxExchanges / n, 1, gpu.sm_count) : n;
  const int64_t narrowest = ceil_div(n, most_strips);
  std::set<int64_t> all = {ceil_div(n, std::min<int64_t>(most_strips, gpu.sm_count))};
  for (int64_t strips = 1; strips <= most_strips; strips *= 2) all.insert(ceil_div(n, strips));
  all.insert(narrowest);
  if (widest < narrowest) return all;
  all.insert(ceil_div(n, ceil_div(n, widest)));
  all.erase(all.upper_bound(widest), all.end());
  return all;
}

int smem_share(const Gpu& gpu, int blocks_per_sm) {
  return std::min(gpu.smem_bytes_per_block, gpu.smem_bytes_per_sm / blocks_per_sm - kReservedSmemBytes);
}

int64_t held_rows(const Problem& problem, int lanes) {
  return round_up(ceil_div(problem.m, lanes), Geometry::kLayerRows);
}

// The strip, a reflector, a multiple for each slot, and what ptxas was seen to need besides.
int held_registers(const Element& element, int lane_rows, int slots) {
  return ((slots + 1) * lane_rows + slots) * element.bytes() / 4 + lane_rows / 8 +
         (element.part == Type::kF64 ? 56 : 44);
}

void add_held_configs(const Problem& problem, const Gpu& gpu, int lanes, int warps,
                      std::vector<Config>& configs) {
  const int crews = 32 * warps / lanes;
  // A thread listens to each strip of its team.
  const int64_t most_strips = problem.pivoting ? std::min(gpu.sm_count, 32 * warps) : problem.n;
  std::set<int64_t> widths;
  for (int slots = 1; slots <= std::min(Geometry::kMaxHeldSlots, lanes); ++slots) {
    const int64_t strips = ceil_div(problem.n, int64_t{crews} * slots);
    if (strips <= most_strips) widths.insert(ceil_div(problem.n, strips));
  }
  for (const int64_t width : widths) {
    const Config config = {
        "general",
        {{"held", 1}, {"lanes", lanes}, {"panel_width", static_cast<int>(width)}, {"warps", warps}}};
    const bool keeps_warps_busy = warps == 1 || 2 * width > crews;
    if (keeps_warps_busy && Geometry(problem, gpu, config).blocks_per_sm > 0) configs.push_back(config);
  }
}

}  // namespace

Geometry::Geometry(const Problem& problem, const Gpu& gpu, const Config& config)
    : element(problem),
      warps(config.get("warps")),
      lanes(config.get("lanes")),
      width(config.get("panel_width")),
      strips(ceil_div(problem.n, width)),
      ld(leading_dimension(problem.m, lanes)),
      resident(config.get("held") != 0 || width <= widest_resident(problem, gpu, lanes, 1)),
      cooperative(problem.pivoting && strips > 1),
      blocks_per_sm(kWarpsPerSm / warps),
      held(config.get("held") != 0) {
  held ? lay_out_in_registers(problem, gpu) : lay_out_in_memory(problem, gpu);
  // Several blocks surely fit an SM only with a launch bound, and if crews have no barriers of their own.
  if (cooperative && (!held || lanes > 32)) blocks_per_sm = std::min(blocks_per_sm, 1);
  const int64_t room = int64_t{gpu.sm_count} * blocks_per_sm;
  blocks = std::min(problem.batch * strips, cooperative ? room / strips * strips : room);
}

void Geometry::lay_out_in_memory(const Problem& problem, const Gpu& gpu) {
  if (!resident) return;
  const bool fetches = strips > 1 || takes_reflectors(problem);
  depth = fetches ? 1 : 0;
  while (blocks_per_sm > 1 && kScratchBytes + strip_bytes() > smem_share(gpu, blocks_per_sm))
    blocks_per_sm /= 2;
  smem_bytes = smem_share(gpu, blocks_per_sm);
  const int64_t spare = (smem_bytes - kScratchBytes - strip_bytes()) / (ld * element.bytes());
  if (fetches && !problem.pivoting) depth = std::min(kMaxDepth, 1 + spare);
}

void Geometry::lay_out_in_registers(const Problem& problem, const Gpu& gpu) {
  lane_rows = static_cast<int>(held_rows(problem, lanes));
  slots = static_cast<int>(ceil_div(width, threads() / lanes));
  const int registers = held_registers(element, lane_rows, slots) + (problem.pivoting ? 12 : 0);
  const int column_bytes = lane_rows * lanes * element.bytes();
  // The columns' scales and places, the warps' totals and bids, and small things with their padding.
  const int other_bytes = 12 * slots * threads() / lanes + 288 * warps + 2048;
  blocks_per_sm =
      std::min(kMaxHeldBlocks, std::min(kWarpsPerSm, kRegistersPerLane / round_up(registers, 8) * 4) / warps);
  while (blocks_per_sm > 1 && other_bytes + 2 * column_bytes > smem_share(gpu, blocks_per_sm))
    --blocks_per_sm;
  const int spare = (smem_share(gpu, std::max(blocks_per_sm, 1)) - other_bytes) / column_bytes - 1;
  if (registers > 255 || spare < 1) blocks_per_sm = 0;
  depth = problem.pivoting ? 1 : std::min(spare, kMaxHeldDepth);
  smem_bytes = other_bytes + static_cast<int>(1 + depth) * column_bytes;
}

int64_t Geometry::strip_bytes() const {
  return round_up(width * kRecordBytes, 16) + round_up((width + depth) * ld * element.bytes(), 16);
}

std::vector<Config> strip_configs(const Problem& problem, const Gpu& gpu) {
  if (std::max(problem.m, problem.n) > Geometry::kMaxSize) return {};
  std::vector<Config> configs;
  for (const int lanes : {1, 4, 32, 128, 32 * kMaxWarps}) {
    const bool sums_are_short = problem.m <= kMaxRowsPerLane * lanes || lanes == 32 * kMaxWarps;
    if (!sums_are_short || lanes > std::max<int64_t>(4, 2 * problem.m)) continue;
    for (const int64_t width : widths(problem, gpu, lanes)) {
      for (const int warps : {1, 4, kMaxWarps}) {
        const bool keeps_warps_busy = warps == 1 || 8 * warps < lanes * width;
        if (lanes > 32 * warps || !keeps_warps_busy) continue;
        configs.push_back(
            {"general",
             {{"held", 0}, {"lanes", lanes}, {"panel_width", static_cast<int>(width)}, {"warps", warps}}});
      }
    }
  }
  for (int lanes = 4; lanes <= 32 * kMaxWarps && problem.m > 0; lanes *= 2) {
    if (held_rows(problem, lanes) > kMaxHeldRows || (lanes > 4 && problem.m <= 2 * lanes) || problem.n == 0)
      continue;
    for (int warps = ceil_div(lanes, 32); warps <= kMaxWarps; warps *= 2)
      add_held_configs(problem, gpu, lanes, warps, configs);
  }
  return configs;
}

}  // namespace qrjit::templates::general
