#include "templates/general/bids.h"

#include "codegen/primitives/redux.h"

namespace qrjit::templates::general {
namespace {

constexpr int kNoBid = -1;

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
  Values words = to_words({norm.key(inverse_scale)});
  if (words.size() == 2) words = {words[1], words[0] >> 1};
  for (Value& word : words) word = where(*is_leading_, INT32_MAX, word);
  words.push_back(INT32_MAX - (*place_ * Bid::kMaxColumns + column_));
  for (Value& word : words) word = where(is_waiting(), word, kNoBid);
  return {words};
}

void Bidder::give_place(const Value& j, const Bid& winner) const {
  place_.set(where(*place_ == winner.place(), -1, where(*place_ == j, winner.place(), *place_)));
}

}  // namespace qrjit::templates::general
