// What the steps have made of column k of B is B m, where m has a 1 in row k. A few lanes hold each column in
// FP64: m in the rows that are finished, and what is left of the top in the others. With G = B'B, step j is
//
//   n = G m_j      then each column's product with the tail is   n'm_k + (the top's own)
//
// Updating n with m would save a barrier. But the two would drift apart wherever m cancels.

#include "templates/blocked/top_loop.h"

namespace qrjit::templates {
namespace {

// The whole loop fails if less is left of a column, or less than this part of what those rows had at first.
// It then depends on earlier ones, and reflecting its rounding errors would spoil light rows more often than
// a pass.
constexpr double kLeastSquares = 0x1p-800;
constexpr double kLeastPart = 0x1p-24;
// A column of B counts as so large at least, since its products may have underflowed.
constexpr double kLeastSquareBelow = 0x1p-960;

// The most by which the squares of the terms of B m may exceed its own. Their rounding errors may be nothing
// beside a heavy top, and yet spoil B's light rows.
double most_cancellation(Type element) { return element == Type::kF32 ? 0x1p24 : 256; }

// Shared memory sets the pace, so each entry that a thread reads of a vector serves two columns.
Layout layout_of(int width, int threads) {
  const int columns = width > 16 ? 2 : 1;
  const int lanes = threads * columns / width;
  return {{{width / lanes, kRows, lanes}, {columns, kColumns, 1}},
          {{lanes, kRows, 1}, {width / columns, kColumns, columns}}};
}

class Steps {
 public:
  explicit Steps(const TopLoop& loop)
      : k_(loop.top.kernel()),
        loop_(loop),
        width_(loop.pass.width()),
        layout_(layout_of(width_, k_.threads())),
        lanes_(layout_.thread_digits()[0].size),
        lane_(layout_.origin(k_)[kRows]),
        row_(row_index(k_, layout_)),
        column_(column_index(k_, layout_)),
        gram_(load(loop.below_gram.t(), layout_)),
        is_filled_(map(loop.is_zero_below, column_) == false),
        squares_below_(map([this](const Value& i) { return square_below(i); }, row_)),
        held_(load(loop.top, layout_).to(Type::kF64)),
        factors_(Tile::filled(k_, layout_.shortened(kRows, lanes_), Type::kF64, 1)),
        // Nothing else is there until the end.
        m_(loop.pass.packed().address({0, 0})),
        pivot_(m_ + width_),
        pivot_row_(pivot_ + width_),
        weights_(pivot_row_ + 2 * width_),
        tails_(weights_ + width_) {}

  Value run() const {
    store_if(k_.thread() < width_, m_ + k_.thread(), {k_.constant(Type::kF64, 0)});
    const Tile tails = dots(where(row_ >= column_, *held_, 0), *held_);
    for_each([&](const Value& c,
                 const Value& tail) { store_if(lane_ == 0, tails_ + c, {tail + square_below(c)}); },
             band(column_), tails);
    sync_block(k_);
    const Variable end(loop_.end);
    const Variable j(loop_.begin);
    k_.while_do([&] { return uniform(*j < *end); },
                [&] {
                  offer(*j);
                  sync_block(k_);
                  end.set(step(*j));
                  j.set(*j + 1);
                });
    const Value accepted = uniform(*end);
    const Tile is_r = (row_ >= accepted) & (row_ <= column_);
    k_.if_then(accepted < loop_.end, [&] {
      held_.set(where(is_r & (row_ == accepted), gather(pivot_row(accepted), column_), *held_));
    });
    sync_block(k_);
    for_each(
        [&](const Value& in_r, const Value& i, const Value& c, const Value& x) {
          store_if(in_r, loop_.pass.triangle().address({i, c}), {x});
        },
        is_r, row_, column_, *held_);
    store(loop_.pass.packed(),
          where(row_ == column_, 1, where(is_r, 0, *held_)) * broadcast(*factors_, kRows, layout_));
    sync_block(k_);
    return accepted;
  }

 private:
  Value square_below(const Value& c) const {
    return where(loop_.is_zero_below(c), 0, max(loop_.below_gram.address({c, c}).load(), kLeastSquareBelow));
  }
  Pointer pivot_row(const Value& j) const { return pivot_row_ + (j & 1) * width_; }
  // One for each of the thread's columns.
  Tile band(const Tile& tile) const { return tile.slice(kRows, 0, lanes_); }

  Tile dots(const Tile& a, const Tile& b) const {
    Tile sums = band(a) * band(b);
    for (int first = lanes_; first < width_; first += lanes_)
      sums = map(codegen::fma, a.slice(kRows, first, lanes_), b.slice(kRows, first, lanes_), sums);
    return reduce(sums, kRows, std::plus<>());
  }

