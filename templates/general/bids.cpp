#include "templates/general/bids.h"

#include "codegen/primitives/redux.h"

namespace qrjit::templates::general {

Values key_words(const Value& key) {
  const Values words = to_words({key});
  return words.size() == 1 ? words : Values{words[1], words[0] >> 1};
}

Values greatest_in_warp(const Values& words) {
  Values best;
  Value is_level;
  for (const Value& word : words) {
    best.push_back(warp_max(best.empty() ? word : where(is_level, word, kNoBid)));
    is_level = best.size() == 1 ? word == best.back() : is_level & (word == best.back());
  }
  return best;
}

Bid Bid::best_in_block() const {
  Kernel& k = words[0].kernel();
  Bid best{greatest_in_warp(words)};
  if (k.warps() == 1) return best;
  const int stride = round_up(static_cast<int>(words.size()), 2);
  best.words.resize(stride, words[0]);
  const Pointer bids = allocate_shared(k, Type::kI32, stride * k.warps());
  store_if(lane_index(k) == 0, bids + k.thread() / 32 * stride, best.words);
  sync_block(k);
  best.words = (bids + k.thread() % k.warps() * stride).load(stride);
  best.words.resize(words.size());
  return {greatest_in_warp(best.words)};
}

Bidder::Bidder(const Value& exists, const Value& column, const Value& origin, const Batch& leading,
               const Value& matrix)
    : column_(column), is_leading_(column.kernel(), false), place_(where(exists, origin, -1)) {
  column.kernel().if_then(exists & !leading.is_null(),
                          [&] { is_leading_.set((leading.of(matrix).start + origin).load() != 0); });
}

Bid Bidder::bid(const Norm& norm, const Value& inverse_scale) const {
  Values words = key_words(norm.key(inverse_scale));
  for (Value& word : words) word = where(*is_leading_, INT32_MAX, word);
  words.push_back(INT32_MAX - (*place_ * Bid::kMaxColumns + column_));
  for (Value& word : words) word = where(is_waiting(), word, kNoBid);
  return {words};
}

void Bidder::give_place(const Value& j, const Bid& winner) const {
  place_.set(where(*place_ == winner.place(), -1, where(*place_ == j, winner.place(), *place_)));
}

}  // namespace qrjit::templates::general
