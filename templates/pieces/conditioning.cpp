#include "templates/pieces/conditioning.h"

#include "codegen/tiles/dot.h"

namespace qrjit::templates {
namespace {

// It must exceed the Gram matrix's rounding errors, which are largest where columns are constant.
constexpr double kShift = 0x1p-40;
// The growth that Elimination tests is then at most about 1 / kShift. Any more means that they did exceed it.
constexpr double kMostGrowth = 0x1p48;
// The new columns' norm, which leaves room in FP32 for their smallest entries.
constexpr double kNorm = 0x1p64;
// Of the 29 bits that FP64 has more than FP32.
constexpr int kBlurredBits = 26;

Value scrambled(const Value& index) {
  Value x = index + 1;
  for (const int odd : {0x2c1b3c6d, 0x297a2d39}) {
    x = x * odd;
    x = x ^ (x >> 15);
  }
  return x;
}

}  // namespace

Conditioning::Conditioning(Kernel& k, const GramPass& pass, const std::optional<StoredTile>& kept)
    : k_(k), pass_(pass), kept_(kept), stage_(k, int{kFirst}) {}

// A zero column gets a square of 1, and stays zero.
Value Conditioning::run(const GramPass::Inputs& inputs,
                        const std::function<void(const Value&)>& replace_square) const {
  if (!kept_) return pass_.run(inputs);
  const int width = kept_->size(kRows);
  const Value due = is_due();
  k_.if_then(due, [&] {
    sync_block(k_);
    k_.if_then(k_.thread() < width,
               [&] { replace_square(where(inputs.is_zero, 1, fma(inputs.square, kShift, inputs.square))); });
  });
  const Value accepted = pass_.run(
      {.gram = inputs.gram,
       .top = [&](const Layout& layout) { return where(due, 0, inputs.top(layout)); },
       .square = where(due, inputs.square * (growth_limit(Type::kF32) / kMostGrowth), inputs.square),
       .is_zero = inputs.is_zero & !due,
       .is_zero_below = inputs.is_zero_below & !due,
       .is_finite = inputs.is_finite,
       .begin = inputs.begin,
       .end = where(due, width, inputs.end)});
  return where(due, where(accepted == width, inputs.end, 0), accepted);
}

Value Conditioning::advance(const Value& stands, const Value& is_wanted) const {
  if (!kept_) return false;
  const Value was_due = is_due();
  const Value starts = is_at(kFirst) & is_wanted & !stands;
  stage_.set(
      where(starts, int{kDue},
            where(is_made() | (was_due & stands), k_.constant(Type::kI32, int{kMade}), int{kForgone})));
  return was_due | starts;
}

// With a top of zeros, S R is -C, U is C, and L is zero.
void Conditioning::keep(const Value& keeps, const std::function<Value(const Value&)>& scale) const {
  const int width = kept_.value().size(kRows);
  sync_block(k_);
  k_.loop(k_.thread(), width * width, k_.threads(), [&](const Value& i) {
    const Place<Value> place = {i / width, i % width};
    const Value entry = pass_.triangle().address(place).load() * scale(place[kColumns]) * (-1 / kNorm);
    store_if(keeps, kept_->address(place), {where(place[kRows] <= place[kColumns], entry, 0)});
    const Pointer inverse = pass_.packed().address(place);
    inverse.store(inverse.load() * kNorm);
  });
  sync_block(k_);
}

// A zero becomes an FP64 subnormal, which is zero again when the product is rounded to FP32.
Tile blurred(const Tile& rows, const Value& first_row, const Value& applies) {
  if (applies.is_literal() && std::get<int64_t>(applies.literal()) == 0) return rows.to(Type::kF64);
  Kernel& k = rows.kernel();
  const Place<Value> origin = rows.layout().origin(k);
  const Value seed = where(applies, scrambled((first_row + origin[kRows]) * 8 + origin[kColumns]), 0);
  return Tile::of(rows.layout(), [&](int row, int column) {
    const Value odd = scrambled(k.constant(Type::kI32, row * rows.size(kColumns) + column)) | 1;
    const Value digits = (seed * odd) & ((1 << kBlurredBits) - 1);
    return (rows.at(row, column).to(Type::kF64).bits_as(Type::kI64) | digits).bits_as(Type::kF64);
  });
}

void for_product_columns(const Columns& left, const StoredTile& triangle, const TakeColumns& take) {
  constexpr int kBand = 16;
  Kernel& k = triangle.kernel();
  const int width = triangle.size(kRows);
  const Layout layout = Layout::fragments(width, kBand, width / kBand);
  k.loop(0, k.constant(Type::kI32, width), kBand, [&](const Value& done) {
    const Value first = width - kBand - done;
    const TileVariable sum(Tile::filled(k, layout, Type::kF64, 0));
    k.loop(0, first + kBand, kBand, [&](const Value& inner) {
      sum.set(dot_onto(*sum, left(layout, inner),
                       triangle.slice(kRows, inner, kBand).slice(kColumns, first, kBand)));
    });
    take(first, (*sum).to(Type::kF32));
  });
}

// R is nearly diagonal wherever C's rows are large, so its rounding to FP32 has cost next to nothing.
void for_restored_columns(const Columns& top, const StoredTile& kept, const TakeColumns& take) {
  Kernel& k = kept.kernel();
  const auto r = [&](const Layout& layout, const Value& first) {
    return where(row_index(k, layout) <= column_index(k, layout) + first, top(layout, first), 0)
        .to(Type::kF64);
  };
  for_product_columns(r, kept, take);
}

}  // namespace qrjit::templates
