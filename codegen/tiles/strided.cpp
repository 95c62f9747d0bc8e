#include "codegen/tiles/strided.h"

#include "codegen/core/kernel.h"

namespace qrjit::codegen {
namespace {

void store_entries(const NumberTile& tile, const std::optional<Tile>& mask,
                   const std::function<Pointer(int row, int column)>& address) {
  for (int number = 0; number < tile.layout().registers(); ++number) {
    const auto [i, j] = tile.layout().offset(number);
    mask ? store_if(mask->at(i, j), address(i, j), tile.at(i, j).parts)
         : address(i, j).store(tile.at(i, j).parts);
  }
}

}  // namespace

void for_tiles(Kernel& k, const Value& first, const Value& end, const Value& step,
               const std::function<void(const Tile&)>& body) {
  const Variable next(k.constant(end.type(), first));
  for (const int length : {4, 1}) {
    k.while_do([&] { return *next + (length - 1) * step < end; },
               [&] {
                 body(Tile::of(own_layout(length), [&](int i, int) { return *next + i * step; }));
                 next.set(*next + length * step);
               });
  }
}

void for_places(Kernel& k, const Value& rows, const Value& columns, const Value& by_rows,
                const std::function<void(const Tile&, const Tile&)>& body) {
  const Value line = where(by_rows, columns, rows);
  for_tiles(k, k.thread(), rows * columns, k.threads(), [&](const Tile& indices) {
    const Tile along = map(std::modulus<>(), indices, line).to(Type::kI32);
    const Tile across = map(std::divides<>(), indices, line).to(Type::kI32);
    body(where(by_rows, across, along), where(by_rows, along, across));
  });
}

StridedVector StridedVector::shared(Kernel& k, Type part, int parts, int count, int run) {
  return {allocate_shared(k, part, count * parts), run * parts, parts, run};
}

Pointer StridedVector::address(const Value& i) const {
  return run == 1 ? start + i * stride : start + i / run * stride + i % run * parts;
}

Number StridedVector::load(const Value& i) const {
  return {parts == 1 ? Values{address(i).load()} : address(i).load(parts)};
}

Number StridedVector::load_if(const Value& condition, const Value& i) const {
  return {codegen::load_if(condition, address(i), parts)};
}

void StridedVector::store_if(const Value& condition, const Value& i, const Number& x) const {
  codegen::store_if(condition, address(i), x.parts);
}

NumberTile StridedVector::load(const Tile& indices) const {
  return {indices.layout(), [&](int i, int j) { return load(indices.at(i, j)); }};
}

void StridedVector::store(const Tile& indices, const NumberTile& tile,
                          const std::optional<Tile>& mask) const {
  store_entries(tile, mask, [&](int i, int j) { return address(indices.at(i, j)); });
}

NumberTile StridedVector::load_runs(const Tile& runs) const {
  Values values;
  for (const Value& index : runs.entries())
    std::ranges::copy((start + index * stride).load(run * parts), std::back_inserter(values));
  return {own_layout(runs.size(kRows) * run), values};
}

void StridedVector::store_runs(const Tile& runs, const NumberTile& tile,
                               const std::optional<Value>& condition) const {
  for (int i = 0; i < runs.size(kRows); ++i) {
    const Pointer to = start + runs.at(i, 0) * stride;
    const Values values = tile.slice(kRows, i * run, run).values();
    condition ? codegen::store_if(*condition, to, values) : to.store(values);
  }
}

StridedMatrix StridedMatrix::from_column(const Value& j) const {
  return {column(j).start, row_stride, column_stride, parts, run};
}

NumberTile StridedMatrix::load(const Tile& row, const Tile& column, const std::optional<Tile>& mask) const {
  return {row.layout(), [&](int i, int j) {
            const StridedVector from = this->column(column.at(i, j));
            return mask ? from.load_if(mask->at(i, j), row.at(i, j)) : from.load(row.at(i, j));
          }};
}

void StridedMatrix::store(const Tile& row, const Tile& column, const NumberTile& tile,
                          const std::optional<Tile>& mask) const {
  store_entries(tile, mask,
                [&](int i, int j) { return this->column(column.at(i, j)).address(row.at(i, j)); });
}

}  // namespace qrjit::codegen
