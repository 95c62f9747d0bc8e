#include "codegen/groups/crew.h"

#include <bit>

#include "codegen/core/error.h"
#include "codegen/primitives/warp.h"
#include "codegen/tiles/strided.h"

namespace qrjit::codegen {

Crew::Crew(Kernel& k, int lanes, int most_bytes)
    : k_(k),
      lanes_(lanes),
      width_(std::min(lanes, 32)),
      most_bytes_(most_bytes),
      warps_(k, lanes / width_),
      parts_(lanes > 32 ? warps_.allocate(Type::kI32, smem_bytes(lanes, most_bytes) / 4) : Pointer()),
      turn_(k, 0) {}

int Crew::sharing(int count) const {
  return width_ / static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)));
}

void Crew::for_rows(const Value& first, const Value& end,
                    const std::function<void(const Tile&)>& body) const {
  for_tiles(k_, first + ((lane() - first) & (lanes_ - 1)), end, lanes_, body);
}

Values Crew::reduce(Values values, const Combine& combine) const {
  const int count = static_cast<int>(values.size());
  if (lanes_ > 32 || (lanes_ > 8 && count > 2)) return gathered(scattered(values, combine), count);
  for (int mask = 1; mask < lanes_; mask *= 2) {
    for (Value& x : values) x = combine(x, shuffle_xor(x, mask));
  }
  return values;
}

Value Crew::scattered(Values values, const Combine& combine) const {
  const int count = static_cast<int>(values.size());
  const Type type = values[0].type();
  const int room = most_bytes_ / size_bytes(type);
  if (sharing(count) == 0 || (lanes_ > 32 && width_ / sharing(count) > room))
    throw InternalError("a crew has no room for so many values");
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

  const Pointer parts = parts_.as(type) + (*turn_ * (warps_.warps() * room) + own(count));
  turn_.set(*turn_ ^ 1);
  store_if(k_.thread() % sharing(count) == 0, parts + lane() / 32 * room, values);
  warps_.sync();
  Values all;
  for (int warp = 0; warp < warps_.warps(); ++warp) all.push_back((parts + warp * room).load());
  return codegen::reduce(all, combine);
}

Values Crew::gathered(const Value& x, int count) const {
  if (count == 1) return {x};
  Values all;
  for (int i = 0; i < count; ++i) all.push_back(shuffle(x, i * sharing(count), width_));
  return all;
}

}  // namespace qrjit::codegen
