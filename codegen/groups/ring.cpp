#include "codegen/groups/ring.h"

#include <limits>

#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

bool has_bulk_copies(const Kernel& k) { return k.isa() == Isa::kHopper; }
int refilling_warps(const Kernel& k) { return std::min(4, k.warps()); }

}  // namespace

Ring::Barriers::Barriers(Kernel& k, int depth, int tiles)
    : depth_(depth),
      tiles_(tiles),
      words_(allocate_shared(k, Type::kI64, 2 * depth + 1)),
      zero_((words_ + 2 * depth).as(Type::kI32)),
      taken_(k, 0) {
  store_if(k.thread() == 0, zero_, {k.constant(Type::kI32, 0)});
  Mbarrier(words_).initialise(depth, has_bulk_copies(k) ? tiles : 32 * refilling_warps(k));
  Mbarrier(words_ + depth).initialise(depth, k.threads());
}

Ring::Ring(const Barriers& barriers, const Shape& shape, const Value& count, Source source, int spare)
    : k_(barriers.words_.kernel()),
      barriers_(barriers),
      shape_(shape),
      source_(std::move(source)),
      buffers_(allocate_shared(k_, shape.element, barriers.depth_ * barriers.tiles_ * tile_elements())),
      ahead_(barriers.depth_ - spare),
      first_(*barriers.taken_),
      end_(first_ + count),
      due_(first_) {
  fence_async_proxy(k_);
  fence_async_proxy(k_, Space::kGlobal);
  sync_block(k_);
  const Value mine = warp_index(k_) - (k_.warps() - refilling_warps(k_));
  set_due(where(mine < 0, end_, first_ + (has_bulk_copies(k_) ? mine : 0)));
  refill();
}

void Ring::set_due(const Value& number) const {
  due_.set(where(number < end_, number, std::numeric_limits<int>::max()));
}

// Bulk copies fall to the warps in turn.
void Ring::refill() const {
  k_.while_do([&] { return *due_ < *barriers_.taken_ + ahead_; },
              [&] {
                fetch(*due_);
                set_due(*due_ + (has_bulk_copies(k_) ? refilling_warps(k_) : 1));
              });
}

Pointer Ring::buffer(const Value& number) const {
  return buffers_ + number % barriers_.depth_ * (barriers_.tiles_ * tile_elements());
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
  const Bundle bundle = source_(number - first_);
  const int tile_bytes = tile_elements() * size_bytes(shape_.element);
  const auto place_of = [&](const Value& tile) { return buffer(number) + tile * tile_elements(); };
  if (has_bulk_copies(k_)) {
    const Value lane = lane_index(k_);
    const Value tile = barriers_.tiles_ > 1 ? lane : k_.constant(Type::kI32, 0);
    full(number).arrive_with_bulk_copy(lane < bundle.tiles, place_of(tile), bundle.start(tile), tile_bytes);
    if (barriers_.tiles_ > 1) full(number).arrive((lane >= bundle.tiles) & (lane < barriers_.tiles_));
    return;
  }
  const int threads = 32 * refilling_warps(k_);
  const Value mine = k_.thread() % threads * 4;
  k_.loop(0, k_.constant(Type::kI32, bundle.tiles), 1, [&](const Value& tile) {
    const Pointer to = place_of(tile).as(Type::kI32) + mine;
    const Pointer from = bundle.start(tile).as(Type::kI32) + mine;
    for (int word = 0; word < tile_bytes / 4; word += threads * 4)
      copy_async(to + word, from + word, {.enabled = mine < tile_bytes / 4 - word});
  });
  full(number).arrive_after_copies();
}

// On Hopper an arrival does not wait for the warp's loads, and a bulk copy can then overtake them. Loads
// return in order, so the arrival is made to depend on a last one. Only the warp's barrier keeps that one
// last: without it, ptxas moves it up among the others. wgmma has been waited for.
//
// Every thread arrives, since racecheck does not let one lane speak for its warp.
void Ring::take(const std::function<void(const StoredTile&)>& use) const {
  const Value number = *barriers_.taken_;
  full(number).wait(parity(number));
  use(StoredTile(buffer(number), shape_.rows, shape_.columns, shape_.format));
  const bool may_overtake = has_bulk_copies(k_) && !is_split(shape_.format);
  if (may_overtake) sync_warp(k_);
  empty(number).arrive(may_overtake ? barriers_.zero_.load() == 0 : Value(true));
  barriers_.taken_.set(number + 1);
}

}  // namespace qrjit::codegen
