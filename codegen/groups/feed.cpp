#include "codegen/groups/feed.h"

#include "codegen/primitives/warp.h"

namespace qrjit::codegen {

Feed::Feed(const Group& group, int depth)
    : group_(group),
      depth_(depth),
      barriers_(allocate_shared(group.kernel(), Type::kI64, depth * group.count())),
      is_first_warp_(warp_index(group.kernel()) % group.warps() == 0),
      fetched_(group.kernel(), 0),
      passed_(group.kernel(), 0) {
  Mbarrier(barriers_).initialise(depth * group.count(), 1);
  barriers_ = barriers_ + group.index() * depth;
}

Feed Feed::with_buffers(const StoredTile& first) const {
  Feed result = *this;
  result.first_ = first;
  return result;
}

void Feed::in_first_warp(const Kernel::Body& body) const { group_.kernel().if_then(is_first_warp_, body); }

void Feed::fetch(const Pointer& from) const {
  const StoredTile to = first_.value().next(*fetched_ % depth_);
  Mbarrier(barriers_ + *fetched_ % depth_)
      .arrive_with_bulk_copy(
          is_elected_lane(to.kernel()), to.address({0, 0}), from,
          stored_elements(to.format(), to.size(kRows) * to.size(kColumns)) * size_bytes(to.element()));
  fetched_.set(*fetched_ + 1);
}

StoredTile Feed::wait(const Value& place) const {
  const Value number = *passed_ + place;
  Mbarrier(barriers_ + number % depth_).wait(number / depth_ % 2);
  return held(place);
}

StoredTile Feed::held(const Value& place) const { return first_.value().next((*passed_ + place) % depth_); }

}  // namespace qrjit::codegen
