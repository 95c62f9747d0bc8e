#include "codegen/groups/rack.h"

#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

int run_of(const StoredTile& tile) { return 16 / size_bytes(tile.element()); }

Pointer lanes_run(const StoredTile& tile) {
  return tile.address({0, 0}) + lane_index(tile.kernel()) * run_of(tile);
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
  const StoredTile& tile = first.tile();
  // Then a lane reads the very bytes that it copies, which saves a register.
  const bool reads_in_order =
      tile.format() == Format::kHalves && tile.contiguous_axis() == kRows && tile.size(kRows) == 16;
  copy_to_ = reads_in_order ? upright_.address() : pinned(lanes_run(tile));
}

Rack::Fetch Rack::source(const StoredFactor& first, const Value& policy) const {
  return [this, policy, start = lanes_run(first.tile()), step = 32 * run_of(first.tile())](
             int slot, const Value& index, const Value& enabled) {
    const Pointer from = start + index * tile_elements_;
    for (int done = 0; done < tile_elements_; done += step)
      copy_async(copy_to_ + (slot * tile_elements_ + done), from + done,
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
