#include "templates/pieces/conditioning.h"

#include <cmath>

#include "codegen/tiles/dot.h"

namespace qrjit::templates {
namespace {

// It must exceed the Gram matrix's rounding errors, which are largest where columns are constant.
constexpr double kShift = 0x1p-40;
// The growth that Elimination tests is then at most about 1 / kShift. Any more means that they did exceed it.
constexpr double kMostGrowth = 0x1p48;
// Of the 29 bits that FP64 has more than FP32.
constexpr int kBlurredBits = 24;

constexpr int kBand = 16;

StoredTile block_of(const StoredTile& square, const Value& row, const Value& column) {
  return square.slice(kRows, row, kBand).slice(kColumns, column, kBand);
}

Value scrambled(const Value& index) {
  Value x = index + 1;
  for (const int odd : {0x2c1b3c6d, 0x297a2d39}) {
    x = x * odd;
    x = x ^ (x >> 15);
  }
  return x;
}

// They are zero unless it `applies`.
Tile random_digits(const Layout& layout, const Value& first_row, const Value& applies) {
  Kernel& k = first_row.kernel();
  const Place<Value> origin = layout.origin(k);
  const Value seed = where(applies, scrambled((first_row + origin[kRows]) * 8 + origin[kColumns]), 0);
  return Tile::of(layout, [&](int row, int column) {
    const Value odd = scrambled(k.constant(Type::kI32, row * layout.size(kColumns) + column)) | 1;
    return (seed * odd) & ((1 << kBlurredBits) - 1);
  });
}

}  // namespace

Conditioning::Conditioning(Kernel& k, const GramPass& pass) : k_(k), pass_(pass), stage_(k, int{kFirst}) {}

// A zero column gets a square of 1, and stays zero.
Value Conditioning::run(const GramPass::Inputs& inputs,
                        const std::function<void(const Value&)>& replace_square) const {
  const int width = pass_.width();
  const Value due = is_due();
  k_.if_then(due, [&] {
    sync_block(k_);
    k_.if_then(k_.thread() < width,
               [&] { replace_square(where(inputs.is_zero, 1, fma(inputs.square, kShift, inputs.square))); });
  });
  const Value accepted = pass_.run(
      {.gram = inputs.gram,
       .top = [&](const Layout& layout) { return where(due, 0, inputs.top(layout)); },
       .square = where(due, inputs.square * (growth_limit(pass_.element()) / kMostGrowth), inputs.square),
       .is_zero = inputs.is_zero & !due,
       .is_zero_below = inputs.is_zero_below & !due,
       .is_finite = inputs.is_finite,
       .negligible = where(due, 0, inputs.negligible),
       .begin = inputs.begin,
       .end = where(due, width, inputs.end)});
  return where(due, where(accepted == width, inputs.end, 0), accepted);
}

Value Conditioning::advance(const Value& stands, const Value& is_wanted) const {
  const Value was_due = is_due();
  const Value starts = is_at(kFirst) & is_wanted & !stands;
  stage_.set(
      where(starts, int{kDue},
            where(is_made() | (was_due & stands), k_.constant(Type::kI32, int{kMade}), int{kForgone})));
  return was_due | starts;
}

// With a top of zeros, S R is -C, U is C, and L is zero.
Value Conditioning::keep(const StoredTile& kept, const Value& keeps,
                         const std::function<Value(const Value&)>& scale, const Value& weight) const {
  constexpr int kTogether = 8;
  const int width = pass_.width();
  const Pointer& weights = pass_.taus();
  sync_block(k_);
  store_if(k_.thread() < width, weights + k_.thread(), {k_.constant(Type::kF64, weight)});
  k_.loop(k_.thread(), width * width, k_.threads(), [&](const Value& i) {
    const Place<Value> place = {i / width, i % width};
    const Value entry = pass_.triangle().address(place).load() * scale(place[kColumns]) * (-1 / kNorm);
    store_if(keeps, kept.address(place), {where(place[kRows] <= place[kColumns], entry, 0)});
    const Pointer inverse = pass_.packed().address(place);
    inverse.store(inverse.load() * kNorm);
  });
  sync_block(k_);

  const Value c = k_.thread() % width;
  const Variable sum(k_, 0.0);
  k_.loop(0, k_.constant(Type::kI32, width), kTogether, [&](const Value& first) {
    for (int i = 0; i < kTogether; ++i) {
      const Value entry = where(c <= first + i, pass_.triangle().address({c, first}, {0, i}).load(), 0);
      sum.set(fma(abs(entry), (weights + first + i).load(), *sum));
    }
  });
  return *sum * (1 / kNorm);
}

Value Conditioning::negligible(const Value& weight, const Value& smallest) const {
  const Value norm = smallest * reciprocal(weight) * std::ldexp(0.5, -traits(pass_.element()).fraction_bits);
  return norm * norm;
}

// A zero becomes an FP64 subnormal, which is zero again when the product is rounded to FP32.
Tile blurred(const Tile& rows, const Value& first_row, const Value& applies) {
  return map([](const Value& x,
                const Value& digits) { return (x.bits_as(Type::kI64) | digits).bits_as(Type::kF64); },
             rows.to(Type::kF64), random_digits(rows.layout(), first_row, applies));
}

// A block of the diagonal takes a product with its inverse, and one step of refinement. That can be
// exact, so its residual is blurred.
void solve_in_place(const Group& group, const StoredTile& rows, const Value& first_row,
                    const StoredTile& kept, const StoredTile& inverse) {
  Kernel& k = group.kernel();
  const Layout layout = group.fragments(rows.size(kRows), kBand);
  const auto columns = [&](const Value& first) { return rows.slice(kColumns, first, kBand); };
  k.loop(0, k.constant(Type::kI32, rows.size(kColumns)), kBand, [&](const Value& j) {
    const TileVariable rest(load(columns(j), layout));
    k.loop(0, j, kBand, [&](const Value& i) {
      rest.set(dot_onto(*rest, -load(columns(i), layout), block_of(kept, i, j)));
    });
    const Tile guess = dot(*rest, block_of(inverse, j, j));
    const Tile blur =
        random_digits(layout, first_row + (j << 20), k.constant(Type::kBool, true)).to(Type::kF64) *
        std::ldexp(1.0, -54 - kBlurredBits);
    const Tile residual = map(codegen::fma, *rest, blur, dot_onto(*rest, -guess, block_of(kept, j, j)));
    store(columns(j), dot_onto(guess, residual, block_of(inverse, j, j)));
  });
}

// R is nearly diagonal wherever C's rows are large, so its rounding has cost next to nothing.
void for_restored_columns(const Columns& top, const StoredTile& kept, const TakeColumns& take) {
  Kernel& k = kept.kernel();
  const int width = kept.size(kRows);
  const Layout layout = Layout::fragments(width, kBand, width / kBand);
  k.loop(0, k.constant(Type::kI32, width), kBand, [&](const Value& done) {
    const Value first = width - kBand - done;
    const TileVariable sum(Tile::filled(k, layout, Type::kF64, 0));
    k.loop(0, first + kBand, kBand, [&](const Value& inner) {
      const Tile r = where(row_index(k, layout) <= column_index(k, layout) + inner, top(layout, inner), 0);
      sum.set(dot_onto(*sum, r.to(Type::kF64), block_of(kept, inner, first)));
    });
    take(first, *sum);
  });
}

}  // namespace qrjit::templates
