#include "templates/blocked/panel_pass.h"

#include "templates/pieces/gram_pass.h"

namespace qrjit::templates {
namespace {

// Beyond 2 to this power, FP64 columns are scaled: their squares and inverses must stay in range.
constexpr int kSafeExponent = 300;

class Pass {
 public:
  explicit Pass(const PanelPass& pass)
      : k_(pass.tau.kernel()),
        pass_(pass),
        element_(pass.tau.element()),
        width_(pass.multiplier.size(kRows)),
        gram_pass_(k_, element_, width_),
        role_(k_, width_ / 16),
        c_(k_.thread() % width_),
        begin_(pass.state.begin().load()),
        below_size_((pass.state.sizes(1) + c_).load()),
        size_(where(c_ >= begin_, max((pass.state.sizes(0) + c_).load(), below_size_), 0)),
        total_shift_(rescales() ? (pass.state.exponents() + c_).load() : Value(0)),
        squares_(pass.top_gram.address({c_, c_}).load() + pass.below_gram.address({c_, c_}).load()),
        shifts_(allocate_shared(k_, Type::kI32, width_)),
        exponents_(allocate_shared(k_, Type::kI32, width_)) {}

  Value run() const {
    const Value begin = uniform(begin_);
    const Variable end(pass_.reflectors);
    if (rescales()) {
      note_shifts();
      end.set(where(any_in_block(is_out_of_range()), begin, *end));
    }
    const auto gram = [&](const Layout& layout) {
      return load(pass_.top_gram, layout) + load(pass_.below_gram, layout);
    };
    k_.repeat([&] {
      const Value accepted = gram_pass_.run({.gram = gram,
                                             .top = [&](const Layout& layout) { return top(layout); },
                                             .square = squares_,
                                             .is_zero = size_ == 0,
                                             .is_zero_below = below_size_ == 0,
                                             .is_finite = is_finite(),
                                             .begin = begin,
                                             .end = *end});
      const Value again = accepted < *end;
      end.set(accepted);
      return again;
    });
    write_results(*end);
    return *end == pass_.reflectors;
  }

 private:
  bool rescales() const { return element_ == Type::kF64; }
  Value exponent() const {
    return (size_ >> (traits(element_).fraction_bits % 32)) - traits(element_).exponent_bias;
  }
  Value is_finite() const { return exponent() <= traits(element_).exponent_bias; }
  Value is_out_of_range() const {
    return (size_ != 0) & is_finite() & (max(exponent(), -exponent()) > kSafeExponent);
  }
  void for_columns(const Kernel::Body& body) const { k_.if_then(k_.thread() < width_, body); }

  Tile top(const Layout& layout) const {
    return where((row_index(k_, layout) >= begin_) & (column_index(k_, layout) >= begin_),
                 pass_.load_top(layout), 0);
  }

  void note_shifts() const {
    for_columns([&] {
      const Value shift = where(is_out_of_range(), max(min(-exponent(), 1000), -1000), 0);
      (shifts_ + c_).store(shift);
      (exponents_ + c_).store(total_shift_ + shift);
    });
  }

  // Each role writes half of the columns.
  void write_results(const Value& end) const {
    const Value is_done = end == pass_.reflectors;
    for_columns([&] {
      const Value is_new = (c_ >= begin_) & (c_ < end);
      store_if(is_new, pass_.tau + c_, {gram_pass_.tau(c_)});
      for (const int below : {0, 1}) (pass_.state.sizes(below) + c_).store(0);
      if (rescales()) (pass_.state.exponents() + c_).store(where(is_done, 0, (exponents_ + c_).load()));
      store_if(c_ == 0, pass_.state.begin(), {where(is_done, 0, end)});
    });
    k_.if_then(role_.index() < 2, [&] {
      const Value first = role_.index() * (width_ / 2);
      const auto half = [&](const StoredTile& square) { return square.slice(kColumns, first, width_ / 2); };
      const Layout layout = role_.fragments(width_, width_ / 2);
      const Tile row = row_index(k_, layout);
      const Tile column = column_index(k_, layout) + first;
      const Tile packed = load(half(gram_pass_.packed()), layout);
      Tile multiplier = where(column >= row, packed, 0);
      Tile top = where(column >= row, load(half(gram_pass_.triangle()), layout), packed);
      if (rescales()) {
        const auto power = [](const Value& exponent) {
          return power_of_two(max(exponent, -1022), Type::kF64);
        };
        const Tile scale = map(power, gather(shifts_, column));
        const Tile back = -gather(exponents_, column);
        const Tile halfway = map([](const Value& e) { return (e + 8192) / 2 - 4096; }, back);
        multiplier = multiplier * scale;
        top = where((row < end) & (column >= row), top * map(power, halfway) * map(power, back - halfway),
                    top * scale);
      }
      store(half(pass_.multiplier), multiplier);
      store(pass_.new_top.from(0, first), top, (row >= begin_) & (column >= begin_));
    });
  }

  Kernel& k_;
  const PanelPass& pass_;
  Type element_;
  int width_;
  GramPass gram_pass_;
  Group role_;
  // The thread's column, and what is known of it.
  Value c_;
  Value begin_;
  Value below_size_;
  Value size_;
  Value total_shift_;
  Value squares_;

  Pointer shifts_;
  Pointer exponents_;
};

}  // namespace

Value reflect_from_gram(const PanelPass& pass) { return Pass(pass).run(); }

}  // namespace qrjit::templates
