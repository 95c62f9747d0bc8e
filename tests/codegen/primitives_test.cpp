#include <cmath>

#include "codegen/core/arithmetic.h"
#include "codegen/primitives/cluster.h"
#include "codegen/primitives/mma.h"
#include "codegen/primitives/pacing.h"
#include "codegen/primitives/redux.h"
#include "codegen/primitives/warp.h"
#include "tests/codegen/kernel_fixture.h"

namespace qrjit::codegen {
namespace {

using Primitives = KernelTest;

TEST_F(Primitives, ShufflesMoveWideValuesWithinSegments) {
  const auto body = [](Kernel& k) {
    const Pointer mine = pointer_parameter(k, "data", Type::kF64) + k.thread();
    const Value x = mine.load();
    mine.store(where(any_lane(x > 31), shuffle(x, 3, 8), shuffle_xor(x, 5)));
  };
  const auto expected = tabulate<double>(64, [](int i) { return (i < 32 ? i ^ 5 : i / 8 * 8 + 3) - 0.1; });
  EXPECT_EQ(run({.threads = 64, .body = body}, 1, tabulate<double>(64, [](int i) { return i - 0.1; })),
            expected);
}

TEST_F(Primitives, EachWarpFindsItsLargestInteger) {
  const auto body = [](Kernel& k) {
    const Pointer mine = pointer_parameter(k, "data", Type::kI32) + k.thread();
    mine.store(warp_max(mine.load()));
  };
  EXPECT_EQ(run({.threads = 64, .body = body}, 1, tabulate<int32_t>(64, [](int i) { return 20 - i; })),
            tabulate<int32_t>(64, [](int i) { return i < 32 ? 20 : -12; }));
}

TEST_F(Primitives, EachWarpElectsOneLane) {
  if (!is_hopper()) GTEST_SKIP() << "the instruction is Hopper's";
  const auto body = [](Kernel& k) {
    const Pointer count = pointer_parameter(k, "counts", Type::kI32) + warp_index(k);
    k.if_then(is_elected_lane(k), [&] { fetch_add(count, 1); });
  };
  EXPECT_EQ(run({.isa = Isa::kHopper, .threads = 64, .body = body}, 1, std::vector<int>(2)),
            std::vector({1, 1}));
}

TEST_F(Primitives, AsynchronousCopiesFeedBlockLoads) {
  SharedLayout shared;
  const SharedArray staged = shared.add(Type::kI32, 128);
  const auto body = [=](Kernel& k) {
    const Pointer data = pointer_parameter(k, "data", Type::kI32);
    const Value lane = lane_index(k);
    copy_async(pinned(staged.in(k) + lane * 4), data + lane * 4, {.policy = cache_policy(k, k.block() == 0)});
    commit_copies(k);
    wait_for_copies(k, 0);
    sync_warp(k);
    const auto blocks = load_blocks(staged.in(k) + lane * 4, true);
    for (int i = 0; i < 4; ++i) (data + (i * 32 + lane)).store(blocks[i].bits_as(Type::kI32));
  };
  const auto transposed = tabulate<uint16_t>(256, [](int i) { return i / 64 * 64 + i % 8 * 8 + i / 8 % 8; });
  EXPECT_EQ(
      run({.smem_bytes = shared.bytes(), .body = body}, 1, tabulate<uint16_t>(256, [](int i) { return i; })),
      transposed);
}

TEST_F(Primitives, CopiesAndStoresObeyTheirConditions) {
  SharedLayout shared;
  const SharedArray staged = shared.add(Type::kI32, 32);
  const auto body = [=](Kernel& k) {
    const Value lane = pinned(lane_index(k));
    const Pointer data = pointer_parameter(k, "data", Type::kI32) + lane;
    const Pointer mine = pinned(staged.in(k) + lane);
    mine.store(-1);
    store_if(lane == 31, mine, {lane * 2});
    copy_async(mine, data, {.bytes = 4, .enabled = lane < 20, .has_source = lane < 10});
    copy_async(mine, data, {.bytes = 4, .enabled = lane == 30, .has_source = false});
    commit_copies(k);
    wait_for_copies(k, 0);
    data.store(mine.load());
  };
  auto expected = tabulate<int>(32, [](int i) { return i < 10 ? 100 + i : i < 20 ? 0 : -1; });
  expected[30] = 0;
  expected[31] = 62;
  EXPECT_EQ(
      run({.smem_bytes = shared.bytes(), .body = body}, 1, tabulate<int>(32, [](int i) { return 100 + i; })),
      expected);
}

TEST_F(Primitives, StreamingStoresTakeEverySize) {
  const auto body = [](Kernel& k) {
    const Value lane = lane_index(k);
    const Pointer data = pointer_parameter(k, "data", Type::kI64);
    store_streaming(data + lane * 2, {(lane * 2).to(Type::kI64), (lane * 2 + 1).to(Type::kI64)});
    store_streaming(data + lane + 64, {(lane + 64).to(Type::kI64)});
    store_streaming((data + lane + 96).as(Type::kI32), {lane + 96});
  };
  EXPECT_EQ(run({.body = body}, 1, std::vector<int64_t>(128)),
            tabulate<int64_t>(128, [](int i) { return i; }));
}

TEST_F(Primitives, AStreamingStoreObeysItsCondition) {
  const auto body = [](Kernel& k) {
    const Value lane = lane_index(k);
    store_streaming(pointer_parameter(k, "data", Type::kI32) + lane, {lane}, lane % 3 == 0);
  };
  EXPECT_EQ(run({.body = body}, 1, std::vector<int>(32, -1)),
            tabulate<int>(32, [](int i) { return i % 3 == 0 ? i : -1; }));
}

TEST_F(Primitives, ASplitKeepsTwentyTwoBits) {
  const auto body = [](Kernel& k) {
    const Pointer mine = pointer_parameter(k, "data", Type::kF32) + k.thread() * 2;
    const Values x = mine.load(2);
    const Split split = split_pair(x[0], x[1]);
    mine.store({split.high.half(0) + split.low.half(0), split.high.half(1) + split.low.half(1)});
  };
  const auto input = tabulate<float>(64, [](int i) { return std::pow(-1.17, i); });
  const auto result = run({.body = body}, 1, input);
  for (int i = 0; i < 64; ++i) EXPECT_NEAR(result[i], input[i], std::abs(input[i]) * 0x1p-22);
}

// A is 16 x inner and B is inner x 8, of small integers, so that every product is exact.
int a_entry(int row, int inner) { return (row * 5 + inner * 3) % 11 - 5; }
int b_entry(int inner, int column) { return (inner * 7 + column * 2) % 9 - 4; }

template <class T>
std::vector<T> expected_product(int inner_size) {
  return tabulate<T>(128, [&](int i) {
    int sum = 0;
    for (int inner = 0; inner < inner_size; ++inner) sum += a_entry(i / 8, inner) * b_entry(inner, i % 8);
    return sum;
  });
}

// Multiplies those matrices with `product`, in which a register holds `packed` inner indices.
KernelSource product_kernel(Type type, int packed, decltype(mma)* product, Isa isa) {
  const auto body = [=](Kernel& k) {
    const Value g = lane_index(k) / 4;
    const Value t = lane_index(k) % 4;
    const auto operand = [&](int half, const std::function<Value(const Value&)>& entry) {
      const Value inner = (t + 4 * half) * packed;
      if (packed == 2) return split_pair(entry(inner).to(type), entry(inner + 1).to(type)).high;
      return type == Type::kF32 ? split_into_tf32(entry(inner).to(type)).high : entry(inner).to(type);
    };
    FragmentA a;
    FragmentB b;
    for (int i = 0; i < 4; ++i) {
      a[i] = operand(i / 2, [&](const Value& inner) { return ((g + i % 2 * 8) * 5 + inner * 3) % 11 - 5; });
    }
    for (int i = 0; i < 2; ++i)
      b[i] = operand(i, [&](const Value& inner) { return (inner * 7 + g * 2) % 9 - 4; });
    const Accumulator d = product(a, b, zero_accumulator(k, type));
    const Pointer top = pointer_parameter(k, "data", type) + (g * 8 + t * 2);
    top.store({d[0], d[1]});
    (top + 64).store({d[2], d[3]});
  };
  return {.isa = isa, .body = body};
}

TEST_F(Primitives, TensorCoreProductsHaveTheDocumentedLayouts) {
  const std::vector<float> singles(128);
  const std::vector<double> doubles(128);
  EXPECT_EQ(run(product_kernel(Type::kF32, 2, mma, Isa::kPortable), 1, singles), expected_product<float>(16));
  EXPECT_EQ(run(product_kernel(Type::kF32, 1, mma_wide, Isa::kPortable), 1, singles),
            expected_product<float>(8));
  EXPECT_EQ(run(product_kernel(Type::kF64, 1, mma_wide, Isa::kPortable), 1, doubles),
            expected_product<double>(8));
  if (is_hopper()) {
    EXPECT_EQ(run(product_kernel(Type::kF64, 1, mma_wide, Isa::kHopper), 1, doubles),
              expected_product<double>(8));
  }
}

TEST_F(Primitives, BlocksHandAValueDownAChainOfTickets) {
  const auto body = [](Kernel& k) {
    const Pointer data = pointer_parameter(k, "data", Type::kI32);
    k.if_then(k.thread() == 0, [&] {
      const Value ticket = fetch_add(data, 1);
      k.repeat([&] { return load_acquire(data + 1) != ticket; });
      (data + 2).store((data + 2).load() * 2 + ticket);
      add_release(data + 1, 1);
    });
  };
  EXPECT_THAT(run<int>({.body = body}, 6, {0, 0, 1}), testing::ElementsAre(6, 6, 121));
}

TEST_F(Primitives, APauseLastsItsCycles) {
  const auto body = [](Kernel& k) {
    const Pointer mine = pointer_parameter(k, "data", Type::kI64) + k.block();
    k.if_then(k.thread() == 0, [&] {
      const Value start = cycle_count(k);
      pause_for_cycles(mine.load());
      mine.store(cycle_count(k) - start);
    });
  };
  EXPECT_THAT(run<int64_t>({.body = body}, 3, {0, 5'000, 50'000}),
              testing::ElementsAre(testing::Gt(0), testing::Ge(5'000), testing::Ge(50'000)));
}

TEST_F(Primitives, BlocksThatShareAnSmHaveDifferentPositions) {
  const auto body = [](Kernel& k) {
    const Pointer mine = pointer_parameter(k, "data", Type::kI32) + k.block();
    k.if_then(k.thread() == 0, [&] {
      mine.store(warp_position(k) / k.warps());
      pause_for_cycles(k.constant(Type::kI32, 20'000));  // Until all have started.
    });
  };
  const int blocks = 2 * sm_count();
  const std::vector<int> places = run({.threads = 128, .body = body}, blocks, std::vector<int>(blocks, -1));
  EXPECT_THAT(places,
              testing::AllOf(testing::Contains(0), testing::Contains(1), testing::Each(testing::Ge(0))));
  EXPECT_LE(std::ranges::count(places, 0), sm_count());
}

TEST_F(Primitives, ATagTravelsWithItsValue) {
  const auto body = [](Kernel& k) {
    const Pointer data = pointer_parameter(k, "data", Type::kI64);
    const Value warp = warp_index(k);
    const Value lane = lane_index(k);
    k.if_else(
        warp == 1,
        [&] {
          store_tagged(data + lane, {-lane, k.constant(Type::kI32, 9)});
        },
        [&] {
          Tagged word;
          k.repeat([&] {
            word = load_tagged(data + lane);
            return word.tag != 9;
          });
          (data + 32 + lane).store(word.value);
        });
  };
  const auto result = run({.threads = 64, .body = body}, 1, std::vector<int64_t>(64));
  for (int lane = 0; lane < 32; ++lane) EXPECT_EQ(result[32 + lane], -lane);
}

TEST_F(Primitives, ClusterBlocksSendToTheirNeighbours) {
  if (!is_hopper()) GTEST_SKIP() << "clusters need sm_90a";
  SharedLayout shared;
  const SharedArray inbox = shared.add(Type::kI32, 64);
  const SharedArray word = shared.add(Type::kI64, 1);
  const auto body = [=](Kernel& k) {
    const Pointer mine = inbox.in(k) + k.thread() * 2;
    const ByteBarrier barrier(word.in(k));
    barrier.initialise(1);
    sync_cluster(k);
    barrier.send((k.block() + 1) % 3, mine, {k.block() * 100, k.thread()});
    k.if_then(k.thread() == 0, [&] { barrier.expect(256); });
    barrier.wait(0);
    (pointer_parameter(k, "data", Type::kI32) + (k.block() * 32 + k.thread()))
        .store(reduce(mine.load(2), std::plus<>()));
    sync_cluster(k);
  };
  const KernelSource source{
      .isa = Isa::kHopper, .smem_bytes = shared.bytes(), .cluster_size = 3, .body = body};
  EXPECT_EQ(run(source, 3, std::vector<int>(96)),
            tabulate<int>(96, [](int i) { return (i / 32 + 2) % 3 * 100 + i % 32; }));
}

}  // namespace
}  // namespace qrjit::codegen
