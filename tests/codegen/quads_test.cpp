// Tiles whose columns a quad shares, their products as factors, and their sums over a team.
#include <cmath>

#include "codegen/core/error.h"
#include "codegen/groups/column_exchange.h"
#include "codegen/groups/rack.h"
#include "codegen/groups/sector_store.h"
#include "codegen/primitives/cluster.h"
#include "codegen/primitives/warp.h"
#include "codegen/tiles/global_matrix.h"
#include "tests/codegen/kernel_fixture.h"

namespace qrjit::codegen {
namespace {

constexpr int kWidth = 32;
constexpr int kTile = 16 * kWidth;

// Small integers, whose sums are exact.
int entry(int i) { return i * i % 23 - 11; }

class Quads : public KernelTest {
 protected:
  // The largest error, in eps, of C - V (V'C) for the second of two tiles of V, which pass through a rack.
  template <class T>
  double reflection_error(Format format) const {
    const auto body = [=](Kernel& k) {
      const Type element = sizeof(T) == 4 ? Type::kF32 : Type::kF64;
      const StoredTile data(pointer_parameter(k, "data", element), 16, kWidth);
      const Layout layout = quad_layout(16, kWidth);
      const auto v_at = [&](const Pointer& start) {
        return StoredFactor({start, kWidth, 16, format}, 0x1p14);
      };
      const StoredFactor published = v_at(data.next(3).address({0, 0}));
      for (int i = 0; i < 2; ++i) store(published.next(i), to_fragments(load(data.next(1 + i), layout)));
      sync_warp(k);

      const Rack rack(v_at(allocate_shared(k, element, 2 * kTile)).t(), 2);
      const Rack::Fetch fetch = rack.source(published.t(), cache_policy(k, true));
      for (int slot = 0; slot < 2; ++slot) {
        fetch(slot, slot, true);
        rack.end_slot();
      }
      rack.wait(1);
      const Tile c = to_fragments(load(data, layout));
      const StoredFactor w(StoredTile::shared(k, element, kWidth, kWidth, format));
      store(w, dot(Factor::of(c, format), rack.load(1)));
      sync_warp(k);
      store(data, from_fragments(dot_add(c, -1, load_left(w), rack.take_transposed(1))));
    };
    const auto data =
        tabulate<T>(5 * kTile, [](int i) { return std::sin(i * i) * (i < kTile ? 64 : 0.125); });
    const auto result = run({.smem_bytes = 16384, .body = body}, 1, data);
    const T* v = &data[2 * kTile];
    double worst = 0;
    for (int i = 0; i < kTile; ++i) {
      long double exact = data[i];
      for (int j = 0; j < kTile; ++j)
        exact -= static_cast<long double>(v[i / kWidth * kWidth + j % kWidth]) * v[j] *
                 data[j / kWidth * kWidth + i % kWidth];
      const auto error = static_cast<double>(std::abs(result[i] - exact));
      worst = error <= worst ? worst : error;
    }
    return worst / 64 / std::numeric_limits<T>::epsilon();
  }

  // Two warps of each block hold 16 rows each. `body` gets their tile, and where the block's results go.
  template <class Body>
  std::vector<float> in_team(TeamMemory memory, const Body& body) const {
    const auto kernel = [&](Kernel& k) {
      const Pointer data = pointer_parameter(k, "data", Type::kF32);
      const Team team(k, memory, data.as(Type::kI64));
      const Tile tile =
          load(StoredTile(data, 16, kWidth).next(team.rank * 2 + team.warp), quad_layout(16, kWidth));
      const auto sync = [&] { memory.size > 1 ? sync_cluster(k) : sync_block(k); };
      body(team, tile, data + (team.rank + 2) * (2 * kTile), sync);
      sync();
    };
    return run({.isa = memory.size > 1 ? Isa::kHopper : Isa::kPortable,
                .threads = 64,
                .smem_bytes = memory.shared.bytes(),
                .cluster_size = memory.size,
                .body = kernel},
               memory.size, tabulate<float>(8 * kTile, entry));
  }

