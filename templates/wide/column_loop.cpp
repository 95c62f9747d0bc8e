// A warp holds every eighth column in registers, with all the block's rows, so a step is one sum over the
// team. Every warp also keeps the pivot column. It gets the next one as it was before the step, and reflects
// that itself, so that no second barrier is needed.
//
// The columns are scaled to the top of the range, where a product with the smallest tail cannot underflow.
// The tail's own squares are summed at two scales. So no step has to be tried again.

#include "templates/wide/column_loop.h"

#include "codegen/groups/crew.h"
#include "codegen/groups/step_sums.h"
#include "templates/pieces/reflector.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;
constexpr int kWarps = WideGeometry::kGroups * WideGeometry::kGroupWarps;
constexpr int kHeld = kWidth / kWarps;
// After the columns' products come copies of the sum of the magnified squares.
constexpr int kSums = WideGeometry::kStepSums;
constexpr int kTopExponent = 60;
// A column whose squares are below the first is magnified by the second.
constexpr double kSmallSquares = 0x1p-50;
constexpr double kMagnifier = 0x1p85;

// What the lanes after those of the warp's own columns look after.
enum Lane { kPivot = kHeld, kNext, kMagnified };

Layout column_layout(int tiles) { return {{{2, kRows, 1}, {tiles, kRows, kWidth}}, {{32, kRows, 2}}}; }

// Among the sums, and in the pivot row.
Value position_of(const Value& column) { return column % kWarps * kHeld + column / kWarps; }

Value own_dot(const Tile& a, const Tile& b) {
  Values sums = {a.entries()[0] * b.entries()[0], a.entries()[1] * b.entries()[1]};
  for (int i = 2; i < a.layout().registers(); ++i)
    sums[i % 2] = fma(a.entries()[i], b.entries()[i], sums[i % 2]);
  return sums[0] + sums[1];
}

Tile minus_product(const Tile& c, const Tile& v, const Value& w) {
  return map([&](const Value& x, const Value& y) { return fma(-y, w, x); }, c, v);
}

class Steps {
 public:
  Steps(const ColumnLoop& loop, const Value& begin)
      : k_(loop.worker.k),
        loop_(loop),
        begin_(begin),
        layout_(column_layout(loop.worker.tiles() + 1)),
        warp_(warp_index(k_)),
        lane_(lane_index(k_)),
        sums_(loop.worker.team, kSums, loop.scratch,
              loop.worker.team_words() + loop.worker.launch.geometry.tagged_word()),
        pivot_(loaded(begin & -2)) {
    for (int i = 0; i < kHeld; ++i) held_.emplace_back(loaded(warp_ + i * kWarps));
  }

  // To make their number even, the first step may be idle.
  void run() const {
    const Value first = begin_ & -2;
    k_.loop(first, kWidth, 1, [&](const Value& j) {
      offer(j, j - first);
      sums_.send(j - first);
      reflect(j, j - first);
    });
    sums_.finish(kWidth - first);
    sync_block(k_);
  }

 private:
  // The top comes first.
  void for_tiles(const Value& j,
                 const std::function<void(int, const StoredTile& column, const Tile& is_there)>& body) const {
    const WideWorker& worker = loop_.worker;
    for (int i = 0; i <= worker.tiles(); ++i) {
      const Value tile = i == 0 ? k_.constant(Type::kI32, worker.tiles()) : loop_.first_tile + (i - 1);
      const Value is_there = i == 0 ? Value(true) : tile < loop_.end_tile;
      body(i, worker.leaving(tile).slice(kColumns, j, 1),
           Tile::filled(k_, column_layout(1), Type::kBool, is_there));
    }
  }

  Tile loaded(const Value& j) const {
    Values entries;
    for_tiles(j, [&](int, const StoredTile& column, const Tile& is_there) {
      std::ranges::copy(load(column, column_layout(1), is_there).entries(), std::back_inserter(entries));
    });
    return Tile(layout_, entries) * power_of_two(kTopExponent - loop_.norm_exponent, Type::kF32);
  }

  // They take two buffers in turn.
  Pointer pivot_row(const Value& j) const {
    return loop_.scratch + sums_.words() + (j & 1) * (kWidth + layout_.size(kRows));
  }
  StoredTile next_column(const Value& j) const {
    return StoredTile(pivot_row(j) + kWidth, 1, layout_.size(kRows)).t();
  }

  // A tile that is `in_top` in the top's rows.
  Tile with_top(const Tile& column,
                const std::function<Tile(const Tile& top, const Tile& row)>& in_top) const {
    const Tile top = in_top(column.slice(kRows, 0, kWidth), row_index(k_, column_layout(1)));
    return Tile::of(layout_, [&](int row, int) { return (row < kWidth ? top : column).at(row, 0); });
  }

