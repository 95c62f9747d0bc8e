#include "templates/flat/kernel.h"

#include <bit>
#include <numeric>

#include "templates/pieces/reflector.h"
#include "templates/pieces/scaling.h"
#include "templates/size_class.h"

namespace qrjit::templates {
namespace {

constexpr int kBytesPerTurn = 64;

Values column_of(const Tile& tile, int offset) {
  Values column;
  for (int i = 0; i < tile.size(kRows); ++i) column.push_back(tile.at(i, offset));
  return column;
}

// One thread's reflectors. Each takes a column of A, and gives that of H.
class Reflectors {
 public:
  // Makes the next one.
  Values add(Values column) {
    const size_t j = made_.size();
    const Value unscale = scale_and_reflect(column);
    const ColumnRecord record(unscale.kernel(), unscale.type());
    if (j + 1 < column.size()) record.note(true, boosted(column, j, record));
    column[j] = record.diagonal(column[j]);
    for (size_t i = 0; i < column.size(); ++i)
      column[i] = column[i] * (i <= j ? unscale : record.tail_factor());
    made_.push_back({column, record.tau()});
    return column;
  }

  Values apply(Values column) const {
    const Value unscale = scale_and_reflect(column);
    for (Value& x : column) x = x * unscale;
    return column;
  }

  const Value& tau(int j) const { return made_[j].tau; }

 private:
  struct Made {
    Values h;
    Value tau;
  };

  static Reflector boosted(Values& column, size_t j, const ColumnRecord& record) {
    Kernel& k = column[0].kernel();
    const std::vector<Variable> rest(column.begin() + j, column.end());
    std::optional<Reflector> reflector;
    k.repeat([&] {
      for (size_t i = j; i < column.size(); ++i) column[i] = *rest[i - j];
      const Values tail(column.begin() + j + 1, column.end());
      Value squares = Reflector::tail_marker(tail);
      for (const Value& x : tail) squares = fma(x, x, squares);
      reflector.emplace(column[j], squares);
      k.if_then(reflector->too_small(), [&] {
        const Value factor = record.note_boost(true);
        for (const Variable& x : rest) x.set(*x * factor);
      });
      return reflector->too_small();
    });
    return *reflector;
  }

  // Returns the factor that undoes the scaling. The last row's reflector has no tail.
  Value scale_and_reflect(Values& column) const {
    const ColumnScale scale(from_size_key(largest_key(column), column[0].type()), kCrewExponent);
    for (Value& x : column) x = x * scale.factor;
    for (size_t j = 0; j < std::min(made_.size(), column.size() - 1); ++j) {
      const Values& v = made_[j].h;
      Value dot = v[j + 1] * column[j + 1];
      for (size_t i = j + 2; i < column.size(); ++i) dot = fma(v[i], column[i], dot);
      const Value step = -made_[j].tau * (dot + column[j]);
      column[j] = column[j] + step;
      for (size_t i = j + 1; i < column.size(); ++i) column[i] = fma(v[i], step, column[i]);
    }
    return scale.inverse;
  }

  std::vector<Made> made_;
};

}  // namespace

FlatGeometry::FlatGeometry(const Problem& problem, const Config& config)
    : element(value_type(problem.scalar)),
      lanes(config.params.at("lanes")),
      rows(largest_of_class(problem).m == 1 ? 1 : static_cast<int>(round_up(largest_of_class(problem).m, 2))),
      columns_per_turn(static_cast<int>(
          std::min<int64_t>(kBytesPerTurn / (rows * size_bytes(element)),
                            std::bit_ceil<uint64_t>(ceil_div(largest_of_class(problem).n - rows, lanes))))) {}

void factor_flat(Kernel& k, const FlatGeometry& geometry, const CrewMatrices& mine) {
  const int rows = geometry.rows;
  const Value lane = k.thread() % geometry.lanes;
  const Tile square = load(mine.a, Layout({{rows, kRows, 1}, {rows, kColumns, 1}}, {}));
  sync_block(k);  // H may overwrite it.

  Reflectors reflectors;
  for (int j = 0; j < rows; ++j) {
    const Tile h(Layout({{rows, kRows, 1}}, {}), reflectors.add(column_of(square, j)));
    store(mine.h.from(0, j).until(kColumns, (lane == 0).to(Type::kI32)), h);
    mine.store_tau(lane == 0, j, reflectors.tau(j));
  }

  const int run = std::gcd(rows, 16 / size_bytes(geometry.element));
  const Layout layout(
      {{run, kRows, 1}, {rows / run, kRows, run}, {geometry.columns_per_turn, kColumns, geometry.lanes}},
      {{geometry.lanes, kColumns, 1}});
  k.loop(rows, mine.a.size[kColumns], layout.size(kColumns), [&](const Value& first) {
    const Tile columns = load(mine.a.from(0, first), layout);
    Values results;
    for (int c = 0; c < layout.size(kColumns); c += geometry.lanes)
      std::ranges::copy(reflectors.apply(column_of(columns, c)), std::back_inserter(results));
    store_widest(mine.h.from(0, first), Tile(layout, results));
  });
}

}  // namespace qrjit::templates
