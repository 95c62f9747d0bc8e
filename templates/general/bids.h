#pragma once

#include "templates/general/reflection.h"

namespace qrjit::templates::general {

// Columns compete with lists of 32-bit integers, which compare in order. A column's are not negative.
inline constexpr int kNoBid = -1;
// Those of a Norm::key(), or of the largest integer, which is a leading column's key.
Values key_words(const Value& key);
Values greatest_in_warp(const Values& words);

// A column's bid for the next place of a pivoted factorisation. The best is a leading column, else that of
// the largest norm, and of equals the first.
struct Bid {
  // Places must be below 2^31 divided by this.
  static constexpr int kMaxColumns = 1024;
  static int word_count(const Element& element) { return 1 + size_bytes(element.part) / 4; }

  // Another barrier must come before the same call is reached again.
  Bid best_in_block() const;

  Value is_leading() const { return words[0] == INT32_MAX; }
  Value place() const { return (INT32_MAX - words.back()) / kMaxColumns; }
  Value column() const { return (INT32_MAX - words.back()) % kMaxColumns; }

  Values words;
};

// What a thread knows of a column that bids. As in LAPACK, the winner changes places with the j-th.
class Bidder {
 public:
  // `column` counts within the block, and `origin` within the matrix. `leading` is null, or the matrix's
  // flags.
  Bidder(const Value& exists, const Value& column, const Value& origin, const Batch& leading,
         const Value& matrix);

  Bid bid(const Norm& norm, const Value& inverse_scale) const;
  void give_place(const Value& j, const Bid& winner) const;
  Value is_waiting() const { return *place_ >= 0; }
  // While it is waiting.
  Value place() const { return *place_; }

 private:
  Value column_;
  Variable is_leading_;
  Variable place_;
};

}  // namespace qrjit::templates::general
