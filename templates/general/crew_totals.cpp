#include "templates/general/crew_totals.h"

#include <bit>

namespace qrjit::templates::general {

CrewTotals::CrewTotals(Kernel& k, int lanes, Type type)
    : k_(k),
      lanes_(lanes),
      width_(std::min(lanes, 32)),
      warps_(k, lanes / width_),
      parts_(lanes > 32 ? warps_.allocate(type, 2 * warps_.warps() * kMaxValues) : Pointer()),
      turn_(k, 0) {}

int CrewTotals::sharing(int count) const {
  return width_ / static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)));
}

Value CrewTotals::scattered(Values values, const Combine& combine) const {
  const int count = static_cast<int>(values.size());
  for (int mask = width_ / 2; mask > 0; mask /= 2) {
    const int half = mask / sharing(count);
    const Value is_high = (k_.thread() & mask) != 0;
    for (int i = 0; i < std::max(half, 1); ++i) {
      const Value low = values[i];
      const bool has_partner = half > 0 && i + half < std::ssize(values);
      values[i] = has_partner ? combine(where(is_high, values[i + half], low),
                                        shuffle_xor(where(is_high, low, values[i + half]), mask))
                              : combine(low, shuffle_xor(low, mask));
    }
    values.resize(std::max(half, 1));
  }
  if (lanes_ <= 32) return values[0];

  const Pointer parts = parts_ + (*turn_ * (warps_.warps() * kMaxValues) + own(count));
  turn_.set(*turn_ ^ 1);
  store_if(k_.thread() % sharing(count) == 0, parts + k_.thread() % lanes_ / 32 * kMaxValues, values);
  warps_.sync();
  Values all;
  for (int warp = 0; warp < warps_.warps(); ++warp) all.push_back((parts + warp * kMaxValues).load());
  return reduce(all, combine);
}

Values CrewTotals::gathered(const Value& x, int count) const {
  if (count == 1) return {x};
  Values all;
  for (int i = 0; i < count; ++i) all.push_back(shuffle(x, i * sharing(count), width_));
  return all;
}

Values CrewTotals::sums(Values values) const {
  const int count = static_cast<int>(values.size());
  if (lanes_ > 32 || (lanes_ > 8 && count > 2)) return gathered(scattered(values, std::plus<>()), count);
  for (int mask = 1; mask < lanes_; mask *= 2) {
    for (Value& x : values) x = x + shuffle_xor(x, mask);
  }
  return values;
}

}  // namespace qrjit::templates::general
