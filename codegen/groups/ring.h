#pragma once

#include "codegen/core/kernel.h"
#include "codegen/primitives/mbarrier.h"
#include "codegen/tiles/stored_tile.h"

namespace qrjit::codegen {

// Buffers that bring a sequence of bundles, each of one tile or a few, from global memory to all warps of a
// block. Warps take the bundles at their own pace, so one warpgroup's products run beside the other's
// arithmetic. The last warps refill a buffer once all have left it: by bulk copies on Hopper, otherwise by
// cp.async.
class Ring {
 public:
  // The barriers, which last for the whole kernel. A block barrier must follow their making.
  class Barriers {
   public:
    // `depth` is the number of buffers, at least 2, and each has room for `tiles`.
    Barriers(Kernel& k, int depth, int tiles);

   private:
    friend class Ring;
    int depth_;
    int tiles_;
    Pointer words_;
    Pointer zero_;
    Variable taken_;
  };

  struct Bundle {
    Value tiles;
    std::function<Pointer(const Value& tile)> start;  // A tile is copied as it lies.
  };
  using Source = std::function<Bundle(const Value& i)>;

  struct Shape {
    Type element;
    int rows;
    int columns;
    Format format;
  };

  // Starts to fetch `count` bundles, all of which every warp must take. It has a block barrier. With `spare`
  // buffers, a refill does not wait for warps that are so many bundles behind.
  Ring(const Barriers& barriers, const Shape& shape, const Value& count, Source source, int spare = 0);

  // Runs `use` on the next bundle's first tile, from which next() gives the others.
  void take(const std::function<void(const StoredTile&)>& use) const;
  // Fetches as many bundles as were taken since the last call, which must be no more than are under way. Up
  // to four take a warp about 400 cycles each, side by side, so a warpgroup on wgmma should call it once for
  // a few.
  void refill() const;

 private:
  int tile_elements() const { return stored_elements(shape_.format, shape_.rows * shape_.columns); }
  Pointer buffer(const Value& number) const;
  Mbarrier full(const Value& number) const;
  Mbarrier empty(const Value& number) const;
  Value parity(const Value& number) const { return number / barriers_.depth_ % 2; }
  void set_due(const Value& number) const;
  void fetch(const Value& number) const;

  Kernel& k_;
  const Barriers& barriers_;
  Shape shape_;
  Source source_;
  Pointer buffers_;
  int ahead_;    // So many bundles are asked for beyond those that have been taken.
  Value first_;  // Bundles are numbered from the start of the kernel, since the barriers' phases go on.
  Value end_;
  Variable due_;  // The next that this warp is to fetch, if there is one.
};

}  // namespace qrjit::codegen
