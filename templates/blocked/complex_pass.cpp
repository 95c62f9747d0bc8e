// The mathematics is that of pieces/elimination.h, a column at a time. Three squares describe the panel: the
// top, the M for which B M is the rest of the columns as they now are, and the Gram matrix G of the rows that
// are left. A step takes row j of R from row j of G, and reflects all three. So it can stop at any column.
//
// A thread has a few entries of one column of each square, and a step has one barrier.

#include "templates/blocked/panel_pass.h"
#include "templates/pieces/elimination.h"

#include "codegen/core/number.h"

namespace qrjit::templates {
namespace {

// Far enough below the square of a column that is in range that no first column fails by it.
constexpr double kLeastSquares = 0x1p-800;

Value is_nonzero(const Number& x) { return (x.parts[0] != 0) | (x.parts[1] != 0); }

// A thread's entries of a complex square.
class Square {
 public:
  explicit Square(const Tile& stacked) : parts_(stacked.entries().begin(), stacked.entries().end()) {}

  Number operator[](int i) const { return {{*parts_[2 * i], *parts_[2 * i + 1]}}; }
  void set(int i, const Number& x) const {
    for (int part = 0; part < 2; ++part) parts_[2 * i + part].set(x.parts[part]);
  }

 private:
  std::vector<Variable> parts_;
};

class ComplexPass {
 public:
  explicit ComplexPass(const PanelPass& pass)
      : k_(pass.tau.kernel()),
        pass_(pass),
        order_(pass.multiplier.size(kRows) / 2),
        step_(k_.threads() / order_),
        layout_({{2, kRows, 1}, {order_ / step_, kRows, 2 * step_}},
                {{order_, kColumns, 1}, {step_, kRows, 2}}),
        c_(k_.thread() % order_),
        column_(pass, c_, 2),
        top_(pass.load_top(layout_).to(Type::kF64)),
        gram_(load(pass.top_gram, layout_) + load(pass.below_gram, layout_)),
        multiplier_((row_index(k_, layout_) == c_ * 2).to(Type::kF64)),
        lines_(allocate_shared(k_, Type::kF64, 2 * kLines * 2 * order_)) {}

  Value run() const {
    const Value begin = uniform(column_.begin);
    const Value has_nan = any_in_block(!column_.is_finite());
    const Variable end(where(any_in_block(column_.is_out_of_range()), begin, pass_.reflectors));
    const Variable j(begin);
    k_.while_do([&] { return *j < *end; },
                [&] {
                  publish(*j);
                  const Value passes = reflect(*j, has_nan | (*j == begin));
                  end.set(where(passes, *end, *j));
                  j.set(*j + 1);
                });
    write_results(*end);
    return *end == pass_.reflectors;
  }

 private:
  enum Line { kGramRow, kTopRow, kTopColumn, kMultiplierColumn, kLines };

  int entries() const { return order_ / step_; }
  Value row(int i) const { return k_.thread() / order_ + i * step_; }
  Number real(const Value& x) const { return Number::from_real(k_.constant(Type::kF64, x), 2); }
  // Steps use two sets of lines in turn.
  Pointer at(const Value& j, const Value& line, const Value& index) const {
    return lines_ + ((j % 2 * int{kLines} + line) * order_ + index) * 2;
  }
  Number read(const Value& j, const Value& line, const Value& index) const {
    return {at(j, line, index).load(2)};
  }

  void publish(const Value& j) const {
    for (int i = 0; i < entries(); ++i) {
      store_if(row(i) == j, at(j, kGramRow, c_), gram_[i].parts);
      store_if(row(i) == j, at(j, kTopRow, c_), top_[i].parts);
      store_if(c_ == j, at(j, kTopColumn, row(i)), top_[i].parts);
      store_if(c_ == j, at(j, kMultiplierColumn, row(i)), multiplier_[i].parts);
    }
    sync_block(k_);
  }

