#include "templates/general/bids.h"

#include <cmath>

#include "codegen/primitives/redux.h"

namespace qrjit::templates::general {
namespace {

constexpr int kNoBid = -1;

// The bits of the squared norm, with two more of exponent, since the column's scale is taken out.
Values norm_words(const Norm& norm, const Value& inverse_scale) {
  const Type type = inverse_scale.type();
  const auto bits = [&](const Value& x) { return x.bits_as(integer_like(type)); };
  const int64_t boost = int64_t{std::ilogb(Norm::magnification(type))} << (traits(type).fraction_bits - 1);
  const Value unboosted = norm.squares.kernel().constant(integer_like(type), boost);
  // This makes every NaN the same, and the largest.
  const Value squares = min(norm.squares, INFINITY);
  const Value key = (bits(squares) >> 2) + (bits(inverse_scale) >> 1) + where(norm.is_small, 0, unboosted);
  Values words = to_words({where(squares <= 0, 0, key)});
  return words.size() == 1 ? words : Values{words[1], words[0] >> 1};
}

}  // namespace

Bid Bid::best_in_warp() const {
  Values best;
  Value is_level;
  for (const Value& word : words) {
    best.push_back(warp_max(best.empty() ? word : where(is_level, word, kNoBid)));
    is_level = best.size() == 1 ? word == best.back() : is_level & (word == best.back());
  }
  return {best};
}

Bid Bid::best_in_block() const {
  Kernel& k = words[0].kernel();
  Bid best = best_in_warp();
  if (k.warps() == 1) return best;
  const int stride = round_up(static_cast<int>(words.size()), 2);
  best.words.resize(stride, words[0]);
  const Pointer bids = allocate_shared(k, Type::kI32, stride * k.warps());
  store_if(lane_index(k) == 0, bids + k.thread() / 32 * stride, best.words);
  sync_block(k);
  best.words = (bids + k.thread() % k.warps() * stride).load(stride);
  best.words.resize(words.size());
  return best.best_in_warp();
}

Bidder::Bidder(const Value& exists, const Value& column, const Value& origin, const Batch& leading,
               const Value& matrix)
    : column_(column), is_leading_(column.kernel(), false), place_(where(exists, origin, -1)) {
  column.kernel().if_then(exists & !leading.is_null(),
                          [&] { is_leading_.set((leading.of(matrix).start + origin).load() != 0); });
}

Bid Bidder::bid(const Norm& norm, const Value& inverse_scale) const {
  Values words = norm_words(norm, inverse_scale);
  for (Value& word : words) word = where(*is_leading_, INT32_MAX, word);
  words.push_back(INT32_MAX - (*place_ * Bid::kMaxColumns + column_));
  for (Value& word : words) word = where(is_waiting(), word, kNoBid);
  return {words};
}

void Bidder::give_place(const Value& j, const Bid& winner) const {
  place_.set(where(*place_ == winner.place(), -1, where(*place_ == j, winner.place(), *place_)));
}

}  // namespace qrjit::templates::general
