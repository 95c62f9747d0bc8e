#pragma once

#include "codegen/groups/group.h"
#include "codegen/primitives/mbarrier.h"

namespace qrjit::codegen {

// A queue of tiles that Hopper's copy engine brings from global memory to one group. Unlike with a Ring, the
// group can hold several tiles and use them again, and need not know at the start which tiles will come.
class Feed {
 public:
  // Allocates the barriers, which last for the whole kernel. A block barrier must follow.
  Feed(const Group& group, int depth);

  // The same queue with buffers, `depth` tiles like `first` from there on. Before the first fetch, a
  // fence_async_proxy() and a barrier must follow any other use of that memory.
  Feed with_buffers(const StoredTile& first) const;

  // The group's first warp runs `body`, and only it may call the next two.
  void in_first_warp(const Kernel::Body& body) const;
  Value has_room() const { return *fetched_ - *passed_ < depth_; }
  // The tile is copied as it lies.
  void fetch(const Pointer& from) const;

  // The tile that comes so many after the oldest one. wait() must have returned it before held() does.
  StoredTile wait(const Value& place) const;
  StoredTile held(const Value& place) const;
  // Gives up the oldest tile. A barrier of the group must come before the next fetch.
  void pass() const { passed_.set(*passed_ + 1); }

 private:
  Group group_;
  int depth_;
  Pointer barriers_;
  Value is_first_warp_;
  // Tiles are numbered from the start of the kernel, since the barriers' phases go on.
  Variable fetched_;
  Variable passed_;
  std::optional<StoredTile> first_;
};

}  // namespace qrjit::codegen
