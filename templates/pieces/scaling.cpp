#include "templates/pieces/scaling.h"

#include "codegen/groups/crew.h"

namespace qrjit::templates {
namespace {

Value biased_exponent(const Value& x) {
  return (x.bits_as(integer_like(x.type())) >> traits(x.type()).fraction_bits).to(Type::kI32);
}

}  // namespace

ColumnScale::ColumnScale(Type type, const Value& wanted_shift) {
  const int bias = traits(type).exponent_bias;
  const Value shift = max(min(wanted_shift, bias - 1), 1 - bias);
  factor = power_of_two(shift, type);
  inverse = power_of_two(-shift, type);
}

ColumnScale::ColumnScale(const Value& largest, const Value& exponent)
    : ColumnScale(largest.type(),
                  exponent + traits(largest.type()).exponent_bias - biased_exponent(largest)) {}

ColumnScale ColumnScale::of_norm(const Value& squares, int exponent) {
  return {Type::kF32,
          exponent + (traits(Type::kF64).exponent_bias + 1) / 2 - (biased_exponent(squares) + 1) / 2};
}

Value largest_magnitude(const Values& values) {
  Values magnitudes;
  for (const Value& value : values) magnitudes.push_back(abs(value));
  return reduce(magnitudes, max);
}

Value size_key(const Value& x) {
  const Values words = to_words({x});
  const Value high = words.back() & 0x7fffffff;
  return words.size() == 1 ? high : high | (words[0] != 0).to(Type::kI32);
}

Value largest_key(const Values& values) {
  Values keys;
  for (const Value& value : values) keys.push_back(size_key(value));
  return reduce(keys, max);
}

Value from_size_key(const Value& key, Type type) {
  return (key.to(integer_like(type)) << (8 * size_bytes(type) - 32)).bits_as(type);
}

RowSizes::RowSizes(const Group& group, int rows)
    : largest_(Tile::filled(group.kernel(), group.fragments(rows, 8), Type::kI32, 0)) {}

void RowSizes::add(const Tile& tile) const {
  const Tile keys = map(size_key, tile);
  Tile largest = *largest_;
  for (int column = 0; column < tile.size(kColumns); column += 8)
    largest = map(max, largest, keys.slice(kColumns, column, 8));
  largest_.set(largest);
}

void RowSizes::publish(const Pointer& keys, const Value& count) const {
  const Tile largest = reduce(*largest_, kColumns, max);
  Kernel& k = largest.kernel();
  for_each(
      [&](const Value& key, const Value& row) {
        raise_to((k.thread() % 4 == 0) & (row < count) & (key > 0), keys + row, key);
      },
      largest, row_index(k, largest.layout()));
}

void SmallestEntry::add(const Tile& tile) const {
  word_.set(max(*word_, reduce(map(word_of, tile).entries(), max)));
}

void SmallestEntry::publish(const Pointer& word) const {
  const Crew warp(word.kernel(), 32);
  raise_to(warp.lane() == 0, word, warp.reduce({*word_}, max)[0]);
}

}  // namespace qrjit::templates
