#include "templates/blocked/geometry.h"

#include "templates/blocked/panel_pass.h"
#include "templates/pieces/conditioning.h"

namespace qrjit::templates {
namespace {

constexpr int kSpareSmemBytes = 2048;  // For barriers and tickets.
constexpr int kLineWords = 32;
// Panels are in thirds only if they exceed their matrix by no more than this, for the workspace's limit.
constexpr int64_t kSpareElementsPerBlock = 8192;

}  // namespace

BlockedShape::BlockedShape(const Problem& problem, const Gpu& gpu, int panel_columns, int block_panels,
                           Work work)
    : work(work),
      operation(problem.operation),
      element(value_type(problem.scalar)),
      format(element == Type::kF32 && !problem.full_range ? Format::kHalves : Format::kSwizzled),
      parts(problem.complex ? 2 : 1),
      panel_columns(panel_columns),
      width(panel_columns * parts),
      block_panels(block_panels),
      is_one_panel(problem.operation != Operation::kOrmqr && problem.n <= panel_columns),
      is_forward(work == Work::kFactor || (problem.operation == Operation::kOrmqr && problem.transpose)),
      most_rounds(work == Work::kFactor && parts == 1 ? Conditioning::most_rounds(element) : 0),
      smem_bytes(gpu.smem_bytes_per_block),
      update_buffers(std::max(
          2, element == Type::kF64 ? block_panels : buffers(kGroupColumns * width, smem_bytes / 2, 4))),
      bundle_tiles(element == Type::kF64 ? block_panels : 1),
      ring_buffers(std::min(8, (smem_bytes - kSpareSmemBytes -
                                kGroups * update_buffers * kGroupColumns * width * size_bytes(element)) /
                                   (bundle_tiles * tile_elements() * size_bytes(element)))) {}

int BlockedShape::buffers(int elements, int other_bytes, int most) const {
  return std::min(most,
                  (smem_bytes - kSpareSmemBytes - other_bytes) / (kGroups * elements * size_bytes(element)));
}

// T needs the most squares: three and a half.
bool BlockedShape::fits() const {
  const int square_bytes = tile_elements() * size_bytes(Type::kF64);
  return buffers(product_rows() * width, square_bytes, 2) == 2 && 4 * square_bytes <= smem_bytes &&
         (is_one_panel || ring_buffers * bundle_tiles > block_panels);
}

BlockedGeometry::BlockedGeometry(const Problem& problem, const Gpu& gpu, const Config& config,
                                 BlockedShape::Work work, bool keeps_panels)
    : shape(problem, gpu, config.params.at("panel_width"), config.params.at("panels"), work),
      batch(problem.batch),
      rows(problem.m * shape.parts),
      team(config.params.at("team")),
      teams(std::clamp<int64_t>(gpu.sm_count / team, 1, batch)),
      looks_ahead(work == BlockedShape::Work::kFactor && config.params.at("ahead") != 0),
      starts_with_tsqr(config.get("tsqr") != 0),
      reflectors(reflector_count(problem)),
      panels(ceil_div(reflectors, shape.panel_columns)),
      blocks(ceil_div(panels, shape.block_panels)),
      padded_rows(round_up(rows, shape.width) + shape.product_rows()) {
  using Work = BlockedShape::Work;
  keeps_panels = keeps_panels || work == Work::kReflectStored;
  const bool last_is_needed =
      keeps_panels || work != Work::kFactor || problem.n > panels * shape.panel_columns;
  published_panels = shape.is_one_panel ? 0 : last_is_needed ? panels : panels - 1;
  stored_blocks = keeps_panels ? 0 : looks_ahead ? 2 : 1;

  passes_offset = kLineWords + PanelState::words(shape.width);
  sizes_offset = passes_offset + round_up(panels * shape.panel_words(), kLineWords);
  steps_offset = sizes_offset + round_up(problem.n, kLineWords);
  state_words = steps_offset + (blocks + 1) * kStepWords;

  const int64_t element_bytes = size_bytes(shape.element);
  const int64_t stored_panels = keeps_panels
                                    ? published_panels
                                    : std::min<int64_t>(published_panels, stored_blocks * shape.block_panels);
  int64_t stored_rows = 0;
  for (int64_t panel = 0; panel < stored_panels; ++panel)
    stored_rows += padded_rows - (keeps_panels ? (panel - panel % shape.block_panels) * shape.width : 0);
  if (shape.element == Type::kF32 && problem.full_range && gpu.isa == Isa::kHopper && !shape.is_one_panel &&
      stored_rows * stored_elements(Format::kThirds, shape.width) <=
          rows * reflectors + kSpareElementsPerBlock * team) {
    shape.format = Format::kThirds;
  }
  const int64_t line_bytes = shape.line_elements() * element_bytes;
  small_tiles_offset_bytes = stored_rows * line_bytes;
  grams_offset_bytes = small_tiles_offset_bytes + ceil_div(stored_panels, shape.block_panels) *
                                                      shape.small_tiles() * shape.width * line_bytes;
  // The multiplier, the top's Gram matrix, a part of the rest's for each block, and what conditioning keeps.
  team_bytes =
      grams_offset_bytes + (team + 3 + shape.most_rounds) * shape.tile_elements() * size_bytes(Type::kF64);

  // Room for a task a block, or for enough splits of a wide matrix to share its tasks evenly.
  const int64_t chunks = ceil_div(rows, shape.width);
  const int64_t widest =
      std::max<int64_t>(takes_reflectors(problem) ? problem.n : problem.n - shape.panel_columns,
                        shape.block_panels * shape.panel_columns);
  const int64_t one_split = ceil_div(widest, BlockedShape::kTaskColumns) * shape.block_panels;
  const int64_t for_team = std::min<int64_t>((looks_ahead ? 3 : 4) * team, one_split * chunks);
  const int64_t for_all =
      std::max(for_team, one_split * std::clamp<int64_t>(chunks / (8 * shape.block_panels), 1, 8));
  const int64_t near =
      ceil_div(shape.block_panels * shape.panel_columns, BlockedShape::kTaskColumns) * shape.block_panels;
  sums_capacity = {looks_ahead ? std::max(for_team, near) : for_all, looks_ahead ? for_all : 0};
  for (size_t queue = 0; queue < 2 && !shape.is_one_panel; ++queue) {
    sums_offset_bytes[queue] = team_bytes;
    team_bytes += sums_capacity[queue] * BlockedShape::kTaskColumns * shape.width * element_bytes;
  }
}

}  // namespace qrjit::templates