  // Row j leaves the registers, and joins m.
  void offer(const Value& j) const {
    std::vector<TileVariable> bands;
    for (int first = 0; first < width_; first += lanes_) bands.push_back(held_.slice(kRows, first, lanes_));
    with_tile(bands, j / lanes_, [&](const TileVariable& rows) {
      const Tile leaves = (band(column_) >= j) & (lane_ == j % lanes_);
      for_each(
          [&](const Value& is_it, const Value& c, const Value& x) { store_if(is_it, pivot_row(j) + c, {x}); },
          leaves, band(column_), *rows);
      rows.set(where(leaves, (band(column_) == j).to(Type::kF64), *rows));
    });
    for (int c = 0; c < layout_.registers() * lanes_ / width_; ++c) {
      k_.if_then(column_.at(0, c) == j, [&] {
        for (int first = 0; first < width_; first += lanes_) {
          (pivot_ + lane_ + first).store((*held_).at(first, c));
          store_if(lane_ + first <= j, m_ + lane_ + first, {(*held_).at(first, c)});
        }
      });
    }
  }

  // Returns the loop's end from now on. If column j fails, nothing changes.
  Value step(const Value& j) const {
    const Tile m = gather(m_, row_);
    const Tile x = gather(pivot_, row_);
    const Tile own = gather(pivot_, band(column_));
    const Tile is_later = band(column_) > j;
    const Tile n = dots(gram_, m);
    const Value magnified = dots(m * squares_below_, m).at(0, 0);
    for_each([&](const Value& c, const Value& weight) { store_if(lane_ == 0, weights_ + c, {weight}); },
             band(column_), where(is_later, own, n));
    const Value has_tail =
        any_in_block(reduce(((own != 0) & (is_later | band(is_filled_))).entries(), std::bit_or<>()));

    const Tile weights = gather(weights_, row_);
    const Value alpha = (pivot_row(j) + j).load();
    const Value squares = fma(alpha, alpha, dots(weights, x).at(0, 0));
    const Value inverse_norm = inverse_root(squares);
    const Value beta = -copysign(squares * inverse_norm, alpha);
    const Value inverse_pivot = where(has_tail, reciprocal(alpha - beta), 1);
    const Type element = loop_.pass.element();
    const Value is_independent = squares >= max((tails_ + j).load() * kLeastPart, kLeastSquares);
    const Value stands =
        (!has_tail) | (is_independent & (magnified * inverse_pivot * inverse_pivot <= growth_limit(element)) &
                       (magnified <= dots(weights, m).at(0, 0) * most_cancellation(element)));

    const Value tau = where(has_tail, fma(abs(alpha), inverse_norm, 1), 0);
    const Tile in_row = gather(pivot_row(j), map(max, band(column_), j));
    const Tile products = dots(weights, *held_) + n;
    const Tile w =
        where(is_later & has_tail & stands, map(codegen::fma, products, inverse_pivot, in_row) * tau, 0);
    const Tile v = x * where(stands, inverse_pivot, 0);
    held_.set(map(codegen::fma, v, broadcast(-w, kRows, layout_), *held_));
    factors_.set(where((band(column_) == j) & stands, inverse_pivot, *factors_));
    for_each(
        [&](const Value& c, const Value& r) {
          store_if((lane_ == 0) & (c >= j), loop_.pass.triangle().address({j, c}), {r});
        },
        band(column_), where((band(column_) == j) & has_tail, beta, in_row - w));
    store_if(k_.thread() == 0, loop_.pass.taus() + j, {tau});
    return where(stands, loop_.end, where(is_independent, j, loop_.begin));
  }

  Kernel& k_;
  const TopLoop& loop_;
  int width_;
  Layout layout_;
  int lanes_;  // That share a column.
  Value lane_;
  Tile row_;
  Tile column_;
  Tile gram_;
  Tile is_filled_;
  Tile squares_below_;  // Of the column with the row's number.
  TileVariable held_;
  TileVariable factors_;  // That turn a finished column into the reflector's.
  // The step's m, its whole column, its row in one of two buffers, and what the columns are multiplied by.
  Pointer m_;
  Pointer pivot_;
  Pointer pivot_row_;
  Pointer weights_;
  Pointer tails_;  // Each column's first squares, from its diagonal down.
};

}  // namespace

Value TopLoop::run() const {
  sync_block(top.kernel());
  return Steps(*this).run();
}

}  // namespace qrjit::templates
