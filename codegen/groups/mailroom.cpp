#include "codegen/groups/mailroom.h"

#include "codegen/groups/grid_team.h"
#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

// A warp combines so many positions, each in eight lanes.
constexpr int kTogether = 4;
constexpr int kSharers = 32 / kTogether;

}  // namespace

Mailroom::Mailroom(int blocks, const Pointer& counter, const Pointer& boxes)
    : k_(counter.kernel()), blocks_(blocks), counter_(counter), boxes_(boxes), arrivals_(k_, 0) {}

void Mailroom::sync() const {
  sync_block(k_);
  k_.if_then(k_.thread() == 0, [&] { add_release(counter_, 1); });
  arrivals_.set(*arrivals_ + blocks_);
  wait_for_count(counter_, *arrivals_);
}

// Each few positions have their totals and then every block's parts, whatever the size of the reduction.
void Mailroom::reduce(Type element, int positions, const std::vector<Values>& parts, const Combine& combine,
                      const std::function<void(const Value&, const Values&)>& take) const {
  const int run = 16 / size_bytes(element);
  const auto place = [&](const Value& box, const Value& position) {
    return boxes_.as(element) +
           ((position / kTogether * (blocks_ + 1) + box) * kTogether + position % kTogether) * run;
  };
  const Value rank = k_.block() % blocks_;
  for (int first = 0; first < positions; first += k_.threads())
    store_if(k_.thread() < positions - first, place(rank + 1, k_.thread() + first),
             parts[first / k_.threads()]);
  sync();

  const Value lane = lane_index(k_);
  k_.loop((warp_index(k_) * blocks_ + rank) * kTogether, positions, k_.warps() * blocks_ * kTogether,
          [&](const Value& first) {
            const Value position = first + lane % kTogether;
            const Pointer mine = place(lane / kTogether + 1, position);
            std::vector<Values> terms(run);
            for (int box = 0; box < blocks_; box += kSharers) {
              const Values entries = (mine + box * kTogether * run).load(run);
              for (int i = 0; i < run; ++i) terms[i].push_back(entries[i]);
            }
            Values total;
            for (const Values& entry : terms) {
              total.push_back(codegen::reduce(entry, combine));
              for (int mask = kTogether; mask < 32; mask *= 2)
                total.back() = combine(total.back(), shuffle_xor(total.back(), mask));
            }
            store_if(lane < kTogether, place(0, position), total);
          });
  sync();

  std::vector<Values> totals;
  for (int first = 0; first < positions; first += k_.threads())
    totals.push_back(load_if(k_.thread() < positions - first, place(0, k_.thread() + first), run));
  for (int first = 0; first < positions; first += k_.threads())
    k_.if_then(k_.thread() < positions - first,
               [&] { take(k_.thread() + first, totals[first / k_.threads()]); });
  sync_block(k_);
}

}  // namespace qrjit::codegen