  std::vector<int> team_sizes() const { return is_hopper() ? std::vector{1, 2} : std::vector{1}; }
};

TEST_F(Quads, FactorsKeepTheTypesPrecisionInEveryFormat) {
  EXPECT_LT(reflection_error<float>(Format::kHalves), 4);
  EXPECT_LT(reflection_error<float>(Format::kSwizzled), 4);
  EXPECT_LT(reflection_error<double>(Format::kSwizzled), 4);
}

TEST_F(Quads, AFactorOfAnotherScaleIsNotStored) {
  const auto body = [](Kernel& k) {
    const Tile ones = Tile::filled(k, Layout::fragments(16, 16, 1), Type::kF32, 1);
    store(StoredFactor(StoredTile::shared(k, Type::kF32, 16, 16, Format::kHalves), 4),
          Factor::of(ones, Format::kHalves, 2));
  };
  EXPECT_THROW(generate({.name = "scales", .smem_bytes = 1024, .body = body}, Stage::kLlvm), InternalError);
}

TEST_F(Quads, AColumnTimesARowIsAddedToAStagedSlice) {
  for (const int run_length : {1, 4}) {
    const auto body = [=](Kernel& k) {
      const GlobalMatrix data{
          pointer_parameter(k, "data", Type::kF32), k.constant(Type::kI64, kWidth), {16, kWidth}, kColumns};
      const StoredTile staged = StoredTile::shared(k, Type::kF32, 16, kWidth, Format::kQuads);
      copy_runs_async(staged, data, 32, run_length, k.thread());
      commit_copies(k);
      wait_for_copies(k, 0);
      sync_warp(k);
      const TileVariable tile(load(staged, quad_layout(16, kWidth)));
      const TileVariable right = tile.slice(kColumns, 8, 24);
      const Tile column = column_at((*tile).slice(kColumns, 0, 8), 5, k.thread() % 4);
      right.set(add_outer(*right, column, broadcast(repeat_row(*right, 9), kRows, quad_layout(4, 24))));
      store(data, *tile);
    };
    const auto expected = [](int i) {
      return entry(i) +
             (i % kWidth < 8 ? 0 : entry(i / kWidth * kWidth + 5) * entry(9 * kWidth + i % kWidth));
    };
    EXPECT_EQ(run({.smem_bytes = 4 * kTile, .body = body}, 1, tabulate<float>(kTile, entry)),
              tabulate<float>(kTile, expected));
  }
}

TEST_F(Quads, SectorStoresKeepToTheWantedRowsOfAnUnalignedMatrix) {
  static constexpr int kLd = 61;
  const auto body = [](Kernel& k) {
    const GlobalMatrix to{
        pointer_parameter(k, "data", Type::kF32) + 3, k.constant(Type::kI64, kLd), {59, 21}};
    const Layout layout = quad_layout(16, kWidth);
    const Tile numbers =
        (row_index(k, layout) + warp_index(k) * 16 + column_index(k, layout) * 100).to(Type::kF32);
    const Pointer room = allocate_shared(k, Type::kF32, 4 * kTile);
    store(StoredTile(room, 16, kWidth).next(warp_index(k)), -numbers);
    sync_block(k);
    SectorStore(to, kWidth, false, room)
        .run([](const Value& warp) { return where(warp == 1, 59, warp * 16); },
             [&](const Value& wanted, const SectorStore::Give& give) {
               k.if_then(wanted, [&] { give(numbers); });
             });
  };
  const auto expected = [](int i) {
    const int row = (i - 3) % kLd;
    const int column = (i - 3) / kLd;
    return i < 3 || row >= 59 || row / 16 == 1 || column >= 21 ? -1 : row + 100 * column;
  };
  EXPECT_EQ(
      run({.threads = 128, .smem_bytes = 16 * kTile, .body = body}, 1, std::vector<float>(kLd * kWidth, -1)),
      tabulate<float>(kLd * kWidth, expected));
}

// Of columns i and j, over the rows of a team.
float column_product(int blocks, int i, int j) {
  int sum = 0;
  for (int row = 0; row < 32 * blocks; ++row) sum += entry(row * kWidth + i) * entry(row * kWidth + j);
  return static_cast<float>(sum);
}

TEST_F(Quads, AnExchangeGivesEveryBlockTheDotsAndARow) {
  static constexpr int kJ = 21;
  for (const int blocks : team_sizes()) {
    TeamMemory memory{.size = blocks};
    const ColumnExchange::Layout layout(memory, 2, kWidth);
    const auto result =
        in_team(memory, [&](const Team& team, const Tile& tile, const Pointer& out, const auto& sync) {
          const ColumnExchange exchange(team, layout);
          sync();
          const Tile live = tile.slice(kColumns, 16, 16);
          const Value j = team.k.constant(Type::kI32, kJ);
          const Tile x = column_at(live.slice(kColumns, 0, 8), j, team.lane % 4);
          const auto totals = ColumnExchange::Steps(exchange).sums_and_row(
              j, partial_dots(x, live), fold_columns(live, [](const Values& own) { return own[kJ % 4]; }),
              (team.rank == 0) & (team.warp == kJ / 16) & (team.lane % 4 == kJ % 16 / 4));
          team.k.if_then(team.warp == 0, [&] {
            store(StoredTile(out, 4, 16), totals.sums - totals.sum_j);
            store(StoredTile(out + 64, 4, 16), totals.row - totals.row_j);
          });
        });
    for (int i = 0; i < 64 * blocks; ++i) {
      const int at = (i / 64 + 2) * 2 * kTile + i % 64;
      EXPECT_EQ(result[at], column_product(blocks, kJ, 16 + i % 16) - column_product(blocks, kJ, kJ));
      EXPECT_EQ(result[at + 64], entry(kJ * kWidth + 16 + i % 16) - entry(kJ * kWidth + kJ));
    }
  }
}

TEST_F(Quads, ATeamSumGivesEveryBlockEveryPiece) {
  for (const int blocks : team_sizes()) {
    for (const bool one_hop : {true, false}) {
      TeamMemory memory{.size = blocks};
      const SharedArray partials = memory.shared.add(Type::kF32, 2 * kWidth * kWidth);
      const TeamReduction::Layout layout(memory, kWidth * kWidth / 4, 4, one_hop);
      const auto result =
          in_team(memory, [&](const Team& team, const Tile& tile, const Pointer& out, const auto& sync) {
            const TeamSum sum(team, partials, layout);
            sync();
            const Factor factor = Factor::of(to_fragments(tile), Format::kHalves, 8);
            sum.run(dot(factor, factor.t()), [&](const Place<Value>& corner, const Tile& piece) {
              store(StoredTile(out, kWidth, kWidth)
                        .slice(kRows, corner[kRows], 16)
                        .slice(kColumns, corner[kColumns], 8),
                    piece);
            });
          });
      for (int i = 0; i < 2 * kTile * blocks; ++i)
        ASSERT_EQ(result[4 * kTile + i], column_product(blocks, i / kWidth % kWidth, i % kWidth)) << i;
    }
  }
}

}  // namespace
}  // namespace qrjit::codegen
