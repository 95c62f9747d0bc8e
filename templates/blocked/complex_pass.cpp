// The mathematics is that of pieces/elimination.h, a column at a time. Step j takes row j of R from row j of
// the Gram matrix of the rows that are left, and reflects the later columns. Those are described by one
// square:
//
//   |  M  |   the rows that are done: B M is the rest of the columns as they now are
//   | top |   the others
//
// So row j of the top leaves for R, and starts again as the identity's. Column j waits in shared memory as
// step j found it, and is divided by its pivot and tested only at the end. If one fails, the steps are made
// again up to it. What is never read again is left to become garbage.
//
// A thread has a few entries of one column of either square, and a step has one barrier. The rows move up
// through the registers, so that row j is always in the first.

#include "codegen/tiles/strided.h"
#include "templates/blocked/panel_pass.h"
#include "templates/pieces/elimination.h"
#include "templates/pieces/reflector.h"

namespace qrjit::templates {
namespace {

// Far enough below the norm of a column that is in range that no first column fails by it.
constexpr double kLeastNorm = 0x1p-400;

// The reflector of a column that starts with alpha.
struct Head {
  Head(const Number& alpha, const Value& squares)
      : inverse_beta(-copysign(inverse_root(squares), alpha.real())) {
    const Value rough = squares * inverse_beta;
    beta = fma(fma(-rough, rough, squares), inverse_beta * 0.5, rough);
    pivot = {{alpha.real() - beta, alpha.parts[1]}};
  }

  Number tau() const { return pivot * -inverse_beta; }

  Value inverse_beta;
  Value beta;
  Number pivot;
};

class ComplexPass {
 public:
  explicit ComplexPass(const PanelPass& pass)
      : k_(pass.tau.kernel()),
        pass_(pass),
        order_(pass.multiplier.size(kRows) / 2),
        band_(k_.threads() / order_),
        layout_({{order_ / band_, kRows, band_}}, {{order_, kColumns, 1}, {band_, kRows, 1}}),
        stacked_(layout_.split(kRows, 2)),
        row_(row_index(k_, layout_)),
        c_(k_.thread() % order_),
        column_(pass, c_, 2),
        begin_(uniform(column_.begin)),
        square_(NumberTile::filled(layout_, real(0))),
        gram_(*square_),
        gram_rows_(lines(order_)),
        top_rows_(lines(order_)),
        r_rows_(lines(order_)),
        columns_(lines(order_)),
        diagonal_(lines(1).column(0)),
        inverses_(lines(1).column(0)),
        taus_(lines(1).column(0)),
        squares_(allocate_shared(k_, Type::kF64, order_)),
        growths_(allocate_shared(k_, Type::kF64, k_.threads())) {}

  Value run() const {
    const TileVariable given(Tile::filled(k_, stacked_, pass_.tau.element(), 0));
    pass_.with_top([&](const GlobalMatrix& source) { given.set(load(source, stacked_)); });
    const NumberTile top(layout_, (*given).to(Type::kF64).entries());
    const NumberTile gram(layout_,
                          (load(pass_.top_gram, stacked_) + load(pass_.below_gram, stacked_)).entries());
    store_if(k_.thread() < order_, squares_ + c_, {where(c_ >= begin_, column_.squares, 0)});
    const Value has_nan = any_in_block(!column_.is_finite());
    const Variable end(where(any_in_block(column_.is_out_of_range()), begin_, pass_.reflectors));
    k_.repeat([&] {
      square_.set(where(row_ >= begin_, top, real(0)));
      gram_.set(gram);
      eliminate(*end);
      const Value failure = first_failure(*end);
      const Value again = (failure < *end) & !has_nan;
      end.set(where(again, failure, *end));
      return again;
    });
    write_results(*end);
    return *end == pass_.reflectors;
  }

 private:
  Number real(const Value& x) const { return Number::from_real(k_.constant(Type::kF64, x), 2); }
  // The padding keeps the lines' starts in different banks.
  StridedMatrix lines(int count) const {
    return {allocate_shared(k_, Type::kF64, count * (order_ + 1) * 2), 2, (order_ + 1) * 2, 2};
  }
  Value is_new(const Value& end) const { return (c_ >= begin_) & (c_ < end); }

