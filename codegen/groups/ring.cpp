#include "codegen/groups/ring.h"

#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

bool has_bulk_copies(const Kernel& k) { return k.isa() == Isa::kHopper; }
int refilling_warps(const Kernel& k) { return std::min(4, k.warps()); }

}  // namespace

Ring::Barriers::Barriers(Kernel& k, int depth)
    : depth_(depth), words_(allocate_shared(k, Type::kI64, 2 * depth)), taken_(k, 0) {
  Mbarrier(words_).initialise(depth, has_bulk_copies(k) ? 1 : 32 * refilling_warps(k));
  Mbarrier(words_ + depth).initialise(depth, k.warps());
}

Ring::Ring(const Barriers& barriers, const Shape& shape, const Value& count, Source source)
    : k_(barriers.words_.kernel()),
      barriers_(barriers),
      shape_(shape),
      source_(std::move(source)),
      buffers_(allocate_shared(k_, shape.element, barriers.depth_ * shape.rows * shape.columns)),
      first_(*barriers.taken_),
      end_(first_ + count),
      warp_(warp_index(k_)),
      refilled_(first_) {
  fence_async_proxy(k_);
  fence_async_proxy(k_, Space::kGlobal);
  sync_block(k_);
  share_out(first_, min(end_, first_ + barriers.depth_), [&](const Value& number) { fetch(number); });
}

// Bulk copies fall to the warps in turn, so that they start side by side.
void Ring::share_out(const Value& begin, const Value& end,
                     const std::function<void(const Value&)>& body) const {
  const Value mine = warp_ - (k_.warps() - refilling_warps(k_));
  k_.if_then(mine >= 0, [&] {
    has_bulk_copies(k_) ? k_.loop(begin + mine, end, refilling_warps(k_), body)
                        : k_.loop(begin, end, 1, body);
  });
}

void Ring::refill() const {
  share_out(*refilled_, min(*barriers_.taken_, end_ - barriers_.depth_),
            [&](const Value& number) { fetch(number + barriers_.depth_); });
  refilled_.set(*barriers_.taken_);
}

Pointer Ring::buffer(const Value& number) const {
  return buffers_ + number % barriers_.depth_ * (shape_.rows * shape_.columns);
}

Mbarrier Ring::full(const Value& number) const {
  return Mbarrier(barriers_.words_ + number % barriers_.depth_);
}

Mbarrier Ring::empty(const Value& number) const {
  return Mbarrier(barriers_.words_ + number % barriers_.depth_ + barriers_.depth_);
}

// It waits for the buffer even if a block barrier has freed it, since PTX asks for a wait in every phase. A
// new barrier passes the wait for the phase before its first.
void Ring::fetch(const Value& number) const {
  empty(number).wait(parity(number) ^ 1);
  const Pointer from = source_(number - first_);
  if (has_bulk_copies(k_))
    return full(number).arrive_with_bulk_copy(lane_index(k_) == 0, buffer(number), from, tile_bytes());
  const int threads = 32 * refilling_warps(k_);
  const Value mine = k_.thread() % threads * 4;
  for (int word = 0; word < tile_bytes() / 4; word += threads * 4) {
    copy_async(buffer(number).as(Type::kI32) + mine + word, from.as(Type::kI32) + mine + word,
               {.enabled = mine < tile_bytes() / 4 - word});
  }
  full(number).arrive_after_copies();
}

void Ring::take(const std::function<void(const StoredTile&)>& use) const {
  const Value number = *barriers_.taken_;
  full(number).wait(parity(number));
  use(StoredTile(buffer(number), shape_.rows, shape_.columns, shape_.format));
  sync_warp(k_);
  empty(number).arrive(lane_index(k_) == 0);
  barriers_.taken_.set(number + 1);
}

}  // namespace qrjit::codegen
