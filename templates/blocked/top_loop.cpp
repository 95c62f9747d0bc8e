// What the steps have made of column k of B is B m, where m has a 1 in row k. A few lanes hold each column in
// FP64: m in the rows that are finished, and what is left of the top in the others. With G = B'B, step j is
//
//   n = G m_j      then each column's product with the tail is   n'm_k + (the top's own)
//
// Updating n with m would save a barrier. But the two would drift apart wherever m cancels.

#include "templates/blocked/top_loop.h"

namespace qrjit::templates {
namespace {

// A column with less left waits for the next pass, which brings it into range.
constexpr double kLeastSquares = 0x1p-800;
// A column of B counts as so large at least, since its products may have underflowed.
constexpr double kLeastSquareBelow = 0x1p-960;

Layout layout_of(int width, int threads) {
  const int lanes = threads / width;
  const int run = std::min(2, width / lanes);
  return {{{run, kRows, 1}, {width / lanes / run, kRows, lanes * run}},
          {{lanes, kRows, run}, {width, kColumns, 1}}};
}

Value total(const Tile& terms) { return reduce(terms, kRows, std::plus<>()).at(0, 0); }

class Steps {
 public:
  explicit Steps(const TopLoop& loop)
      : k_(loop.top.kernel()),
        loop_(loop),
        width_(loop.pass.width()),
        layout_(layout_of(width_, k_.threads())),
        row_(row_index(k_, layout_)),
        column_(layout_.origin(k_)[kColumns]),
        is_first_lane_(layout_.origin(k_)[kRows] == 0),
        gram_(load(loop.below_gram.t(), layout_)),
        is_filled_(!loop.is_zero_below(column_)),
        square_below_(
            where(is_filled_, max(loop.below_gram.address({column_, column_}).load(), kLeastSquareBelow), 0)),
        held_(load(loop.top, layout_).to(Type::kF64)),
        factor_(k_, 1.0),
        // Nothing else is there until the end.
        pivot_(loop.pass.packed().address({0, 0})),
        weights_(pivot_ + width_),
        growths_(weights_ + width_),
        own_product_(growths_ + width_) {}

  Value run() const {
    const Variable end(loop_.end);
    const Variable j(loop_.begin);
    k_.while_do([&] { return uniform(*j < *end); },
                [&] {
                  k_.if_then(column_ == *j, [&] { scatter(pivot_, row_, *held_); });
                  sync_block(k_);
                  const Value stands = step(*j);
                  end.set(where(stands, *end, *j));
                  j.set(*j + 1);
                });
    sync_block(k_);
    const Value accepted = uniform(*end);
    const Tile is_r = (row_ >= accepted) & (row_ <= column_);
    for_each(
        [&](const Value& in_r, const Value& i, const Value& x) {
          store_if(in_r, loop_.pass.triangle().address({i, column_}), {x});
        },
        is_r, row_, *held_);
    store(loop_.pass.packed(), where(row_ == column_, 1, where(is_r, 0, *held_)) * *factor_);
    sync_block(k_);
    return accepted;
  }

 private:
  Tile vector(const Pointer& entries) const { return load_vector(entries, layout_, kRows); }

  // Returns whether column j passes Elimination's test. If not, nothing changes.
  Value step(const Value& j) const {
    const Tile x = vector(pivot_);
    const Value alpha = (pivot_ + j).load();
    const Value own = where(column_ == j, 1, (pivot_ + column_).load());
    const Value is_in_top = column_ > j;
    const Value n = total(gram_ * where(row_ < j, x, (row_ == j).to(Type::kF64)));
    k_.if_then(is_first_lane_, [&] {
      (weights_ + column_).store(where(is_in_top, own, where(column_ == j, 0, n)));
      (growths_ + column_).store(where(is_in_top, 0, own * square_below_ * own));
      store_if(column_ == j, own_product_, {n});
    });
    const Value has_tail = any_in_block((own != 0) & (is_in_top | is_filled_));

    const Tile weights = vector(weights_);
    const Value squares = fma(alpha, alpha, total(weights * x) + own_product_.load());
    const Value product = total(weights * *held_) + n;
    const Value in_row = total(where(row_ == j, *held_, 0));
    const Value inverse_norm = inverse_root(squares);
    const Value beta = -copysign(squares * inverse_norm, alpha);
    const Value inverse_pivot = where(has_tail, reciprocal(alpha - beta), 1);
    const Value growth = total(vector(growths_)) * inverse_pivot * inverse_pivot;
    const Value stands =
        uniform((!has_tail) | ((squares >= kLeastSquares) & (growth <= growth_limit(loop_.pass.element()))));
    k_.if_then(stands & (column_ >= j), [&] {
      const Value tau = where(has_tail, fma(abs(alpha), inverse_norm, 1), 0);
      const Value w = where(has_tail & is_in_top, tau * fma(product, inverse_pivot, in_row), 0);
      const Value f = -w * inverse_pivot;
      store_if(is_first_lane_, loop_.pass.triangle().address({j, column_}),
               {where(has_tail & !is_in_top, beta, in_row - w)});
      store_if(is_first_lane_ & !is_in_top, loop_.pass.taus() + j, {tau});
      held_.set(where(row_ == j, f, map(codegen::fma, x, f, *held_)));
      factor_.set(where(is_in_top, 1, inverse_pivot));
    });
    return stands;
  }

  Kernel& k_;
  const TopLoop& loop_;
  int width_;
  Layout layout_;
  Tile row_;
  Value column_;
  Value is_first_lane_;
  Tile gram_;
  Value is_filled_;
  Value square_below_;
  TileVariable held_;
  Variable factor_;  // That turns a finished column into the reflector's.
  // The step's column, what the others are multiplied by, the terms of its test, and entry j of n.
  Pointer pivot_;
  Pointer weights_;
  Pointer growths_;
  Pointer own_product_;
};

}  // namespace

Value TopLoop::run() const {
  sync_block(top.kernel());
  return Steps(*this).run();
}

}  // namespace qrjit::templates
