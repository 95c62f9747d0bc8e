#include "templates/strip/tile_product.h"

namespace qrjit::templates {
namespace {

Operand<FragmentA> as_a(const TileBlocks& tile, int step) {
  const auto arrange = [&](const Values& blocks) -> FragmentA {
    return {blocks[4 * step], blocks[4 * step + 2], blocks[4 * step + 1], blocks[4 * step + 3]};
  };
  return {arrange(tile.first), arrange(tile.second)};
}

Operand<FragmentB> as_b(const TileBlocks& tile, int group) {
  return {{tile.first[2 * group], tile.first[2 * group + 1]},
          {tile.second[2 * group], tile.second[2 * group + 1]}};
}

}  // namespace

TileBlocks encode_tile(const Precision& precision, const TileValues& tile, double scale) {
  TileBlocks blocks;
  for (const Values& run : tile) {
    for (int row = 0; row < 4; row += 2) {
      const Operand<Value> pair = precision.encode(run[row], run[row + 1], scale);
      blocks.first.push_back(pair.first);
      blocks.second.push_back(pair.second);
    }
  }
  return blocks;
}

TransposedProduct::TransposedProduct(const Team& team, const StripGeometry& geometry)
    : team_(team), geometry_(geometry) {
  for (int i = 0; i < geometry.t_words() / 32; ++i)
    sums_.emplace_back(team.k.constant(geometry.precision.element(), 0));
  if (team.size > 1) reduction_.emplace(team, geometry.product_reduction);
}

void TransposedProduct::clear() const {
  for (const Variable& sum : sums_) sum.set(0);
}

// Split products take each tile from zero, and add the results in FP32. One chain over all of a warp's tiles
// would lose up to 7 eps of a light row for each.
void TransposedProduct::add(const TileBlocks& x, const TileBlocks& y) const {
  const Precision& precision = geometry_.precision;
  const int groups = geometry_.groups();
  for (int piece = 0; piece < geometry_.width_tiles() * groups; ++piece) {
    const auto sums = sums_.begin() + 4 * piece;
    const Operand<FragmentA> a = as_a(x, piece / groups);
    const Operand<FragmentB> b = as_b(y, piece % groups);
    Accumulator result = {*sums[0], *sums[1], *sums[2], *sums[3]};
    if (precision.has_cross_terms()) {
      std::ranges::transform(result, precision.product({a}, {b}), result.begin(), std::plus<>());
    } else {
      result = precision.add_main(a, b, result);
    }
    for (int i = 0; i < 4; ++i) sums[i].set(result[i]);
  }
}

void TransposedProduct::finish(const std::function<void(const Entry&)>& consume) const {
  Kernel& k = team_.k;
  const int positions = geometry_.t_words() / 4;
  const Pointer partials = geometry_.product_partials.in(k);
  for (int piece = 0; piece < positions / 32; ++piece) {
    Values sums;
    for (int i = 4 * piece; i < 4 * piece + 4; ++i) sums.push_back(*sums_[i]);
    (partials + (team_.warp * positions + team_.lane) * 4 + piece * 128).store(sums);
  }
  sync_block(k);

  const auto for_my_positions = [&](const std::function<void(const Value&)>& body) {
    for (int first = 0; first < positions; first += k.threads()) {
      const Value all_take_part = first + k.threads() <= positions;
      k.if_then(where(all_take_part, true, team_.warp < (positions - first) / 32),
                [&] { body(k.thread() + first); });
    }
  };
  std::function<Values(const Value&)> total = [&](const Value& position) {
    return combine_vectors(partials + position * 4, geometry_.warps, geometry_.t_words(), 4, std::plus<>());
  };
  if (reduction_) {
    const TeamReduction::Round round = {positions, geometry_.precision.element()};
    for_my_positions([&](const Value& position) { reduction_->offer(round, position, total(position)); });
    total = reduction_->collect(round, std::plus<>());
  }
  for_my_positions([&](const Value& position) {
    const Value piece = position / 32;
    consume({piece / geometry_.groups(), piece % geometry_.groups(), team_.lane, total(position)});
  });
  sync_block(k);
}

}  // namespace qrjit::templates
