#include "codegen/tiles/dot.h"

#include <map>

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"
#include "codegen/primitives/warp.h"
#include "codegen/primitives/wgmma.h"

namespace qrjit::codegen {
namespace {

// Takes each 16x8 piece of a band's product as soon as it is traced, so that few are alive together.
using Consumer = std::function<void(int column, const Accumulator& piece)>;

Format format_of(const StoredTile& b) { return b.format(); }
Format format_of(const Tile& b) { return b.type() == Type::kF16x2 ? Format::kHalves : Format::kPlain; }

// Eight rows of eight columns.
Tile block_of(const StoredTile& b, int inner, int column) {
  return load(b.slice(kRows, inner, 8).slice(kColumns, column, 8), Layout::right_fragments(8, 8));
}

Tile block_of(const Tile& b, int inner, int column) {
  return {Layout::right_fragments(8, 8), {b.at(inner, column), b.at(inner + 1, column)}};
}

// The high and then the low halves of sixteen rows of eight columns.
std::array<Value, 4> halves_of(const StoredTile& b, int inner, int column) {
  return load_blocks(b.address({0, 0}, {inner, column}) + right_halves_offset(b),
                     b.contiguous_axis() == kColumns);
}

std::array<Value, 4> halves_of(const Tile& b, int inner, int column) {
  return {b.at(inner, column), b.at(inner + 8, column), b.at(inner + 1, column), b.at(inner + 9, column)};
}

// The product of 16 rows for each warp. The right factor is a StoredTile or a Tile.
template <class Right>
class BandProduct {
 public:
  BandProduct(const Tile& a, const Right& b, Entries entries, std::optional<Tile> start)
      : k_(a.kernel()),
        a_(a),
        b_(b),
        depth_(b.size(kRows)),
        columns_(b.size(kColumns)),
        entries_(entries),
        start_(std::move(start)) {}

  void trace(const Consumer& consume, const Kernel::Body& meanwhile) const {
    const Format format = format_of(b_);
    if constexpr (std::same_as<Right, StoredTile>) {
      if (is_split(format) && k_.isa() == Isa::kHopper && a_.layout().threads() == 128)
        return in_warpgroup(consume, meanwhile);
    }
    if (format == Format::kThirds) throw InternalError("thirds need a warpgroup on Hopper");
    is_split(format) ? in_halves(consume) : a_.type() == Type::kF64 ? in_doubles(consume) : in_tf32(consume);
    if (meanwhile) meanwhile();
  }

 private:
  // left_factor() leaves a pair's high halves in its first place, and the low ones in its second.
  FragmentA halves(int inner, int part) const {
    return {a_.at(0, inner + part), a_.at(8, inner + part), a_.at(0, inner + 8 + part),
            a_.at(8, inner + 8 + part)};
  }

  // mma_wide() wants inner indices t and t + 4 of a lane that holds 2t and 2t + 1. Both factors are permuted
  // alike, so the product is the same.
  FragmentA wide_a(int inner) const {
    return {a_.at(0, inner), a_.at(8, inner), a_.at(0, inner + 1), a_.at(8, inner + 1)};
  }

  Values wide_b(int inner, int column) const {
    Tile b = block_of(b_, inner, column);
    const Layout layout = b.layout();
    if (entries_ == Entries::kUpperTriangle && inner == column)
      b = where(row_index(k_, layout) <= column_index(k_, layout), b, 0);
    return b.to(a_.type()).entries();
  }

  // The fragments of each part of sixteen columns, largest first.
  std::vector<FragmentA> parts(int inner) const {
    if (b_.format() == Format::kHalves) return {halves(inner, 0), halves(inner, 1)};
    std::vector<FragmentA> fragments(3);
    for (int block = 0; block < 4; ++block) {
      const int row = block % 2 * 8;
      const int column = inner + block / 2 * 8;
      const std::array thirds = split_into_thirds(a_.at(row, column), a_.at(row, column + 1));
      for (int part = 0; part < 3; ++part) fragments[part][block] = thirds[part];
    }
    return fragments;
  }