  void eliminate(const Value& end) const {
    k_.loop(0, k_.constant(Type::kI32, order_), band_, [&](const Value& first) {
      make_steps(max(first, begin_), uniform(min(first + band_, end)), (row_ + first) & (order_ - 1));
      for (const NumberTileVariable* square : {&square_, &gram_})
        square->set({layout_, [&, old = **square](int i, int) { return old.at((i + band_) % order_, 0); }});
    });
    k_.if_then(is_new(end), [&] { square_.set(columns_.column(c_).load(row_) * inverses_.load(c_)); });
  }

  // A column that has entries in B surely has a tail. A run of those is a loop with no branch in it.
  void make_steps(const Value& start, const Value& stop, const Tile& rows) const {
    const Value is_in_b = column_.below_size != 0;
    const Variable j(start);
    const auto advance = [&] {
      j.set(*j + 1);
      publish(*j, stop, rows);
    };
    const auto reflect_run = [&] {
      const Value run_end = min(stop, first_lane_with((c_ > *j) & !is_in_b, order_));
      k_.repeat([&] {
        reflect(*j, rows);
        advance();
        return *j < run_end;
      });
    };
    publish(start, stop, rows);
    k_.while_do([&] { return *j < stop; },
                [&] {
                  const Value is_in_tail = any_nonzero(columns_.load(c_, *j).parts) & ((c_ > *j) | is_in_b);
                  k_.if_else(any_lane(is_in_tail), reflect_run, [&] {
                    turn(*j, rows);
                    advance();
                  });
                });
  }

  // Shows the block what step j needs, if it comes before `stop`.
  void publish(const Value& j, const Value& stop, const Tile& rows) const {
    const Value has_row = (rows.at(0, 0) == j) & (j < stop);
    const NumberTile old = *square_;
    gram_rows_.column(j).store_if(has_row, c_, (*gram_).at(0, 0));
    top_rows_.column(j).store_if(has_row, c_, old.at(0, 0));
    const Number restarted = where(has_row, real((c_ == j).to(Type::kF64)), old.at(0, 0));
    square_.set({layout_, [&](int i, int) { return i == 0 ? restarted : old.at(i, 0); }});
    columns_.column(j).store(rows, *square_, Tile::filled(k_, layout_, Type::kBool, c_ == j));
    sync_block(k_);
  }

  void reflect(const Value& j, const Tile& rows) const {
    const StridedVector gram = gram_rows_.column(j);
    const Number alpha = top_rows_.load(j, j);
    const Value whole = gram.load(j).real();
    const Head head(alpha, where(whole < squared_magnitude(alpha), squared_magnitude(alpha), whole));
    const Number inverse = conj(head.pivot) * reciprocal(squared_magnitude(head.pivot));
    const Number r = gram.load(c_) * head.inverse_beta;
    square_.set(add_product(*square_, columns_.column(j).load(rows), (r + -top_rows_.load(c_, j)) * inverse));
    finish_row(j, r, gram.load(rows) * head.inverse_beta, real(head.beta), head.tau(), inverse);
  }

  // With no tail, R's row is the top's, turned so that its diagonal entry is real.
  void turn(const Value& j, const Tile& rows) const {
    const StridedVector top = top_rows_.column(j);
    const Number alpha = top.load(j);
    const Head head(alpha, squared_magnitude(alpha));
    const Value turns = alpha.parts[1] != 0;
    const Number factor = where(turns, conj(alpha) * head.inverse_beta, real(1));
    finish_row(j, top.load(c_) * factor, top.load(rows) * factor, where(turns, real(head.beta), alpha),
               where(turns, head.tau(), real(0)), real(0));
  }

