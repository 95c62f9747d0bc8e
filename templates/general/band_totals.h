#pragma once

#include "templates/general/operands.h"

namespace qrjit::templates::general {

// Totals of a few values for each of n columns, over all threads of a team of blocks, in a fixed order.
// Thread t brings values of column t % n, and thread c of every block gets those of column c. The blocks
// share out the columns, so a round is two hops through global memory, in tagged words that need no fence.
class BandTotals {
 public:
  static constexpr int kMaxValues = 3;

  struct Team {
    Value size;
    Value rank;
    Pointer words;  // Start as zero.
  };
  static int64_t team_words(const Element& element, int64_t n, int64_t size);
  static int smem_bytes(const Element& element, int threads, int most_blocks);

  // n is at most the block's threads. A team's blocks must all be resident.
  BandTotals(Kernel& k, const Element& element, const Value& n, const Team& team, int most_blocks);

  // Only the first `groups` times n threads count.
  Values combine(const Values& values, const Value& groups, const Combine& combine) const;
  // The same for sums, which are followed by a number that one block, the `teller`, reads for all.
  Values sum_and_tell(const Values& values, const Value& groups, const Value& teller,
                      const std::function<Number()>& read) const;

 private:
  Values round(const Values& values, const Value& groups, const Combine& combine, const Value& teller,
               const std::function<Number()>& read) const;
  void exchange(const Variables& totals, int count, const Combine& combine, const Value& teller) const;
  // The `index`-th of the lines' columns.
  StoredTile at(const Value& index, int count) const {
    return lines_.slice(kRows, 0, count).slice(kColumns, index, 1);
  }
  Values fold(int count, const Value& width, const Value& lines, const Combine& combine) const;

  Kernel& k_;
  Element element_;
  Value n_;
  Team team_;
  StoredTile lines_;  // One for each value.
  Variable round_;
};

}  // namespace qrjit::templates::general
