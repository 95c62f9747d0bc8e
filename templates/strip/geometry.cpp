#include "templates/strip/geometry.h"

namespace qrjit::templates {
namespace {

constexpr int kRegistersPerSm = 65536;
constexpr int kRegistersPerThread = 256;
constexpr int kMaxReflectorRegisters = 40;
constexpr int kReservedSharedBytes = 1024;  // By the driver, for each block.

bool makes_q(const Problem& problem) {
  return problem.operation == Operation::kQr && problem.q_columns() > 0;
}

// What a thread needs beside the strip, as ptxas reports it. Each slot has its tile's number and addresses,
// and mail through global memory is polled into registers.
int working_registers(const StripGeometry& geometry) {
  const bool wide = geometry.width == 32 || geometry.precision.element() == Type::kF64;
  const bool polls = geometry.team.transport == Transport::kGlobal && geometry.published_panels > 0;
  return (wide ? 104 : std::max(64, 32 + 4 * geometry.slots)) + (polls ? 24 : 0);
}

}  // namespace

StripGeometry::StripGeometry(const Problem& problem, const Gpu& gpu, const Config& config, bool after_qr)
    : precision(problem),
      factors(!takes_reflectors(problem)),
      inherits_panels(after_qr),
      t_copies(after_qr || makes_q(problem) ? 2 : 1),
      peeled(config.params.contains("peel") ? config.params.at("peel") : 0),
      rows(static_cast<int>(problem.m) - peeled),
      reflectors(static_cast<int>(factors ? std::min(problem.m, problem.n) : problem.reflectors) - peeled),
      width(config.params.at("panel_width")),
      warps(config.params.at("warps")),
      row_tiles(ceil_div(rows, kTileRows)),
      slots(ceil_div(row_tiles, warps * config.params.at("team"))),
      strips(static_cast<int>(ceil_div(problem.n - peeled, width))),
      panels(ceil_div(reflectors, width)),
      published_panels(factors && !makes_q(problem) ? std::min(panels, strips - 1) : panels),
      tasks(factors || after_qr ? strips : panels + strips),
      sm_count(gpu.sm_count),
      cache_bytes(gpu.l2_bytes * 2 / 5),
      team{.element = precision.element(), .size = config.params.at("team")} {
  const int max_cluster_size = gpu.isa == Isa::kHopper ? 16 : 1;
  team.transport = team.size <= max_cluster_size ? Transport::kCluster : Transport::kGlobal;

  const Type element = precision.element();
  const int strip_registers = slots * width / 2 * size_bytes(element) / 4;
  if (strip_registers > kMaxStripRegisters) return;
  // A peeled reflector takes as many registers as a group of the strip.
  if (peeled > 0 && strip_registers / groups() > kMaxReflectorRegisters) return;

  SharedLayout& shared = team.shared;

  tiles = shared.add(precision.word(), warps * slots * tile_words());
  column_buffers = shared.add(element, 4 * column_buffer_size());
  inverse_scales = shared.add(element, warps * 32);
  if (team.size > 1) column_reduction = TeamReduction::Layout(team, 32, 2, team.size <= 16);
  if (published_panels > 0) {
    t_fragments = shared.add(precision.word(), t_words());
    product_partials = shared.add(element, warps * t_words());
    w_fragments = shared.add(precision.word(), t_words());
    // Y can replace W where no two warps share a part of it.
    y_fragments = warps <= width_tiles() ? w_fragments : shared.add(precision.word(), t_words());
    taus = shared.add(element, width);
    const bool one_hop = team.size <= (warps >= 8 ? 4 : 2);
    if (team.size > 1) product_reduction = TeamReduction::Layout(team, t_words() / 4, 4, one_hop);
  }
  peeled_rows = shared.add(element, peeled * width);
  if (shared.bytes() > gpu.smem_bytes_per_block) return;

  // Registers are handed out in each quarter of an SM separately.
  const int wanted = strip_registers + working_registers(*this);
  spilled_registers = std::max(0, wanted - kRegistersPerThread);
  const int registers = round_up(wanted - spilled_registers, 8);
  const int warps_per_sm = kRegistersPerSm / 4 / (32 * registers) * 4;
  blocks_per_sm =
      std::min({warps_per_sm / warps, gpu.smem_bytes_per_sm / (shared.bytes() + kReservedSharedBytes), 16});
  const bool alone = config.params.at("alone") != 0;
  resident_teams = gpu.sm_count * (alone ? std::min(blocks_per_sm, 1) : blocks_per_sm) / team.size;
}

}  // namespace qrjit::templates
