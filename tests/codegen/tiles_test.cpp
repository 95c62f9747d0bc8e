#include <cmath>
#include <numeric>
#include <random>

#include "codegen/core/error.h"
#include "codegen/groups/group.h"
#include "codegen/primitives/mbarrier.h"
#include "codegen/tiles/dot.h"
#include "codegen/tiles/global_matrix.h"
#include "codegen/tiles/strided.h"
#include "tests/codegen/kernel_fixture.h"

namespace qrjit::codegen {
namespace {

using Tiles = KernelTest;

GlobalMatrix row_major(const Pointer& start, int rows, int columns, int ld) {
  Kernel& k = start.kernel();
  return {start,
          k.constant(Type::kI64, ld),
          {k.constant(Type::kI32, rows), k.constant(Type::kI32, columns)},
          kColumns};
}

// The example of docs/kernel-language.md.
void multiply(Kernel& k, const GlobalMatrix& a, const GlobalMatrix& b, const GlobalMatrix& c, Format format) {
  const Type element = a.start.element();
  const Group group = Group::block(k);
  const Layout layout = group.fragments(64, 64);
  const StoredTile right = StoredTile::shared(k, element, 64, 64, format);
  const Value first_row = k.block() * 64;

  const TileVariable sum(Tile::filled(k, layout, element, 0));
  k.loop(0, a.size[kColumns], 64, [&](const Value& inner) {
    store(right, load(b.from(inner, 0), layout));
    fence_async_proxy(k);
    group.sync();
    sum.set(dot_add(*sum, 1, load(a.from(first_row, inner), layout), right));
    group.sync();
  });
  store(c.from(first_row, 0), *sum);
}

class Product : public KernelTest {
 protected:
  static constexpr int kM = 70;
  static constexpr int kK = 100;
  static constexpr int kN = 50;

  // In eps, relative to the norms of an entry's row and column.
  template <class T>
  double worst_error(Isa isa, Format format, double scale = 1) const {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    std::uniform_real_distribution<double> entry(-1, 1);
    const auto data = tabulate<T>(kM * kK + kK * kN + kM * kN,
                                  [&](int i) { return entry(random) * (i < kM * kK ? 100 : scale); });
    const auto body = [=](Kernel& k) {
      const Pointer a = pointer_parameter(k, "data", sizeof(T) == 4 ? Type::kF32 : Type::kF64);
      multiply(k, row_major(a, kM, kK, kK), row_major(a + kM * kK, kK, kN, kN),
               row_major(a + (kM + kN) * kK, kM, kN, kN), format);
    };
    const auto result = run({.isa = isa, .threads = 128, .smem_bytes = 32768, .body = body}, 2, data);
    double worst = 0;
    for (int i = 0; i < kM * kN; ++i) {
      long double exact = 0;
      for (int j = 0; j < kK; ++j)
        exact += static_cast<long double>(data[i / kN * kK + j]) * data[kM * kK + j * kN + i % kN];
      const auto error = static_cast<double>(std::abs(result[(kM + kN) * kK + i] - exact));
      worst = error <= worst ? worst : error;
    }
    return worst / (100 * scale * kK / 3) / std::numeric_limits<T>::epsilon();
  }

