#include "templates/registers/image.h"

#include <bit>

namespace qrjit::templates::registers {

Image::Image(Kernel& k, const Geometry& geometry)
    : geometry_(geometry),
      start_(allocate_shared(k, geometry.part, geometry.crews_per_block() * geometry.image_parts) +
             k.thread() / geometry.lanes * geometry.image_parts),
      notes_(geometry.columns + geometry.sides) {}

Image::Image(const Image& earlier, const Geometry& geometry)
    : geometry_(geometry),
      start_(Pointer(uniform(earlier.start_.address()), geometry.part) +
             lane_index(earlier.start_.kernel()) / geometry.lanes * geometry.image_parts),
      notes_(geometry.columns + geometry.sides) {}

Pointer Image::at(const Value& row, const Value& column) const {
  return start_ + column * (geometry_.image_ld * geometry_.parts) + row * geometry_.parts;
}

Number Image::load_if(const Value& condition, const Value& row, const Value& column) const {
  return {codegen::load_if(condition, at(row, column), geometry_.parts)};
}

void Image::store_if(const Value& condition, const Value& row, const Value& column, const Number& x) const {
  codegen::store_if(condition, at(row, column), x.parts);
}

void Image::in_pieces(int height, const std::function<void(int first, int count)>& access) const {
  for (int left = height * geometry_.parts; left > 0;) {
    const int count = std::min<int>(16 / size_bytes(geometry_.part), std::bit_floor<unsigned>(left));
    access(height * geometry_.parts - left, count);
    left -= count;
  }
}

void Image::store_column_if(const Value& condition, const Value& j, const NumberTile& column) const {
  const Values values = column.values();
  in_pieces(column.size(kRows), [&](int first, int count) {
    codegen::store_if(condition, at(j, j) + first,
                      Values(values.begin() + first, values.begin() + first + count));
  });
}

NumberTile Image::column(const Value& j, int height) const {
  Values values;
  in_pieces(height, [&](int first, int count) {
    std::ranges::copy((at(j, j) + first).load(count), std::back_inserter(values));
  });
  return {Geometry::column(height), [&](int row, int) {
            const auto first = values.begin() + std::ptrdiff_t{row} * geometry_.parts;
            return Number{Values(first, first + geometry_.parts)};
          }};
}

NumberTile Image::kept(const NumberTile& x, const Value& j, const Layout& tile) const {
  if (geometry_.keeps_reflector(tile)) return x;
  sync_warp(start_.kernel());  // Or the compiler would keep it all the same.
  return column(j, x.size(kRows));
}

void Image::finish_column(const Value& j, const ColumnRecord& record, const Value& scale) const {
  const Value has_reflector = (j >= 0) & (j < geometry_.steps);
  const Number held = load_if(has_reflector, j, j);
  store_if(has_reflector, j, notes_, record.tau(held));
  store_if(has_reflector, j + geometry_.steps, notes_, record.tail_factor(held));
  store_if(has_reflector, j, j, Number::from_real(record.diagonal(held.real()) * scale, geometry_.parts));
}

}  // namespace qrjit::templates::registers
