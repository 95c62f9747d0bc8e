#include "templates/strip/geometry.h"

#include "templates/strip/gram_panel.h"

namespace qrjit::templates {
namespace {

constexpr int kRegistersPerSm = 65536;
constexpr int kRegistersPerThread = 256;
constexpr int kMaxReflectorRegisters = 40;
constexpr int kGramRegisters = 136;         // Beside the strip. What spills for them stays outside the loops.
constexpr int kReservedSharedBytes = 1024;  // By the driver, for each block.

// On sm_8x a shuffle has a call beside it, for a warp that has diverged.
constexpr int kCallRegisters = 8;

bool makes_q(const Problem& problem) {
  return problem.operation == Operation::kQr && problem.q_columns() > 0;
}

// What a thread needs beside the strip, as ptxas reports it. Each slot has its tile's number and addresses,
// and mail through global memory is polled into registers.
int working_registers(const StripGeometry& geometry) {
  const bool wide = geometry.width == 32 || geometry.format != Format::kHalves;
  const bool splits_widely = geometry.width == 32 && geometry.element == Type::kF32 &&
                             geometry.format != Format::kHalves && geometry.publishes();
  const bool polls = geometry.team.transport == Transport::kGlobal && geometry.publishes();
  return (wide ? 104 : std::max(64, 32 + 4 * geometry.slots)) + (polls ? 24 : 0) + (splits_widely ? 36 : 0);
}

}  // namespace

StripCounts::StripCounts(const Problem& problem, const Config& config, bool after_qr) {
  const bool factors = !takes_reflectors(problem);
  const int peeled = config.get("peel");
  const int width = config.params.at("panel_width");
  rows = static_cast<int>(problem.m) - peeled;
  reflectors = static_cast<int>(reflector_count(problem)) - peeled;
  row_tiles = ceil_div(rows, kTileRows);
  strips = static_cast<int>(ceil_div(problem.n - peeled, width));
  panels = ceil_div(reflectors, width);
  published_panels = factors && !makes_q(problem) ? std::min(panels, strips - 1) : panels;
  tasks = factors || after_qr ? strips : panels + strips;
}

StripGeometry StripGeometry::with_sizes(Signature signature) const {
  const auto size = [&](const char* name, int value) {
    return declare_size(signature, is_classed, name, value);
  };
  StripGeometry result = *this;
  result.sizes = {size("rows", rows),
                  size("strip_reflectors", reflectors),
                  size("row_tiles", row_tiles),
                  size("panel_count", panels),
                  size("published_panels", published_panels),
                  size("tasks", tasks),
                  declare_size(signature, is_classed, "store_words", store_words(), Type::kI64)};
  return result;
}

StripGeometry::StripGeometry(const Problem& problem, const Gpu& gpu, const Config& config, bool after_qr)
    : StripCounts(problem, config, after_qr),
      is_classed(problem.size_class.has_value()),
      largest(is_classed ? StripCounts(largest_of_class(problem), config, after_qr) : StripCounts(*this)),
      element(value_type(problem.scalar)),
      format(element == Type::kF32 && !problem.full_range ? Format::kHalves : Format::kSwizzled),
      factors(!takes_reflectors(problem)),
      inherits_panels(after_qr),
      uses_gram(factors && config.get("gram") != 0),
      t_copies(after_qr || makes_q(problem) ? 2 : 1),
      peeled(config.get("peel")),
      peels_apart(peeled > 0 && problem.operation != Operation::kGeqrf),
      width(config.params.at("panel_width")),
      warps(config.params.at("warps")),
      slots(ceil_div(largest.row_tiles, warps * config.params.at("team"))),

      sm_count(gpu.sm_count),
      cache_bytes(gpu.l2_bytes * 2 / 5),
      team{.element = element, .size = config.params.at("team")} {
  team.transport = team.size <= gpu.max_cluster_size ? Transport::kCluster : Transport::kGlobal;

  const int strip_registers = slots * width / 2 * size_bytes(element) / 4;
  if (strip_registers > kMaxStripRegisters) return;
  // A peeled reflector takes as many registers as a group of the strip.
  if (peeled > 0 && strip_registers / groups() > kMaxReflectorRegisters) return;

  SharedLayout& shared = team.shared;

  tiles = shared.add(element, warps * slots * tile_words());
  column_exchange = ColumnExchange::Layout(team, warps, width);
  inverse_scales = shared.add(element, warps * 32);
  any_marked = shared.add(Type::kI32, 1);
  if (has_products()) {
    t_fragments = shared.add(element, t_words());
    product_partials = shared.add(element, warps * t_words());
    w_fragments = shared.add(element, t_words());
    // Y can replace W where no two warps share a part of it.
    y_fragments = warps <= width_tiles() ? w_fragments : shared.add(element, t_words());
    const int lacking_bytes =
        gram_panel_smem_bytes(width, warps) - (shared.bytes() - t_fragments.offset_bytes);
    if (uses_gram && lacking_bytes > 0) shared.add(Type::kI32, lacking_bytes / 4);
    taus = shared.add(element, width);
    const bool one_hop = team.size <= (warps >= 8 ? 4 : 2);
    const int positions = uses_gram ? gram_pairs(width) : t_words() / 4;
    if (team.size > 1) product_reduction = TeamReduction::Layout(team, positions, 4, one_hop);
  }
  peeled_rows = shared.add(element, peeled * width);
  if (shared.bytes() > gpu.smem_bytes_per_block) return;

  // Registers are handed out in each quarter of an SM separately.
  const int wanted =
      strip_registers + working_registers(*this) + (has_clusters(gpu.isa) ? 0 : kCallRegisters);
  spilled_registers = std::max(0, wanted - kRegistersPerThread);
  const int for_gram = uses_gram ? strip_registers + kGramRegisters : 0;
  const int registers = round_up(std::min(std::max(wanted, for_gram), kRegistersPerThread), 8);
  const int warps_per_sm = kRegistersPerSm / 4 / (32 * registers) * 4;
  blocks_per_sm =
      std::min({warps_per_sm / warps, gpu.smem_bytes_per_sm / (shared.bytes() + kReservedSharedBytes), 16});
  resident_teams = gpu.sm_count * blocks_per_sm / team.size;
}

}  // namespace qrjit::templates