  // Returns whether column j passes the test. If not, nothing changes.
  Value reflect(const Value& j, const Value& must_pass) const {
    const Number weight = read(j, kMultiplierColumn, c_);
    const Value has_tail = any_lane(((c_ > j) & is_nonzero(read(j, kTopColumn, c_))) |
                                    (is_nonzero(weight) & (column_.below_size != 0)));
    Value growth = squared_magnitude(weight) * where(c_ >= column_.begin, column_.squares, 0);
    for (int mask = 1; mask < order_; mask *= 2) growth = growth + shuffle_xor(growth, mask);

    const Number alpha = read(j, kTopRow, j);
    const Value reflects = has_tail | (alpha.parts[1] != 0);
    const Value head = squared_magnitude(alpha);
    const Value whole = read(j, kGramRow, j).real();
    const Value squares = where((!has_tail) | (whole < head), head, whole);
    const Value inverse_beta = -copysign(inverse_root(squares), alpha.real());
    const Value rough = squares * inverse_beta;
    const Value beta = fma(fma(-rough, rough, squares), inverse_beta * 0.5, rough);
    const Number pivot = {{alpha.real() - beta, alpha.parts[1]}};
    const Value size = squared_magnitude(pivot);
    const Number inverse = where(has_tail, conj(pivot) * reciprocal(size), real(0));
    const Value is_sound = (!has_tail) | (growth <= size * growth_limit(pass_.tau.element()));
    const Value passes = any_lane(must_pass | (!reflects) | (is_sound & (squares >= kLeastSquares)));

    k_.if_then(passes, [&] {
      // With no tail, R's row is the top's, turned so that its diagonal entry is real.
      const Value source = where(has_tail, k_.constant(Type::kI32, kGramRow), kTopRow);
      const Number factor =
          where(has_tail, real(inverse_beta), where(reflects, conj(alpha) * inverse_beta, real(1)));
      const Number r = where(c_ == j, where(reflects, real(beta), alpha), read(j, source, c_) * factor);
      const Number old = read(j, kTopRow, c_);
      const Number change = Number{{r.real() - old.real(), r.parts[1] - old.parts[1]}} * inverse;
      const Number multiple = where(c_ > j, change, where(c_ == j, inverse, real(0)));
      const auto reflected = [&](const Square& square, Line line, int i) {
        return fma(read(j, line, row(i)), multiple, where(c_ == j, real(0), square[i]));
      };
      for (int i = 0; i < entries(); ++i) {
        gram_.set(i, fma(conj(read(j, source, row(i)) * factor), -r, gram_[i]));
        multiplier_.set(i, reflected(multiplier_, kMultiplierColumn, i));
        top_.set(i, where(row(i) > j, reflected(top_, kTopColumn, i),
                          where((row(i) == j) & (c_ >= j), r, top_[i])));
      }
      const Number tau = where(reflects, pivot * -inverse_beta, real(0));
      const Type element = pass_.tau.element();
      store_if(k_.thread() == 0, pass_.tau + j * 2,
               {min(tau.real(), 2).to(element), tau.parts[1].to(element)});
    });
    return passes;
  }

  void write_results(const Value& end) const {
    const Value shift = column_.shift();
    const Value exponent = column_.exponent + shift;
    k_.if_then(k_.thread() < order_, [&] { column_.hand_on(end, exponent); });
    Values top;
    for (int i = 0; i < entries(); ++i) {
      const Value is_in_r = (row(i) < end) & (c_ >= row(i));
      for (const Value& part : top_[i].parts)
        top.push_back(where(is_in_r, unscaled(part, exponent), part * scale_factor(shift)));
      const Values m = (multiplier_[i] * scale_factor(shift)).parts;
      pass_.multiplier.address({row(i) * 2, c_ * 2}).store({m[0], -m[1]});
      pass_.multiplier.address({row(i) * 2, c_ * 2}, {1, 0}).store({m[1], m[0]});
    }
    store(pass_.new_top, Tile(layout_, top),
          (row_index(k_, layout_) >= column_.begin * 2) & (c_ >= column_.begin));
  }

  Kernel& k_;
  const PanelPass& pass_;
  int order_;
  int step_;  // Between a thread's rows.
  Layout layout_;
  Value c_;
  PassColumn column_;
  Square top_;
  Square gram_;
  Square multiplier_;
  Pointer lines_;
};

}  // namespace

Value reflect_from_complex_gram(const PanelPass& pass) { return ComplexPass(pass).run(); }

}  // namespace qrjit::templates