  // `r` and `at_rows` are row j of R, in the thread's column and in those of its rows' numbers.
  void finish_row(const Value& j, const Number& r, const NumberTile& at_rows, const Number& diagonal,
                  const Number& tau, const Number& inverse) const {
    gram_.set(add_product(*gram_, conj_if(true, at_rows), -r));
    // Stores under one condition would become a branch.
    const Value own_row = row_.at(0, 0);
    r_rows_.column(j).store_if(own_row == 0, c_, r);
    diagonal_.store_if((own_row == 1) & (c_ == j), j, diagonal);
    taus_.store_if((own_row == 2) & (c_ == j), j, tau);
    inverses_.store_if((own_row == 3) & (c_ == j), j, inverse);
  }

  // Or the order. The first column cannot cancel, whatever rounding makes of its test.
  Value first_failure(const Value& end) const {
    const NumberTile m = *square_;
    const Tile sizes = Tile::of(layout_, [&](int i, int) { return squared_magnitude(m.at(i, 0)); });
    const Tile terms = where(row_ <= c_, sizes * gather(squares_, row_), 0);
    (growths_ + k_.thread()).store(reduce(terms.entries(), std::plus<>()));
    const Value is_tested = (c_ > begin_) & (c_ < end);
    const Value reflects = taus_.load_if(is_tested, c_).real() != 0;
    const Value norm = abs(diagonal_.load_if(is_tested, c_).real());
    sync_block(k_);
    const Tile parts = load(StoredTile(growths_, band_, order_).slice(kColumns, c_, 1), own_layout(band_));
    const Value is_sound = reduce(parts.entries(), std::plus<>()) <= growth_limit(pass_.tau.element());
    return uniform(first_lane_with(reflects & !(is_sound & (norm >= kLeastNorm)), order_));
  }

  void write_results(const Value& end) const {
    const Value shift = column_.shift();
    const Value exponent = column_.exponent + shift;
    k_.if_then(k_.thread() < order_, [&] {
      column_.hand_on(end, exponent);
      const Values tau = taus_.load_if(is_new(end), c_).parts;
      const Type element = pass_.tau.element();
      store_if(is_new(end), pass_.tau + c_ * 2, {min(tau[0], 2).to(element), tau[1].to(element)});
    });
    const Tile is_in_r = (row_ >= begin_) & (row_ < end) & (row_ <= c_);
    const NumberTile scaled = where(row_ == c_, diagonal_.load_if(is_new(end), c_),
                                    r_rows_.load(column_index(k_, layout_), row_, is_in_r));
    const NumberTile r = scaled.map([&](const Number& x) {
      return Number{{unscaled(x.parts[0], exponent), unscaled(x.parts[1], exponent)}};
    });
    store(pass_.new_top, Tile(stacked_, where(is_in_r, r, *square_ * scale_factor(shift)).values()),
          (row_index(k_, stacked_) >= begin_ * 2) & (c_ >= begin_));

    const NumberTile identity = NumberTile::from_real((row_ == c_).to(Type::kF64), 2);
    const NumberTile multiplier = where(is_in_r, *square_, identity) * scale_factor(shift);
    for (int i = 0; i < order_; i += band_) {
      const Values& m = multiplier.at(i, 0).parts;
      pass_.multiplier.address({row_.at(i, 0) * 2, c_ * 2}).store({m[0], -m[1]});
      pass_.multiplier.address({row_.at(i, 0) * 2, c_ * 2}, {1, 0}).store({m[1], m[0]});
    }
  }

  Kernel& k_;
  const PanelPass& pass_;
  int order_;
  int band_;  // The rows that are in one register.
  Layout layout_;
  Layout stacked_;
  Tile row_;
  Value c_;
  PassColumn column_;
  Value begin_;
  NumberTileVariable square_;
  NumberTileVariable gram_;

  // Each has a column for each step.
  StridedMatrix gram_rows_;
  StridedMatrix top_rows_;
  StridedMatrix r_rows_;
  StridedMatrix columns_;
  StridedVector diagonal_;
  StridedVector inverses_;  // Of the pivots.
  StridedVector taus_;
  Pointer squares_;  // The Gram matrix's first diagonal.
  Pointer growths_;  // Each thread's part of its column's test.
};

}  // namespace

Value reflect_from_complex_gram(const PanelPass& pass) { return ComplexPass(pass).run(); }

}  // namespace qrjit::templates