  std::vector<Isa> instruction_sets() const {
    return is_hopper() ? std::vector{Isa::kPortable, Isa::kHopper} : std::vector{Isa::kPortable};
  }
};

TEST_F(Product, KeepsTheTypesPrecisionInEveryFormat) {
  for (const Isa isa : instruction_sets()) {
    EXPECT_LT(worst_error<float>(isa, Format::kHalves), 2);
    EXPECT_LT(worst_error<float>(isa, Format::kSwizzled), 2);
    EXPECT_LT(worst_error<double>(isa, Format::kPlain), 2);
  }
}

TEST_F(Product, OnlyHalvesLoseTinyFactors) {
  EXPECT_LT(worst_error<float>(Isa::kPortable, Format::kSwizzled, 1e-20), 2);
  EXPECT_GT(worst_error<float>(Isa::kPortable, Format::kHalves, 1e-20), 1e4);
}

TEST_F(Product, KeepsPrecisionAndRangeInThirdsOnHopperAlone) {
  EXPECT_THROW(worst_error<float>(Isa::kPortable, Format::kThirds), InternalError);
  if (!is_hopper()) GTEST_SKIP() << "thirds need wgmma";
  for (const double scale : {1e-30, 1.0, 1e30})
    EXPECT_LT(worst_error<float>(Isa::kHopper, Format::kThirds, scale), 2) << scale;
}

TEST_F(Product, UsesWgmmaOnHopperAlone) {
  const auto ptx = [](Isa isa) {
    const auto body = [](Kernel& k) {
      const GlobalMatrix a = row_major(pointer_parameter(k, "data", Type::kF32), 64, 64, 64);
      multiply(k, a, a, a, Format::kHalves);
    };
    return generate({.name = "product", .isa = isa, .threads = 128, .smem_bytes = 16384, .body = body},
                    Stage::kPtx);
  };
  EXPECT_THAT(ptx(Isa::kHopper), testing::HasSubstr("wgmma.mma_async"));
  EXPECT_THAT(ptx(Isa::kPortable),
              testing::AllOf(testing::HasSubstr("mma.sync"), testing::Not(testing::HasSubstr("wgmma"))));
}

TEST_F(Product, RunsOtherWorkMeanwhile) {
  const auto body = [](Kernel& k) {
    const Pointer data = pointer_parameter(k, "data", Type::kF32);
    const GlobalMatrix matrix = row_major(data, 64, 64, 64);
    const Layout layout = Group::block(k).fragments(64, 64);
    const StoredTile ones = StoredTile::shared(k, Type::kF32, 64, 64, Format::kHalves);
    store(ones, Tile::filled(k, layout, Type::kF32, 1));
    fence_async_proxy(k);
    Group::block(k).sync();
    const Tile a = load(matrix, layout);
    const Variable turns(k, 0);
    const Tile sum = dot_add(a, 2, a, ones, [&] {
      prefetch(row_major(data, 50, 40, 64), 64, 64);
      k.loop(0, k.constant(Type::kI32, 3), 1, [&](const Value&) { turns.set(*turns + 1); });
    });
    store(matrix, sum + (*turns).to(Type::kF32));
  };
  for (const Isa isa : instruction_sets()) {
    EXPECT_EQ(run({.isa = isa, .threads = 128, .smem_bytes = 16384, .body = body}, 1,
                  tabulate<float>(64 * 64, [](int i) { return i / 64; })),
              tabulate<float>(64 * 64, [](int i) { return i / 64 * 129 + 3; }));
  }
}

// Each column becomes the sum of itself and the one a tile further on. Only the first shape has whole runs.
TEST_F(Tiles, ACursorWalksAlongAMatrixAtAnyAlignment) {
  constexpr int kRows = 13;
  for (const auto& [offset, ld, columns] : {std::tuple(0, 24, 22), {1, 24, 22}, {0, 23, 22}, {0, 24, 21}}) {
    const auto body = [offset = offset, ld = ld, columns = columns](Kernel& k) {
      const Layout layout = Layout::fragments(16, 8, 1);
      const Cursor cursor(row_major(pointer_parameter(k, "data", Type::kF64) + offset, kRows, columns, ld),
                          layout, kColumns);
      const StoredTile next = StoredTile::shared(k, Type::kF64, 16, 8, Format::kPlain);
      k.loop(0, k.constant(Type::kI32, 3), 1, [&](const Value&) {
        cursor.copy_async(next, 1);
        commit_copies(k);
        wait_for_copies(k, 0);
        cursor.store(cursor.load() + load(next, layout));
        cursor.advance();
      });
    };
    const auto data = tabulate<double>(16 * 25, [](int i) { return i; });
    std::vector<double> expected = data;
    for (int row = 0; row < kRows; ++row) {
      for (int i = offset + row * ld; i + 8 < offset + row * ld + columns; ++i) expected[i] += data[i + 8];
    }
    EXPECT_EQ(run({.smem_bytes = 1024, .body = body}, 1, data), expected)
        << offset << " " << ld << " " << columns;
  }
}

TEST_F(Tiles, LayoutsNeedNotBePowersOfTwo) {
  const auto body = [](Kernel& k) {
    const Layout layout = Layout::fragments(96, 24, 3);
    const StoredTile data(pointer_parameter(k, "data", Type::kI32), 96, 24);
    const Tile x = load(data, layout);
    const Tile sums = reduce(x.slice(kColumns, 16, 8), kColumns, std::plus<>());
    store(data.slice(kColumns, 0, 8),
          where(row_index(k, sums.layout()) > column_index(k, sums.layout()), sums, -1));
  };
  const auto result = run({.threads = 96, .body = body}, 1, tabulate<int>(96 * 24, [](int i) { return i; }));
  for (int i = 0; i < 96 * 24; ++i) {
    const int row = i / 24;
    const int column = i % 24;
    ASSERT_EQ(result[i], column >= 8 ? i : row > column ? 8 * 24 * row + 156 : -1) << i;
  }
}

TEST_F(Tiles, CopiesKeepToTheEdgesAtAnyAlignmentAndTranspose) {
  constexpr int kHalf = 4096;
  for (const auto& [offset, ld, columns] : {std::tuple(0, 64, 40), {1, 64, 40}, {0, 63, 40}, {0, 64, 38}}) {
    const int rows = 28;
    const auto body = [offset = offset, ld = ld, columns = columns](Kernel& k) {
      const Pointer data = pointer_parameter(k, "data", Type::kF32) + offset;
      const GlobalMatrix from = row_major(data, rows, columns, ld);
      const GlobalMatrix to = row_major(data + kHalf, columns, rows, ld).t();
      const StoredTile in = from.buffer_at(allocate_shared(k, Type::kF32, 32 * 64), 32, 64);
      const StoredTile out = to.buffer_at(allocate_shared(k, Type::kF32, 32 * 64), 32, 64);
      copy_async(in, from, k.threads());
      commit_copies(k);
      wait_for_copies(k, 0);
      Group::block(k).sync();
      const Tile x = load(in, Layout::fragments(32, 64, 2));
      store(out, x + reduce((x == 0).to(Type::kF32), kColumns, std::plus<>()));
      Group::block(k).sync();
      copy(to, out, k.threads());
    };
    const auto data = tabulate<float>(2 * kHalf, [](int i) { return i + 1; });
    auto expected = data;
    for (int i = 0; i < rows * columns; ++i) {
      expected[offset + kHalf + i % columns * ld + i / columns] =
          data[offset + i / columns * ld + i % columns] + static_cast<float>(64 - columns);
    }
    EXPECT_EQ(run({.threads = 64, .smem_bytes = 16384, .body = body}, 1, data), expected)
        << offset << " " << ld;
  }
}

TEST_F(Tiles, MisuseIsRefusedWhileGenerating) {
  const auto trace = [](const std::function<void(Kernel&)>& body) {
    generate({.name = "misuse", .threads = 64, .smem_bytes = 1024, .body = body}, Stage::kLlvm);
  };
  const Layout two_warps = Layout::fragments(32, 8, 2);
  EXPECT_THROW(trace([&](Kernel& k) { row_index(k, two_warps) + row_index(k, Layout::runs(32, 8, 64, 1)); }),
               InternalError);
  EXPECT_THROW(trace([&](Kernel& k) { reduce(row_index(k, two_warps), kRows, std::plus<>()); }),
               InternalError);
  EXPECT_THROW(trace([](Kernel& k) { StoredTile::shared(k, Type::kF32, 32, 32); }), Infeasible);
  EXPECT_THROW(Layout::fragments(24, 8, 1), InternalError);
}

TEST_F(Tiles, ALiteralInMinOrMaxTakesTheOtherOperandsType) {
  const auto body = [](Kernel& k) {
    const Pointer mine = pointer_parameter(k, "data", Type::kF32) + k.thread();
    mine.store(min(1, max(0, mine.load())));
  };
  const auto result = run({.body = body}, 1, tabulate<float>(32, [](int i) { return 0.25 * (i - 2); }));
  for (int i = 0; i < 32; ++i) EXPECT_EQ(result[i], std::clamp(0.25 * (i - 2), 0.0, 1.0));
}

// With 32 threads, some have a tile of four places and all have single ones.
TEST_F(Tiles, StridedMatricesAreCopiedBetweenOrders) {
  constexpr int kM = 19;
  constexpr int kN = 8;
  constexpr int kParts = 2 * kM * kN;
  for (const bool by_rows : {false, true}) {
    const auto body = [=](Kernel& k) {
      const Pointer data = pointer_parameter(k, "data", Type::kF32);
      const StridedMatrix from{data, 2 * kN, 2, 2};
      const StridedMatrix to{data + kParts, 2, 2 * kM, 2};
      for_places(k, k.constant(Type::kI32, kM), k.constant(Type::kI32, kN), k.constant(Type::kBool, by_rows),
                 [&](const Tile& row, const Tile& column) {
                   const NumberTile x = conj_if(true, from.load(row, column, row != 1));
                   to.store(row, column, x * (column + 1).to(Type::kF32), row != 2);
                 });
    };
    const auto expected = [](int i) {
      const int row = (i - kParts) / 2 % kM;
      const int column = (i - kParts) / 2 / kM;
      if (i < kParts || row == 2) return i;
      return row == 1 ? 0 : (2 * (row * kN + column) + i % 2) * (column + 1) * (i % 2 == 0 ? 1 : -1);
    };
    EXPECT_EQ(run({.threads = 32, .body = body}, 1, tabulate<float>(2 * kParts, std::identity())),
              tabulate<float>(2 * kParts, expected));
  }
}

TEST_F(Tiles, StridedVectorsMoveWholeRuns) {
  constexpr int kRuns = 140;
  const auto body = [](Kernel& k) {
    const StridedVector x{pointer_parameter(k, "data", Type::kF32), 8, 1, 4};
    for_tiles(k, k.thread(), k.constant(Type::kI32, kRuns), 32, [&](const Tile& runs) {
      const NumberTile entries = x.load_runs(runs);
      x.store_runs(runs, add_product(entries, entries, x.load(k.constant(Type::kI32, 4 * kRuns + 1))));
    });
  };
  const auto expected = [](int i) { return i < 8 * kRuns && i % 8 < 4 ? i * (8 * kRuns + 2) : i; };
  EXPECT_EQ(run({.threads = 32, .body = body}, 1, tabulate<float>(8 * kRuns + 4, std::identity())),
            tabulate<float>(8 * kRuns + 4, expected));
}

}  // namespace
}  // namespace qrjit::codegen
