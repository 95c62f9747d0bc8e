#include "codegen/tiles/number_tile.h"

#include <algorithm>

#include "codegen/core/kernel.h"

namespace qrjit::codegen {
namespace {

// `start` plus `count` terms, which `add` adds one by one to enough partial sums to cover its latency.
Number sum(int count, const Number& start, const std::function<Number(int i, const Number& so_far)>& add) {
  const int chains = std::clamp((count + 5) / 6, 1, 4);
  const Value zero = start.real().kernel().constant(start.real().type(), 0);
  std::vector<Number> partial(chains, {Values(start.parts.size(), zero)});
  partial.at(0) = start;
  for (int i = 0; i < count; ++i) partial[i % chains] = add(i, partial[i % chains]);
  Number total;
  for (size_t part = 0; part < start.parts.size(); ++part) {
    Values terms;
    for (const Number& chain : partial) terms.push_back(chain.parts[part]);
    total.parts.push_back(reduce(terms, std::plus<>()));
  }
  return total;
}

const Value& repeated(const Tile& tile, int row, int column) {
  return tile.at(tile.size(kRows) == 1 ? 0 : row, tile.size(kColumns) == 1 ? 0 : column);
}

// A row with `function` of each column's offset and parts.
Tile of_columns(const NumberTile& tile, const std::function<Value(int, const Values&)>& function) {
  return NumberTile(tile.layout().shortened(kRows, 1),
                    [&](int, int column) {
                      Values values;
                      for (int row = 0; row < tile.size(kRows); ++row)
                        std::ranges::copy(tile.at(row, column).parts, std::back_inserter(values));
                      return Number{{function(column, values)}};
                    })
      .part(0);
}

}  // namespace

NumberTile::NumberTile(const Layout& layout, const std::function<Number(int row, int column)>& entry)
    : layout_(layout) {
  for (int i = 0; i < layout.registers(); ++i) entries_.push_back(std::apply(entry, layout.offset(i)));
}

NumberTile::NumberTile(const Layout& layout, const Values& values) : layout_(layout) {
  const auto parts = std::ssize(values) / layout.registers();
  for (auto first = values.begin(); first != values.end(); first += parts)
    entries_.push_back({Values(first, first + parts)});
}

NumberTile NumberTile::filled(const Layout& layout, const Number& entry) {
  return {layout, [&](int, int) { return entry; }};
}

NumberTile NumberTile::from_real(const Tile& real, int parts) {
  return {real.layout(), [&](int i, int j) { return Number::from_real(real.at(i, j), parts); }};
}

Tile NumberTile::part(int index) const {
  Values entries;
  for (const Number& entry : entries_) entries.push_back(entry.parts[index]);
  return {layout_, entries};
}

Values NumberTile::values() const {
  Values values;
  for (const Number& entry : entries_) std::ranges::copy(entry.parts, std::back_inserter(values));
  return values;
}

Number NumberTile::zero() const {
  const Value& like = entries_[0].real();
  return Number::from_real(like.kernel().constant(like.type(), 0), parts());
}

NumberTile NumberTile::slice(Axis axis, int first, int size) const {
  return {layout_.shortened(axis, size), [&](int row, int column) {
            return axis == kRows ? at(first + row, column) : at(row, first + column);
          }};
}

NumberTile NumberTile::with_last(const NumberTile& columns) const {
  const int first = size(kColumns) - columns.size(kColumns);
  return {layout_, [&](int i, int j) { return j < first ? at(i, j) : columns.at(i, j - first); }};
}

NumberTile NumberTile::map(const std::function<Number(const Number&)>& function) const {
  return {layout_, [&](int row, int column) { return function(at(row, column)); }};
}

NumberTile NumberTile::map(const std::function<Number(const Number&, const Value&)>& function,
                           const Tile& other) const {
  return {layout_, [&](int i, int j) { return function(at(i, j), repeated(other, i, j)); }};
}

NumberTile operator*(const NumberTile& tile, const Tile& factors) {
  return tile.map([](const Number& x, const Value& factor) { return x * factor; }, factors);
}

NumberTile operator*(const NumberTile& tile, const Value& factor) {
  return tile.map([&](const Number& x) { return x * factor; });
}

NumberTile operator*(const NumberTile& tile, const Number& factor) {
  return tile.map([&](const Number& x) { return x * factor; });
}

NumberTile conj_if(const Value& condition, const NumberTile& tile) {
  return tile.map([&](const Number& x) { return conj_if(condition, x); });
}

NumberTile where(const Tile& condition, const NumberTile& if_true, const NumberTile& if_false) {
  return {if_true.layout(), [&](int i, int j) {
            return where(repeated(condition, i, j), if_true.at(i, j), if_false.at(i, j));
          }};
}

NumberTile where(const Tile& condition, const NumberTile& if_true, const Number& if_false) {
  return where(condition, if_true, NumberTile::filled(if_true.layout(), if_false));
}

NumberTile where(const Tile& condition, const Number& if_true, const NumberTile& if_false) {
  return where(condition, NumberTile::filled(if_false.layout(), if_true), if_false);
}

NumberTile adjoint_times(const NumberTile& column, const NumberTile& tile) {
  return add_adjoint_times(NumberTile::filled(tile.layout().shortened(kRows, 1), tile.zero()), column, tile);
}

NumberTile add_adjoint_times(const NumberTile& row, const NumberTile& column, const NumberTile& tile) {
  return {row.layout(), [&](int, int j) {
            return sum(tile.size(kRows), row.at(0, j), [&](int i, const Number& so_far) {
              return fma(conj(column.at(i, 0)), tile.at(i, j), so_far);
            });
          }};
}

NumberTile add_product(const NumberTile& tile, const NumberTile& column, const NumberTile& row) {
  return {tile.layout(), [&](int i, int j) { return fma(row.at(0, j), column.at(i, 0), tile.at(i, j)); }};
}

NumberTile add_product(const NumberTile& tile, const NumberTile& column, const Number& multiple) {
  return {tile.layout(), [&](int i, int j) { return fma(column.at(i, 0), multiple, tile.at(i, j)); }};
}

Tile squared_norms(const NumberTile& tile) {
  const Layout row = tile.layout().shortened(kRows, 1);
  return add_squared_norms({row, Values(row.registers(), tile.zero().real())}, tile);
}

Tile add_squared_norms(const Tile& row, const NumberTile& tile) {
  return of_columns(tile, [&](int column, const Values& x) {
    return sum(static_cast<int>(x.size()), {{row.at(0, column)}},
               [&](int i, const Number& so_far) { return Number{{fma(x[i], x[i], so_far.real())}}; })
        .real();
  });
}

Tile largest_parts(const NumberTile& tile) {
  return of_columns(tile, [](int, Values values) {
    for (Value& value : values) value = abs(value);
    return reduce(values, max);
  });
}

NumberTileVariable::NumberTileVariable(const NumberTile& initial) {
  for (int i = 0; i < initial.parts(); ++i) parts_.emplace_back(initial.part(i));
}

NumberTile NumberTileVariable::operator*() const {
  std::vector<Tile> parts;
  for (const TileVariable& part : parts_) parts.push_back(*part);
  return {parts[0].layout(), [&](int row, int column) {
            Number entry;
            for (const Tile& part : parts) entry.parts.push_back(part.at(row, column));
            return entry;
          }};
}

void NumberTileVariable::set(const NumberTile& tile) const {
  for (int i = 0; i < tile.parts(); ++i) parts_.at(i).set(tile.part(i));
}

NumberMatrix NumberMatrix::from(const Value& row, const Value& column) const {
  return {
      contiguous_axis() == kRows ? of_parts.from(row * parts, column) : of_parts.from(row, column * parts),
      parts};
}

void NumberMatrix::with_widest_runs(int length, const std::function<void(int run)>& body) const {
  const int bytes = size_bytes(of_parts.start.element());
  const int widest = 16 / (bytes * parts);
  if (widest == 1 || length % widest != 0) return body(1);
  const Value all = of_parts.start.address().bits_as(Type::kI64) | (of_parts.ld * bytes) |
                    (of_parts.size[contiguous_axis()] * bytes);
  all.kernel().if_else((all.to(Type::kI32) & 15) == 0, [&] { body(widest); }, [&] { body(1); });
}

NumberTile load(const NumberMatrix& from, const Layout& layout, int run) {
  return {
      layout,
      load_runs(from.of_parts, layout.split(from.contiguous_axis(), from.parts), run * from.parts).entries()};
}

void store(const NumberMatrix& to, const NumberTile& tile, int run) {
  store_runs(to.of_parts, {tile.layout().split(to.contiguous_axis(), to.parts), tile.values()},
             run * to.parts);
}

}  // namespace qrjit::codegen
