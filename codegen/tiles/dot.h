#pragma once

#include "codegen/tiles/stored_tile.h"

// Products on the tensor cores, to the full precision of FP32 or FP64.
//
// The left factor and the result have Layout::fragments(), and the right factor is in shared memory.
//
//   Left   Right              Instructions
//   FP32   Format::kHalves    Three FP16 products: wgmma for a warpgroup on Hopper, otherwise mma.sync
//   FP32   Format::kThirds    Six BF16 products on wgmma, with FP32's range
//   FP32   FP32               Three TF32 products on mma.sync, with FP32's range
//   FP64   FP32 or FP64       FP64 mma.sync
//
// Tensor cores truncate as they add. So each product starts from zero, takes its small terms first, and meets
// anything else in ordinary arithmetic. Keep the inner dimension to about 64.
namespace qrjit::codegen {

// `a` in the form that dot() needs against a right factor of this format, which saves splitting it again for
// each product. Against halves its entries must be below 2^16, and have an absolute error of 2^-25.
Tile left_factor(const Tile& a, Format right);

// Those of the right factor that count, in an FP64 product. The others are taken as zero.
// kUpperBlocks counts the whole of each 8 by 8 block on the diagonal.
enum class Entries { kAll, kUpperTriangle, kUpperBlocks };

Tile dot(const Tile& a, const StoredTile& b, Entries entries = Entries::kAll);
// c + factor * (a b), where the factor is a power of two. `meanwhile`, which must hold no product, runs
// beside wgmma, and after other instructions.
Tile dot_add(const Tile& c, double factor, const Tile& a, const StoredTile& b,
             const std::function<void()>& meanwhile = nullptr);
// c + a b with the fewest registers. It may round c as often as once for each term.
Tile dot_onto(const Tile& c, const Tile& a, const StoredTile& b);
// The same three within one warp, for a right factor in registers. It has Layout::right_fragments(), or its
// transpose has Layout::fragments(). For halves, see factor.h.
Tile dot(const Tile& a, const Tile& b);
Tile dot_add(const Tile& c, double factor, const Tile& a, const Tile& b);
Tile dot_onto(const Tile& c, const Tile& a, const Tile& b);
// dot_onto() in FP64 for a band of 16 rows a warp, 8 columns and an inner dimension of 4.
Tile dot_shallow(const Tile& c, const Tile& a, const Tile& b);
inline Layout shallow_right_factor() { return {{}, {{4, kRows, 1}, {8, kColumns, 1}}}; }

// In words, from 16x8 entries of a right factor in halves to the line that the lane gives load_blocks().
Value right_halves_offset(const StoredTile& b);

}  // namespace qrjit::codegen
