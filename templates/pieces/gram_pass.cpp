#include "templates/pieces/gram_pass.h"

namespace qrjit::templates {
namespace {

enum Filling { kZero, kOnlyInTop, kAlsoBelow };

// The least part of a column's square that the elimination can tell from its own rounding errors.
constexpr double kResolution = 0x1p-44;

}  // namespace

GramPass::GramPass(Kernel& k, Type element, int width)
    : k_(k),
      element_(element),
      width_(width),
      elimination_(k, element, width),
      fillings_(allocate_shared(k, Type::kI32, width)),
      negligible_(allocate_shared(k, Type::kF64, width)),
      first_tail_(allocate_shared(k, Type::kI32, 1)) {}

Value GramPass::run(const Inputs& inputs) const {
  const Value c = k_.thread() % width_;
  const Value may_vanish = inputs.negligible > inputs.square * kResolution;
  const Value is_partial = any_in_block((inputs.begin > 0) | (inputs.end < width_) | inputs.is_zero_below |
                                        may_vanish | !inputs.is_finite);
  const Value filling =
      where(inputs.is_zero, int{kZero}, where(inputs.is_zero_below, int{kOnlyInTop}, int{kAlsoBelow}));
  store_if(k_.thread() < width_, fillings_ + c, {filling});
  const Variable has_nan(k_, false);
  k_.if_then(is_partial, [&] {
    store_if(k_.thread() == 0, first_tail_, {k_.constant(Type::kI32, width_)});
    store_if(k_.thread() < width_, negligible_ + c,
             {where(may_vanish, min(inputs.negligible, inputs.square * (1 / growth_limit(element_))), 0)});
    has_nan.set(any_in_block(!inputs.is_finite));
    find_first_tail(inputs);
    sync_block(k_);
  });
  // Columns that are zero, and those before the first with anything below its diagonal, are known to need no
  // reflection. They would fail the test, or lose the bits that LAPACK leaves alone.
  const auto reflects = [&](const Value& j, const Value& square_left) {
    return (j >= first_tail_.load()) & ((fillings_ + j).load() != int{kZero}) &
           !(abs(square_left) < (negligible_ + j).load());
  };
  const Elimination::Verdict verdict =
      elimination_.run({.gram = inputs.gram,
                        .top = [&](const Layout& layout) { return inputs.top(layout).to(Type::kF64); },
                        .square = where(c >= inputs.begin, inputs.square, 0),
                        .choice = Elimination::Choice{is_partial, inputs.begin, inputs.end, reflects}});
  // The first column cannot cancel, whatever rounding makes of its test.
  const Value accepted =
      where(*has_nan, inputs.end, min(max(verdict.first_failure, inputs.begin + 1), inputs.end));
  k_.if_then(verdict.may_lack_a_tail & (accepted == inputs.end), [&] { undo_idle_reflections(); });
  return accepted;
}

void GramPass::adopt(const StoredTile& top) const {
  k_.loop(k_.thread(), width_ * width_, k_.threads(), [&](const Value& i) {
    const Place<Value> place = {i / width_, i % width_};
    const Value entry = top.address(place).load().to(Type::kF64);
    store_if(place[kRows] <= place[kColumns], triangle().address(place), {entry});
    packed().address(place).store(
        where(place[kRows] > place[kColumns], entry, (place[kRows] == place[kColumns]).to(Type::kF64)));
  });
  sync_block(k_);
}

void GramPass::find_first_tail(const Inputs& inputs) const {
  lower_to((k_.thread() < width_) & (k_.thread() >= inputs.begin) & !inputs.is_zero_below, first_tail_,
           k_.thread());
  const Layout layout = Layout::runs(width_, width_, k_.threads(), 1).t();
  const Tile column = column_index(k_, layout);
  const Tile with_tail = where((row_index(k_, layout) > column) & (inputs.top(layout) != 0), column, width_);
  const Value first = reduce(with_tail.entries(), min);
  lower_to(first < width_, first_tail_, first);
}

// Where a tail turned out to be zero, the reflection only negated a row. LAPACK makes none.
void GramPass::undo_idle_reflections() const {
  sync_block(k_);
  k_.loop(warp_index(k_), width_, k_.warps(), [&](const Value& j) {
    const auto for_own = [&](const std::function<void(const Value& i)>& body) {
      for (int first = 0; first < width_; first += 32) body(first + lane_index(k_) % width_);
    };
    Value has_tail = false;
    for_own([&](const Value& i) {
      has_tail = has_tail | ((packed().address({i, j}).load() != 0) &
                             ((i > j) | ((fillings_ + i).load() == int{kAlsoBelow})));
    });
    const Pointer tau = elimination_.taus() + j;
    const Value is_idle = (!any_lane(has_tail)) & (tau.load() != 0) & (lane_index(k_) < width_);
    sync_warp(k_);
    k_.if_then(is_idle, [&] {
      for_own([&](const Value& i) {
        const Pointer entry = triangle().address({j, i});
        store_if(i >= j, entry, {-entry.load()});
      });
      store_if(lane_index(k_) == 0, tau, {k_.constant(Type::kF64, 0)});
    });
  });
  sync_block(k_);
}

}  // namespace qrjit::templates
