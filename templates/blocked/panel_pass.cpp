#include "templates/blocked/panel_pass.h"

#include "codegen/groups/crew.h"
#include "templates/blocked/sharing.h"
#include "templates/blocked/top_loop.h"
#include "templates/pieces/conditioning.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates {
namespace {

// Beyond 2 to this power, FP64 columns are scaled: their squares and inverses must stay in range.
constexpr int kSafeExponent = 300;
// If B has less than this of every column's squares, conditioning would spoil its light rows. With no B there
// is also no task to multiply the top.
constexpr double kLeastShareBelow = 0x1p-16;
// If it has more than this of each, a TopLoop would fail where the elimination has.
constexpr double kMostShareForLoop = 0x1p-8;

Value exponent_of(const Value& size, Type element) {
  return (size >> (traits(element).fraction_bits % 32)) - traits(element).exponent_bias;
}

class Pass {
 public:
  explicit Pass(const PanelPass& pass)
      : k_(pass.tau.kernel()),
        pass_(pass),
        element_(pass.tau.element()),
        width_(pass.multiplier.size(kRows)),
        gram_pass_(k_, element_, width_),
        conditioning_(k_, gram_pass_),
        top_(StoredTile::shared(k_, element_, width_, width_)),
        role_(k_, width_ / 16),
        c_(k_.thread() % width_),
        own_(pass, c_, 1),
        follows_rounds_(pass.rounds.load() == pass.number - 1),
        notes_(pass.column_notes + c_ * 2),
        shifts_(allocate_shared(k_, Type::kI32, width_)),
        exponents_(allocate_shared(k_, Type::kI32, width_)) {}

  Value run() const {
    const Value begin = uniform(own_.begin);
    pass_.with_top([&](const GlobalMatrix& source) { copy_entries_async(top_, source, begin); });
    commit_copies(k_);
    const Variable end(pass_.reflectors);
    if (rescales()) {
      note_shifts();
      end.set(where(any_in_block(own_.is_out_of_range()), begin, *end));
    }
    const Value negligible = negligible_square();
    // It is negated, as the elimination holds it.
    const StoredTile gram = gram_pass_.packed();
    k_.repeat([&] {
      const Layout whole = block_layout(k_, width_, width_);
      store(gram, -load(pass_.top_gram, whole) - load(pass_.below_gram, whole));
      wait_for_copies(k_, 0);
      const Value accepted =
          conditioning_.run({.gram = [&](const Layout& layout) { return -load(gram, layout); },
                             .top = [&](const Layout& layout) { return load(top_, layout); },
                             .square = own_.squares,
                             .is_zero = own_.size == 0,
                             .is_zero_below = own_.below_size == 0,
                             .is_finite = own_.is_finite(),
                             .negligible = negligible,
                             .begin = begin,
                             .end = *end},
                            [&](const Value& shifted) {
                              gram.address({c_, c_}).store(-shifted);
                            });
      const Variable valid(where(accepted == *end, accepted, -1));  // The end for which the results hold.
      const Variable is_wanted(k_, false);
      k_.if_then(*valid < 0, [&] {
        k_.if_then(
            (!conditioning_.is_due()) & any_in_block(squares_below() < own_.squares * kMostShareForLoop),
            [&] {
              const Value reached = loop_over_top(begin, *end);
              valid.set(where(reached > accepted, reached, -1));
            });
        is_wanted.set(wants_conditioning());
      });
      const Value starts_again = conditioning_.advance(*valid == *end, *is_wanted) & (*valid < *end);
      end.set(where(starts_again, *end, max(accepted, *valid)));
      return *valid < *end;
    });
    k_.if_else(
        conditioning_.is_made(), [&] { write_conditioned(); }, [&] { write_results(*end); });
    return (*end == pass_.reflectors) & !conditioning_.is_made();
  }

 private:
  bool rescales() const { return element_ == Type::kF64; }
  void for_columns(const Kernel::Body& body) const { k_.if_then(k_.thread() < width_, body); }

  void note_shifts() const {
    for_columns([&] {
      const Value shift = own_.shift();
      (shifts_ + c_).store(shift);
      (exponents_ + c_).store(own_.exponent + shift);
    });
  }

  Value squares_below() const { return pass_.below_gram.address({c_, c_}).load(); }

  Value loop_over_top(const Value& begin, const Value& end) const {
    const auto is_zero_below = [&](const Value& column) {
      return (pass_.state.sizes(1) + column).load() == 0;
    };
    return TopLoop{gram_pass_, top_, pass_.below_gram, is_zero_below, begin, end}.run();
  }

  // Another round helps only if the last has left some column short.
  Value wants_conditioning() const {
    const Value has_share_below = any_in_block(squares_below() > own_.squares * kLeastShareBelow);
    const Value wants = pass_.may_condition & follows_rounds_ & has_share_below;
    if (Conditioning::most_rounds(element_) == 1) return wants;
    const Value is_short = (own_.size != 0) & (own_.squares < Conditioning::kNorm * Conditioning::kNorm / 2);
    return wants & any_in_block((pass_.number == 1) | is_short);
  }

