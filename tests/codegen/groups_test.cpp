#include "codegen/groups/block_team.h"
#include "codegen/groups/crew.h"
#include "codegen/groups/feed.h"
#include "codegen/groups/grid_team.h"
#include "codegen/groups/ring.h"
#include "codegen/groups/step_sums.h"
#include "codegen/groups/stream.h"
#include "codegen/primitives/warp.h"
#include "tests/codegen/kernel_fixture.h"

namespace qrjit::codegen {
namespace {

using Groups = KernelTest;

TEST_F(Groups, ARingBringsEveryTileToEveryWarpInOrder) {
  constexpr int kTiles = 13;
  constexpr int kTileWords = 16 * 32;
  const auto body = [](Kernel& k) {
    const Pointer data = pointer_parameter(k, "data", Type::kI32);
    const Group group(k, 4);
    const Layout layout = Layout::runs(16, 32, group.threads(), 4);
    const Ring::Barriers barriers(k, 3, 2);
    const TileVariable hash(Tile::filled(k, layout, Type::kI32, 0));
    // The second ring goes on from the phases that the first left.
    for (const int count : {4, kTiles}) {
      const SharedScope scope(k);
      // Bundles have one tile and two in turn.
      const Ring ring(
          barriers, {Type::kI32, 16, 32, Format::kPlain}, count - count / 3,
          [&](const Value& i) {
            return Ring::Bundle{i % 2 + 1,
                                [=](const Value& tile) { return data + (i + i / 2 + tile) * kTileWords; }};
          },
          count == kTiles ? 1 : 0);
      k.loop(0, k.constant(Type::kI32, count - count / 3), 1, [&](const Value& i) {
        ring.take([&](const StoredTile& tiles) {
          k.loop(0, i % 2 + 1, 1, [&](const Value& j) { hash.set(*hash * 2 + load(tiles.next(j), layout)); });
        });
        k.if_then(i % 2 == 1, [&] { ring.refill(); });
      });
    }
    store(StoredTile(data, 16, 32).next(kTiles + group.index()), *hash);
  };
  const auto data = tabulate<int>((kTiles + 2) * kTileWords, [](int i) { return i; });
  for (const Isa isa : {Isa::kPortable, is_hopper() ? Isa::kHopper : Isa::kPortable}) {
    const auto result = run({.isa = isa, .threads = 256, .smem_bytes = 16384, .body = body}, 1, data);
    for (int i = 0; i < 2 * kTileWords; ++i) {
      int hash = 0;
      for (int turn = 0; turn < 4 + kTiles; ++turn)
        hash = 2 * hash + data[(turn < 4 ? turn : turn - 4) * kTileWords + i % kTileWords];
      ASSERT_EQ(result[kTiles * kTileWords + i], hash) << i;
    }
  }
}

// The simulator's loads take no time, so only the code can show that a refill waits for them.
TEST_F(Groups, ARingFreesABufferOnlyAfterALoadThatStaysLast) {
  const auto body = [](Kernel& k) {
    const Pointer data = pointer_parameter(k, "data", Type::kF64);
    const Ring::Barriers barriers(k, 2, 1);
    const Ring ring(barriers, {Type::kF64, 16, 16, Format::kPlain}, 1, [&](const Value&) {
      return Ring::Bundle{1, [=](const Value&) { return data; }};
    });
    ring.take([&](const StoredTile& tile) {
      store(StoredTile(data, 16, 16), load(tile, Layout::runs(16, 16, k.threads(), 2)));
    });
  };
  const std::string ptx = generate(
      {.name = "ring", .isa = Isa::kHopper, .threads = 128, .smem_bytes = 8192, .body = body}, Stage::kPtx);
  const size_t barrier = ptx.rfind("bar.warp.sync");
  const size_t last_load = ptx.rfind("ld.shared");
  ASSERT_NE(barrier, std::string::npos);
  EXPECT_LT(ptx.rfind("ld.shared.v2"), barrier);
  EXPECT_LT(barrier, last_load);
  EXPECT_LT(last_load, ptx.rfind("mbarrier.arrive"));
}

TEST_F(Groups, EachGroupHoldsItsOwnFedTilesUntilItPassesThem) {
  if (!is_hopper()) GTEST_SKIP() << "a feed needs Hopper";
  constexpr int kPairs = 4;
  constexpr int kTileWords = 16 * 32;
  const auto body = [](Kernel& k) {
    const StoredTile data(pointer_parameter(k, "data", Type::kI32), 16, 32);
    const Group group(k, 4);
    const Layout layout = Layout::runs(16, 32, group.threads(), 4);
    const Feed feed = Feed(group, 3).with_buffers({group.allocate(Type::kI32, 3 * kTileWords), 16, 32});
    sync_block(k);
    const Variable next(group.index());
    const TileVariable sum(Tile::filled(k, layout, Type::kI32, 0));
    k.loop(0, k.constant(Type::kI32, kPairs), 1, [&](const Value&) {
      feed.in_first_warp([&] {
        k.while_do([&] { return feed.has_room() & (*next < 4 * kPairs); },
                   [&] {
                     feed.fetch(data.next(*next).address({0, 0}));
                     next.set(*next + 2);
                   });
      });
      const Tile first = load(feed.wait(0), layout);
      feed.wait(1);
      feed.pass();
      sum.set(*sum * 2 + first * 3 + load(feed.held(0), layout));
      feed.pass();
      group.sync();
    });
    store(data.next(4 * kPairs + group.index()), *sum);
  };
  const auto result = run({.isa = Isa::kHopper, .threads = 256, .smem_bytes = 16384, .body = body}, 1,
                          tabulate<int>((4 * kPairs + 2) * kTileWords, [](int i) { return i; }));
  for (int i = 0; i < 2 * kTileWords; ++i) {
    int sum = 0;
    for (int pair = 0; pair < kPairs; ++pair)
      sum = 2 * sum + 3 * (4 * pair * kTileWords + i) + (4 * pair + 2) * kTileWords + i;
    ASSERT_EQ(result[4 * kPairs * kTileWords + i], sum) << i;
  }
}

TEST_F(Groups, EveryGroupOfABlockTeamGetsTheTotalRoundAfterRound) {
  if (!is_hopper()) GTEST_SKIP() << "the kernel is for Hopper";
  constexpr int kTileWords = 32 * 16;
  for (const auto& [team_size, cluster_size] : {std::pair(1, 1), {3, 3}, {8, 8}, {8, 1}}) {
    const int blocks = team_size;
    const int words = 2 * blocks * kTileWords;
    const bool has_mailroom = cluster_size < blocks;
    const auto body = [=](Kernel& k) {
      const Group group(k, 2);
      const Pointer data = pointer_parameter(k, "data", Type::kI32);
      const StoredTile own = StoredTile(data, 32, 16).next(2 * k.block() + group.index());
      const BlockTeam team(
          group, blocks,
          has_mailroom ? std::optional(Mailroom(blocks, data + words, data + words + 32)) : std::nullopt);
      const BlockTeam::Room room = team.allocate(Type::kI32, kTileWords);
      const Tile first = load(own, group.fragments(32, 16));
      const Tile total = team.reduce(room, first, std::plus<>());
      store(own, team.reduce(room, total - first, max));
      team.sync();
    };
    auto result = run(
        {.isa = Isa::kHopper, .threads = 128, .smem_bytes = 8192, .cluster_size = cluster_size, .body = body},
        blocks, tabulate<int>(2 * words, [&](int i) { return i < words ? i : 0; }));
    result.resize(words);
    const auto all_but_the_first = [&](int i) {
      return (2 * blocks - 1) * (i % kTileWords + blocks * kTileWords);
    };
    EXPECT_EQ(result, tabulate<int>(words, all_but_the_first)) << blocks << " " << cluster_size;
  }
}

// Six steps leave a cluster's barriers in their other phase, which the reduction after them must know.
TEST_F(Groups, EveryBlockGetsEachStepsSumsBeforeAReduction) {
  if (!is_hopper()) GTEST_SKIP() << "the kernel is for Hopper";
  constexpr int kCount = 16;
  constexpr int kSteps = 6;
  for (const auto& [team_size, cluster_size] : {std::pair(1, 1), {3, 3}, {8, 8}, {8, 1}}) {
    const int blocks = team_size;
    const bool has_mailroom = cluster_size < blocks;
    const int results = blocks * kCount;
    const auto body = [=](Kernel& k) {
      const Pointer data = pointer_parameter(k, "data", Type::kF32);
      const Pointer words = data.as(Type::kI32) + 128;
      const BlockTeam team(Group::block(k), blocks,
                           has_mailroom ? std::optional(Mailroom(blocks, words, words + 32)) : std::nullopt);
      const BlockTeam::Room room = team.allocate(Type::kF32, 32);
      const StepSums sums(team, kCount, allocate_shared(k, Type::kF32, 0), words + 1024);
      const Value position = k.thread() % kCount;
      const Variable total(position.to(Type::kF32));
      k.loop(0, k.constant(Type::kI32, kSteps), 1, [&](const Value& step) {
        const Value is_carrier =
            (team.rank() == step % blocks) & (k.thread() / kCount == step % StepSums::kParts);
        (sums.part(step, k.thread() / kCount) + position).store(where(is_carrier, *total * 2, 1));
        sums.send(step);
        total.set(sums.total(step, position));
      });
      sums.finish(k.constant(Type::kI32, kSteps));
      team.sync();
      store_if(k.thread() < 32, team.own(room) + k.thread(), {*total});
      team.reduce(room, std::plus<>());
      store_if(k.thread() < kCount, data + k.block() * kCount + position, {(room.totals + position).load()});
      team.sync();
    };
    auto result = run({.isa = Isa::kHopper,
                       .threads = kCount * StepSums::kParts,
                       .smem_bytes = 4096,
                       .cluster_size = cluster_size,
                       .body = body},
                      blocks, std::vector<float>(2048));
    result.resize(results);
    const auto expected = [&](int i) {
      return blocks * (64 * (i % kCount) + 63 * (blocks * StepSums::kParts - 1));
    };
    EXPECT_EQ(result, tabulate<float>(results, expected)) << blocks << " " << cluster_size;
  }
}

TEST_F(Groups, StreamsOfTwoGroupsAddUpAMatrix) {
  constexpr int kRowCount = 150;
  const auto body = [](Kernel& k) {
    const Pointer data = pointer_parameter(k, "data", Type::kI32);
    const GlobalMatrix matrix{data,
                              k.constant(Type::kI64, 32),
                              {k.constant(Type::kI32, kRowCount), k.constant(Type::kI32, 32)},
                              kColumns};
    const Group group(k, 2);
    const Layout layout = Layout::runs(16, 32, group.threads(), 2);
    const TileVariable sum(Tile::filled(k, layout, Type::kI32, 0));
    Stream(group, Type::kI32, 16, 32, 3)
        .run(
            k.constant(Type::kI32, 5),
            [&](const Value& i) { return matrix.from((2 * i + group.index()) * 16, 0); },
            [&](const Value&, const StoredTile& tile) { sum.set(*sum + load(tile, layout)); });
    const Tile both = group.reduce(*sum, std::plus<>());
    const Value total =
        Crew(k, k.threads()).reduce({reduce(both.entries(), std::plus<>())}, std::plus<>())[0];
    (data + kRowCount * 32 + k.thread()).store(total);
  };
  const auto result = run({.threads = 128, .smem_bytes = 20480, .body = body}, 1,
                          tabulate<int>(kRowCount * 32 + 128, [](int i) { return i; }));
  EXPECT_THAT(std::vector(result.end() - 128, result.end()),
              testing::Each(kRowCount * 32 * (kRowCount * 32 - 1) / 2));
}

TEST_F(Groups, ABlockCopiesEntriesFromACornerToTheEdges) {
  constexpr int kLd = 21;
  const auto body = [](Kernel& k) {
    const Pointer data = pointer_parameter(k, "data", Type::kI32);
    const GlobalMatrix matrix{
        data, k.constant(Type::kI64, kLd), {k.constant(Type::kI32, 11), k.constant(Type::kI32, 14)}, kRows};
    const StoredTile tile = StoredTile::shared(k, Type::kI32, 16, 16);
    copy_entries_async(tile, matrix, 3);
    commit_copies(k);
    wait_for_copies(k, 0);
    sync_block(k);
    store(StoredTile(data + 16 * kLd, 16, 16), load(tile, Layout::runs(16, 16, k.threads(), 1)));
  };
  const auto result = run({.threads = 64, .smem_bytes = 1024, .body = body}, 1,
                          tabulate<int>(16 * kLd + 256, [](int i) { return i; }));
  const auto expected = [](int i) {
    const int row = i / 16;
    const int column = i % 16;
    return row >= 3 && row < 11 && column >= 3 && column < 14 ? column * kLd + row : 0;
  };
  EXPECT_EQ(std::vector(result.end() - 256, result.end()), tabulate<int>(256, expected));
}

TEST_F(Groups, AGridTeamFinishesItsPhasesWithAnyNumberOfBlocks) {
  constexpr int kTasks = 7;
  const auto body = [](Kernel& k) {
    const Pointer counters = pointer_parameter(k, "data", Type::kI32);
    const Pointer numbers = counters + GridTeam::kWords;
    const GridTeam team(counters);
    const auto set = [&](const Value& i, const Value& x) {
      store_if(k.thread() == 0, numbers + i, {k.constant(Type::kI32, x)});
    };
    team.phase(
        kTasks - 1, [&](const Value& i) { set(i + 1, i + 2); },
        [&](const Kernel::Body& end_task) {
          set(0, 1);
          end_task();
          set(3 * kTasks, 1000);
        });
    team.phase(kTasks, [&](const Value& i) { set(kTasks + i, (numbers + (kTasks - 1 - i)).load() * 10); });
    team.join();
    team.phase(kTasks, [&](const Value& i) {
      set(2 * kTasks + i, (numbers + kTasks + (i + 1) % kTasks).load() + (numbers + 3 * kTasks).load());
    });
  };
  for (const int blocks : {1, 3, 40}) {
    const auto result = run({.threads = 64, .smem_bytes = 128, .body = body}, blocks,
                            std::vector<int>(GridTeam::kWords + 3 * kTasks + 1));
    for (int i = 0; i < kTasks; ++i)
      EXPECT_EQ(result[GridTeam::kWords + 2 * kTasks + i], 1000 + 10 * (kTasks - (i + 1) % kTasks)) << blocks;
  }
}

TEST_F(Groups, RolesHandOverAtANamedBarrierAndVote) {
  const auto body = [](Kernel& k) {
    const Pointer data = pointer_parameter(k, "data", Type::kI32);
    const Pointer shared = allocate_shared(k, Type::kI32, 32);
    const Group role(k, 1);
    const NamedBarrier handed(k, 64);
    const Value lane = lane_index(k);
    role.only(0, [&] {
      (shared + lane).store(load_if(lane > 4, data + lane, 1)[0]);
      handed.sync();
      handed.listen();
      (data + 36 + lane).store((shared + (31 - lane)).load());
    });
    role.only(2, [&] {
      handed.sync();
      const Value x = (shared + lane).load();
      (shared + lane).store(x + 1);
      handed.tell();
      raise_to(lane < 20, data + 32, x);
      lower_to(true, data + 33, first_lane_with(x != 0, 99));
      lower_to(true, data + 34, first_lane_with(x < 0, 99));
    });
    store_if(k.thread() == 0, data + 35, {any_in_block(k.thread() == 70).to(Type::kI32)});
  };
  for (const Isa isa : {Isa::kPortable, is_hopper() ? Isa::kHopper : Isa::kPortable}) {
    const auto result = run({.isa = isa, .threads = 96, .smem_bytes = 128, .body = body}, 1,
                            tabulate<int>(68, [](int i) { return i == 32 ? 0 : 100 + i; }));
    EXPECT_THAT(std::vector(result.begin() + 32, result.begin() + 36), testing::ElementsAre(119, 5, 99, 1));
    EXPECT_EQ(std::vector(result.begin() + 36, result.end()),
              tabulate<int>(32, [](int i) { return i < 27 ? 132 - i : 1; }));
  }
}

TEST_F(Groups, CrewsOfEverySizeReduceTheirOwnLanes) {
  constexpr int kThreads = 128;
  for (const int lanes : {1, 4, 32, 64, kThreads}) {
    const auto body = [=](Kernel& k) {
      const Pointer pair = pointer_parameter(k, "data", Type::kI32) + 2 * k.thread();
      const Crew crew(k, lanes);
      pair.store(crew.reduce({crew.lane(), crew.index()}, std::plus<>()));
    };
    const auto expected = [&](int i) { return i % 2 == 0 ? lanes * (lanes - 1) / 2 : i / 2 / lanes * lanes; };
    EXPECT_EQ(run({.threads = kThreads, .smem_bytes = 1024, .body = body}, 1, std::vector<int>(2 * kThreads)),
              tabulate<int>(2 * kThreads, expected))
        << lanes;
  }
}

TEST_F(Groups, CrewsGoDownAColumnWithEachRowInItsOwnLane) {
  const auto body = [](Kernel& k) {
    const Crew crew(k, 4);
    const Pointer column = pointer_parameter(k, "data", Type::kI32) + crew.index() * 32;
    crew.for_rows(crew.index(), k.constant(Type::kI32, 27),
                  [&](const Tile& rows) { scatter(column, rows, gather(column, rows) + (crew.lane() + 1)); });
  };
  EXPECT_EQ(run({.threads = 32, .body = body}, 1, std::vector<int>(8 * 32)),
            tabulate<int>(8 * 32, [](int i) { return i % 32 >= i / 32 && i % 32 < 27 ? i % 4 + 1 : 0; }));
}

// Three values, so that one has no partner, and twice, so that both sets of shared memory are used.
TEST_F(Groups, CrewsLeaveEachTotalInSomeLanes) {
  constexpr int kThreads = 128;
  for (const int lanes : {4, 16, 64}) {
    const auto body = [=](Kernel& k) {
      const Pointer totals = pointer_parameter(k, "data", Type::kI32);
      const Crew crew(k, lanes);
      const Values first = crew.reduce({crew.lane(), crew.index(), crew.lane() % 2}, max);
      const Value total = crew.scattered(first, std::plus<>());
      store_if(crew.is_first(3) & (crew.own(3) < 3), totals + crew.index() * 3 + crew.own(3), {total});
    };
    const int count = 3 * kThreads / lanes;
    EXPECT_EQ(run({.threads = kThreads, .smem_bytes = 1024, .body = body}, 1, std::vector<int>(count)),
              tabulate<int>(count,
                            [&](int i) {
                              return lanes * std::array{lanes - 1, i / 3, 1}[i % 3];
                            }))
        << lanes;
  }
}

}  // namespace
}  // namespace qrjit::codegen