  // A term's order is the sum of its parts' numbers.
  void in_warpgroup(const Consumer& consume, const Kernel::Body& meanwhile) const {
    const Pointer start = b_.address({0, 0});
    std::vector<std::vector<FragmentA>> a;
    for (int inner = 0; inner < depth_; inner += 16) a.push_back(parts(inner));
    std::vector<WgmmaTerm> terms;
    for (int order = static_cast<int>(a[0].size()) - 1; order >= 0; --order) {
      for (int inner = 0; inner < depth_; inner += 16) {
        for (int part = 0; part <= order; ++part) {
          terms.push_back({a[inner / 16][order - part],
                           {start, inner / 8 * 4 * b_.block_stride(kRows) + part * 4 * b_.low_offset(),
                            4 * b_.block_stride(kRows), 4 * b_.block_stride(kColumns),
                            b_.contiguous_axis() == kColumns}});
        }
      }
    }
    const WgmmaType type = b_.format() == Format::kHalves ? WgmmaType::kF16 : WgmmaType::kBf16;
    const Values sums = wgmma_sum(terms, type, columns_, meanwhile);
    for (int i = 0; i < columns_ / 2; i += 4)
      consume(2 * i, {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
  }

  void in_halves(const Consumer& consume) const {
    for (int column = 0; column < columns_; column += 8) {
      Accumulator sum = zero_accumulator(k_, Type::kF32);
      std::vector<FragmentB> highs;
      for (int inner = 0; inner < depth_; inner += 16) {
        const auto b = halves_of(b_, inner, column);
        highs.push_back({b[0], b[1]});
        sum = mma(halves(inner, 1), highs.back(), mma(halves(inner, 0), {b[2], b[3]}, sum));
      }
      for (int inner = 0; inner < depth_; inner += 16) sum = mma(halves(inner, 0), highs[inner / 16], sum);
      consume(column, sum);
    }
  }

  // The inner dimension is the outer loop, so that little of the left factor is split at a time.
  void in_tf32(const Consumer& consume) const {
    const auto split = [](auto high) {
      auto low = high;
      for (size_t i = 0; i < high.size(); ++i) {
        const Split parts = split_into_tf32(high[i]);
        high[i] = parts.high;
        low[i] = parts.low;
      }
      return std::array{high, low};
    };
    std::vector<Accumulator> totals;
    for (int column = 0; column < columns_; column += 8) totals.push_back(start_of(column));
    for (int inner = 0; inner < depth_; inner += 16) {
      const std::array a = {split(wide_a(inner)), split(wide_a(inner + 8))};
      for (int column = 0; column < columns_; column += 8) {
        Accumulator sum = zero_accumulator(k_, Type::kF32);
        std::array<FragmentB, 2> highs;
        for (int step = 0; step < 2; ++step) {
          const Values pair = wide_b(inner + 8 * step, column);
          const auto [high, low] = split(FragmentB{pair[0], pair[1]});
          highs[step] = high;
          sum = mma_wide(a[step][1], high, mma_wide(a[step][0], low, sum));
        }
        for (int step = 0; step < 2; ++step) sum = mma_wide(a[step][0], highs[step], sum);
        Accumulator& total = totals[column / 8];
        for (int i = 0; i < 4; ++i) total[i] = inner == 0 && !start_ ? sum[i] : total[i] + sum[i];
      }
    }
    for (int column = 0; column < columns_; column += 8) consume(column, totals[column / 8]);
  }

  Accumulator start_of(int column) const {
    Accumulator sum = zero_accumulator(k_, a_.type());
    if (start_) std::copy_n(start_->entries().begin() + column / 2, 4, sum.begin());
    return sum;
  }

  // A few pieces go together, since ptxas may have to move a left fragment into place for each run of uses.
  void in_doubles(const Consumer& consume) const {
    const int together = start_ ? columns_ : 32;
    for (int first = 0; first < columns_; first += together) {
      const int end = std::min(first + together, columns_);
      std::map<int, Accumulator> sums;
      for (int column = first; column < end; column += 8) sums[column] = start_of(column);
      for (int inner = 0; inner < depth_; inner += 8) {
        for (auto& [column, sum] : sums) {
          if (entries_ != Entries::kAll && inner > column) continue;
          const Values b = wide_b(inner, column);
          sum = mma_wide(wide_a(inner), {b[0], b[1]}, sum);
        }
      }
      for (const auto& [column, sum] : sums) consume(column, sum);
    }
  }

  Kernel& k_;
  const Tile& a_;
  const Right& b_;
  int depth_;
  int columns_;
  Entries entries_;
  std::optional<Tile> start_;
};

// `finish` makes each entry of the result from its register's number and the stored factors' product.
template <class Right>
Tile product(const Tile& a, const Right& b, Entries entries,
             const std::function<Value(int, const Value&)>& finish, const Tile* start = nullptr,
             const Kernel::Body& meanwhile = nullptr) {
  const int warps = a.layout().threads() / 32;
  if (a.layout() != Layout::fragments(a.size(kRows), b.size(kRows), warps))
    throw InternalError("the left factor of dot() has the wrong shape or layout");
  const Layout layout = Layout::fragments(a.size(kRows), b.size(kColumns), warps);
  Values results(layout.registers());
  for (int row = 0; row < a.size(kRows); row += 16 * warps) {
    const Tile band = left_factor(a.slice(kRows, row, 16 * warps), format_of(b));
    std::optional<Tile> its_start;
    if (start != nullptr) its_start = start->slice(kRows, row, 16 * warps);
    BandProduct<Right>(band, b, entries, its_start)
        .trace(
            [&](int column, const Accumulator& piece) {
              const int first = layout.find({row, column});
              for (int i = 0; i < 4; ++i) results[first + i] = finish(first + i, piece[i]);
            },
            row == 0 ? meanwhile : nullptr);
  }
  return {layout, results};
}

double unscale(const StoredTile& b) { return b.format() == Format::kHalves ? 1 / kHalvesScale : 1; }

void check_registers(const Tile& c, const Tile& a, const Tile& b) {
  if (c.layout() != Layout::fragments(a.size(kRows), b.size(kColumns), 1) ||
      b.layout().thread_digits() != Layout::right_fragments(8, 8).thread_digits()) {
    throw InternalError("a product in registers needs the fragments of one warp");
  }
}

}  // namespace

Value right_halves_offset(const StoredTile& b) {
  const Value lane = lane_index(b.kernel());
  return lane / 8 % 2 * b.block_stride(kRows) + lane / 16 * b.low_offset() + lane % 8 * 4;
}

Tile left_factor(const Tile& a, Format right) {
  if (right != Format::kHalves || a.type() == Type::kF16x2) return a;
  Values words;
  for (size_t i = 0; i < a.entries().size(); i += 2) {
    const Split split = split_pair(a.entries()[i], a.entries()[i + 1]);
    words.insert(words.end(), {split.high, split.low});
  }
  return {a.layout(), words};
}

Tile dot(const Tile& a, const StoredTile& b, Entries entries) {
  return product(a, b, entries, [&](int, const Value& x) { return x * unscale(b); });
}

Tile dot_add(const Tile& c, double factor, const Tile& a, const StoredTile& b,
             const Kernel::Body& meanwhile) {
  if (c.layout() != Layout::fragments(a.size(kRows), b.size(kColumns), a.layout().threads() / 32))
    throw InternalError("dot_add() adds to a tile of another shape or layout");
  return product(
      a, b, Entries::kAll, [&](int i, const Value& x) { return fma(x, factor * unscale(b), c.entries()[i]); },
      nullptr, meanwhile);
}

Tile dot_onto(const Tile& c, const Tile& a, const StoredTile& b) {
  if (is_split(b.format())) return dot_add(c, 1, a, b);
  return product(
      a, b, Entries::kAll, [](int, const Value& x) { return x; }, &c);
}

Tile dot_add(const Tile& c, double factor, const Tile& a, const Tile& b) {
  check_registers(c, a, b);
  return product(a, b, Entries::kAll, [&](int i, const Value& x) { return fma(x, factor, c.entries()[i]); });
}

Tile dot_onto(const Tile& c, const Tile& a, const Tile& b) {
  if (format_of(b) == Format::kHalves) return dot_add(c, 1, a, b);
  check_registers(c, a, b);
  return product(
      a, b, Entries::kAll, [](int, const Value& x) { return x; }, &c);
}

Tile dot(const Tile& a, const Tile& b) {
  return product(a, b, Entries::kAll, [](int, const Value& x) { return x; });
}

Tile dot_shallow(const Tile& c, const Tile& a, const Tile& b) {
  const int warps = c.layout().threads() / 32;
  if (c.layout() != Layout::fragments(16 * warps, 8, warps) ||
      a.layout() != Layout::fragments(16 * warps, 4, warps) || b.layout() != shallow_right_factor()) {
    throw InternalError("a shallow product has the wrong shape or layout");
  }
  const Values& start = c.entries();
  const Accumulator sum =
      mma_shallow({a.at(0, 0), a.at(8, 0)}, b.at(0, 0), {start[0], start[1], start[2], start[3]});
  return {c.layout(), Values(sum.begin(), sum.end())};
}

}  // namespace qrjit::codegen