  Value negligible_square() const {
    const Variable negligible(k_, 0.0);
    k_.if_then(uniform(follows_rounds_.to(Type::kI32) * pass_.number) > 1, [&] {
      Values squares;
      for (int first = 0; first < width_; first += 32)
        squares.push_back((pass_.column_notes + (first + lane_index(k_) % width_) * 2).load());
      const Value largest = Crew(k_, 32).reduce({reduce(squares, max)}, max)[0];
      const Value smallest = SmallestEntry::from_word(pass_.smallest_entry.load(), element_).to(Type::kF64);
      negligible.set(conditioning_.negligible((notes_ + 1).load(), smallest * inverse_root(largest)));
    });
    return *negligible;
  }

  void write_conditioned() const {
    const Value is_first = pass_.number == 1;
    const Value first_weight = where(own_.size == 0, 0, inverse_root(own_.squares));
    const Value weight = conditioning_.keep(
        pass_.kept_triangle, k_.constant(Type::kBool, true), [](const Value&) { return 1; },
        where(is_first, first_weight, load_if(!is_first, notes_ + 1, 1)[0]));
    for_columns([&] {
      store_if(is_first, notes_, {own_.squares});
      (notes_ + 1).store(weight);
      own_.hand_on(k_.constant(Type::kI32, 0), k_.constant(Type::kI32, 0));
    });
    store_if(k_.thread() == 0, pass_.rounds, {pass_.number});
    store(pass_.multiplier, load(gram_pass_.packed(), block_layout(k_, width_, width_)));
  }

  void write_results(const Value& end) const {
    for_columns([&] {
      const Value is_new = (c_ >= own_.begin) & (c_ < end);
      store_if(is_new, pass_.tau + c_, {gram_pass_.tau(c_)});
      pass_.note_diagonal(is_new, c_, gram_pass_.triangle().address({c_, c_}).load());
      own_.hand_on(end, rescales() ? (exponents_ + c_).load() : Value(0));
    });
    constexpr int kPiece = 8;
    k_.loop(role_.index() * kPiece, width_, role_.count() * kPiece, [&](const Value& first) {
      const auto piece = [&](const StoredTile& square) { return square.slice(kColumns, first, kPiece); };
      const Layout layout = role_.fragments(width_, kPiece);
      const Tile row = row_index(k_, layout);
      const Tile column = column_index(k_, layout) + first;
      const Tile packed = load(piece(gram_pass_.packed()), layout);
      Tile multiplier = where(column >= row, packed, 0);
      Tile top = where(column >= row, load(piece(gram_pass_.triangle()), layout), packed);
      if (rescales()) {
        const Tile scale = map(scale_factor, gather(shifts_, column));
        multiplier = multiplier * scale;
        top =
            where((row < end) & (column >= row), map(unscaled, top, gather(exponents_, column)), top * scale);
      }
      store(piece(pass_.multiplier), multiplier);
      store(pass_.new_top.from(0, first), top, (row >= own_.begin) & (column >= own_.begin));
    });
  }

  Kernel& k_;
  const PanelPass& pass_;
  Type element_;
  int width_;
  GramPass gram_pass_;
  Conditioning conditioning_;
  StoredTile top_;
  Group role_;
  // The thread's column, and what is known of it.
  Value c_;
  PassColumn own_;
  Value follows_rounds_;  // Whether every earlier pass has conditioned the panel.
  Pointer notes_;

  Pointer shifts_;
  Pointer exponents_;
};

}  // namespace

PassColumn::PassColumn(const PanelPass& pass, const Value& c, int parts)
    : pass(pass),
      c(c),
      parts(parts),
      begin(pass.state.begin().load()),
      below_size((pass.state.sizes(1) + c * parts).load()),
      size(where(c >= begin, max((pass.state.sizes(0) + c * parts).load(), below_size), 0)),
      exponent(pass.tau.element() == Type::kF64 ? (pass.state.exponents() + c).load()
                                                : c.kernel().constant(Type::kI32, 0)),
      squares(pass.top_gram.address({c * parts, c}).load() + pass.below_gram.address({c * parts, c}).load()) {
}

Value PassColumn::is_finite() const {
  return exponent_of(size, pass.tau.element()) <= traits(pass.tau.element()).exponent_bias;
}

Value PassColumn::is_out_of_range() const {
  if (pass.tau.element() != Type::kF64) return c.kernel().constant(Type::kBool, false);
  const Value own = exponent_of(size, Type::kF64);
  return (size != 0) & is_finite() & (max(own, -own) > kSafeExponent);
}

Value PassColumn::shift() const {
  return where(is_out_of_range(), max(min(-exponent_of(size, Type::kF64), 1000), -1000), 0);
}

void PassColumn::hand_on(const Value& end, const Value& new_exponent) const {
  const Value is_done = end == pass.reflectors;
  for (const int below : {0, 1}) (pass.state.sizes(below) + c * parts).store(0);
  if (pass.tau.element() == Type::kF64) (pass.state.exponents() + c).store(where(is_done, 0, new_exponent));
  store_if(c == 0, pass.state.begin(), {where(is_done, 0, end)});
}

Value scale_factor(const Value& shift) { return power_of_two(max(shift, -1022), Type::kF64); }

Value unscaled(const Value& x, const Value& exponent) {
  const Value halfway = (8192 - exponent) / 2 - 4096;
  return x * scale_factor(halfway) * scale_factor(-exponent - halfway);
}

Value reflect_from_gram(const PanelPass& pass) { return Pass(pass).run(); }

}  // namespace qrjit::templates
