#include "codegen/groups/rack.h"

#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

int run_of(const StoredTile& tile) { return 16 / size_bytes(tile.element()); }

// A lane copies the very halves whose address it gives when it reads them, which saves a register.
Pointer lanes_start(const StoredTile& tile) {
  return tile.address({0, 0}) +
         (tile.format() == Format::kHalves ? square_offset(tile) : lane_index(tile.kernel()) * run_of(tile));
}

// From there, in elements.
std::vector<int> copy_offsets(const StoredTile& tile) {
  std::vector<int> offsets;
  if (tile.format() != Format::kHalves) {
    for (int done = 0; done < tile.size(kRows) * tile.size(kColumns); done += 32 * run_of(tile))
      offsets.push_back(done);
    return offsets;
  }
  for (int column = 0; column < tile.size(kColumns); column += 16) {
    for (int row = 0; row < tile.size(kRows); row += 16) {
      const int square = row / 8 * tile.block_stride(kRows) + column / 8 * tile.block_stride(kColumns);
      offsets.insert(offsets.end(), {square, square + tile.low_offset()});
    }
  }
  return offsets;
}

}  // namespace

Rack::Rack(const StoredFactor& first, int slots)
    : k_(first.tile().kernel()),
      slots_(slots),
      tile_elements_(first.tile().size(kRows) * first.tile().size(kColumns)),
      upright_(first),
      transposed_(first.t()) {
  upright_.pin();
  transposed_.pin();
  copy_to_ = first.tile().format() == Format::kHalves ? upright_.address(0, {0, 0})
                                                      : pinned(lanes_start(first.tile()));
}

Rack::Fetch Rack::source(const StoredFactor& first, const Value& policy) const {
  const Pointer start = lanes_start(first.tile());
  const std::vector<int> offsets = copy_offsets(first.tile());
  return [=, this](int slot, const Value& index, const Value& enabled) {
    const Pointer from = start + index * tile_elements_;
    for (const int offset : offsets)
      copy_async(copy_to_ + (slot * tile_elements_ + offset), from + offset,
                 {.enabled = enabled, .policy = policy});
  };
}

void Rack::end_slot() const { commit_copies(k_); }

void Rack::wait(int slot) const {
  wait_for_copies(k_, slots_ - 1 - slot);
  sync_warp(k_);
}

Factor Rack::take_transposed(int slot) const {
  Factor factor = transposed_.load(slot);
  sync_warp(k_);
  return factor;
}

}  // namespace qrjit::codegen