  // Finished columns are skipped, in bundles long enough to be worth a branch.
  void for_live(const Value& j, const std::function<void(int)>& body) const {
    const int bundle = loop_.worker.launch.geometry.slots == 1 ? 4 : 2;
    for (int first = kHeld - bundle; first >= 0; first -= bundle) {
      k_.if_then(first + bundle == kHeld ? Value(true) : j < (first + bundle) * kWarps, [&] {
        for (int i = first; i < first + bundle; ++i) body(i);
      });
    }
  }

  void offer(const Value& j, const Value& step) const {
    const Value next = min(j + 1, kWidth - 1);
    k_.if_then(warp_ == next % kWarps, [&] {
      with_tile(held_, next / kWarps, [&](const TileVariable& column) { store(next_column(j), *column); });
    });
    const Tile tail = with_top(*pivot_, [&](const Tile& top, const Tile& row) {
      return where((row > j) & loop_.holds_top, top, 0);
    });
    std::vector<Variable> dots;
    for (int i = 0; i < kHeld; ++i) dots.emplace_back(k_.constant(Type::kF32, 0));
    for_live(j, [&](int i) { dots[i].set(own_dot(tail, *held_[i])); });

    Values terms;
    Values row;
    for (int i = 0; i < kHeld; ++i) {
      terms.push_back(*dots[i]);
      row.push_back(where((j & 1) == 0, (*held_[i]).at(0, 0), (*held_[i]).at(1, 0)));
    }
    const Crew crew(k_, 32 / StepSums::kParts);
    const Tile magnified = tail * kMagnifier;
    const Value squares = crew.reduce({own_dot(magnified, magnified)}, std::plus<>())[0];
    const Pointer part = sums_.part(step, lane_ / crew.lanes()) + crew.lane();
    (part + warp_ * kHeld).store(crew.scattered(terms, std::plus<>()));
    store_if((warp_ == 0) & (crew.lane() < kSums - kWidth), part + kWidth, {squares});
    for (int i = 0; i < kHeld; i += 4)
      store_if(lane_ == j / 2, pivot_row(j) + warp_ * kHeld + i, {row.begin() + i, row.begin() + i + 4});
  }

  // C -= v w'. With no tail it does nothing.
  void reflect(const Value& j, const Value& step) const {
    const Value column = where(lane_ < int{kPivot}, warp_ + lane_ * kWarps,
                               where(lane_ == int{kPivot}, j, min(j + 1, kWidth - 1)));
    const Value in_row = (pivot_row(j) + position_of(column)).load();
    const Value alpha = (pivot_row(j) + position_of(j)).load();
    const Tile next = load(next_column(j), layout_);
    const Value sum = sums_.total(step, where(lane_ == int{kMagnified}, kWidth, position_of(column)));

    const Value squares = shuffle(sum, int{kPivot});
    const Value magnified = shuffle(sum, int{kMagnified});
    const Value is_small = fma(alpha, alpha, squares) < kSmallSquares;
    const Value boost = where(is_small, k_.constant(Type::kF32, kMagnifier), 1);
    const Value tail_squares = where(is_small, magnified, max(squares, Reflector::tail_marker(Type::kF32)));
    const Reflector h(alpha * boost, where((magnified != 0) & (j >= begin_), tail_squares, 0));
    const Value factor = where(h.reflects(), quick_divide(boost, h.pivot()), 0);
    const Value tau = where(h.reflects(), quick_divide(h.pivot(), -h.beta()), 0);
    const Value w = where(column > j, tau * fma(sum, factor, in_row), 0);

    const Tile x = *pivot_;
    const Tile v = with_top(x * factor, [&](const Tile& top, const Tile& row) {
      return where(row > j, top, (row == j).to(Type::kF32));
    });
    Values weights;
    for (int i = 0; i < kHeld; ++i) weights.push_back(shuffle(w, i));
    pivot_.set(minus_product(next, v, shuffle(w, int{kNext})));
    for_live(j, [&](int i) { held_[i].set(minus_product(*held_[i], v, weights[i])); });

    k_.if_then((warp_ == j % kWarps) & (j >= begin_), [&] {
      const Value beta = h.beta() * where(is_small, k_.constant(Type::kF32, 1 / kMagnifier), 1);
      const Tile result = with_top(v, [&](const Tile& top, const Tile& row) {
        const Tile r = where((row == j) & h.reflects(), beta, x.slice(kRows, 0, kWidth));
        return where(row > j, top, r * power_of_two(loop_.norm_exponent - kTopExponent, Type::kF32));
      });
      for_tiles(j, [&](int i, const StoredTile& to, const Tile& is_there) {
        store(to, result.slice(kRows, i * kWidth, kWidth), is_there);
      });
      store_if(lane_ == 0, loop_.taus + j, {tau.to(Type::kF64)});
    });
  }

  Kernel& k_;
  const ColumnLoop& loop_;
  Value begin_;
  Layout layout_;
  Value warp_;
  Value lane_;
  StepSums sums_;
  TileVariable pivot_;
  std::vector<TileVariable> held_;
};

}  // namespace

void ColumnLoop::run(const Value& begin) const { Steps(*this, begin).run(); }

}  // namespace qrjit::templates
