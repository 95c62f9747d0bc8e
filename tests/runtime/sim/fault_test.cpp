// What the simulator reports. Most cases are a pair: a program, and the same with the one line that mends it.
#include <gmock/gmock.h>

#include <array>
#include <cfenv>
#include <optional>
#include <random>

#include "runtime/device/sim/simulator.h"
#include "runtime/device/sim/text.h"
#include "tests/runtime/sim/program.h"

namespace qrjit::sim {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

// %in is 4096 read-only bytes of zeros, and %out is 4096 bytes of which the first half is zeros.
std::optional<Fault> simulate(const Program& program, const Options& options = {}) {
  alignas(256) static const std::array<uint32_t, 1024> input{};
  Memory memory;
  memory.add_range(input.data(), sizeof(input), Memory::Access::kReadOnly);
  void* output = memory.allocate(4096);
  std::fill_n(static_cast<char*>(output), 2048, 0);
  memory.mark_written(output, 2048);
  const uint64_t params[] = {reinterpret_cast<uintptr_t>(input.data()), reinterpret_cast<uintptr_t>(output)};
  try {
    launch(Module(program.ptx()).kernel("test"),
           {.blocks = program.blocks,
            .threads = program.threads,
            .dynamic_smem_bytes = program.smem_bytes,
            .params = params},
           memory, options);
  } catch (const Fault& fault) {
    return fault;
  }
  return std::nullopt;
}

void expect_fault(const Program& program, FaultKind kind, const std::string& words,
                  const Options& options = {}) {
  const std::optional<Fault> fault = simulate(program, options);
  ASSERT_TRUE(fault) << program.body;
  EXPECT_EQ(fault->kind(), kind) << fault->what();
  EXPECT_THAT(fault->what(), HasSubstr(words));
}

void expect_clean(const Program& program, const Options& options = {}) {
  if (const std::optional<Fault> fault = simulate(program, options)) ADD_FAILURE() << fault->what();
}

// The body is right as it stands, and wrong without the part between < and >.
void expect_needed(Program program, FaultKind kind, const std::string& words) {
  const std::string body = program.body;
  const size_t open = body.find('<');
  const size_t close = body.find('>');
  program.body = body.substr(0, open) + body.substr(open + 1, close - open - 1) + body.substr(close + 1);
  expect_clean(program);
  program.body = body.substr(0, open) + body.substr(close + 1);
  expect_fault(program, kind, words);
}

TEST(Faults, NameTheKernelLineBlockAndThread) {
  const Program program{
      .body = "mad.wide.u32 %d0, %g, 32, %in;\nld.global.b32\t%r0, [%d0+64];", .threads = 64, .blocks = 2};
  const std::string ptx = program.ptx();
  const auto line = std::count(ptx.begin(), ptx.begin() + ptx.find("ld.global"), '\n') + 1;
  expect_fault(
      program, FaultKind::kOutOfBounds,
      concat("kernel test, PTX line ", line, " `ld.global.b32 %r0, [%d0+64]`, block 1, thread 62: the read"));
}

TEST(Faults, BoundsAndAlignmentAreAlwaysChecked) {
  const Options unchecked{.check_hazards = false};
  const auto expect = [&](const std::string& body, FaultKind kind, const std::string& words) {
    expect_fault({body}, kind, words, unchecked);
  };
  expect("st.global.b8 [%out+4096], %t;", FaultKind::kOutOfBounds, "offset 4096 of the 4096 bytes");
  expect("st.global.b32 [%in], %t;", FaultKind::kOutOfBounds, "read-only");
  expect("ld.shared.b32 %r0, [%own+-4];", FaultKind::kOutOfBounds, "offset -4");
  expect("st.shared.b32 [%own+3972], %t;", FaultKind::kOutOfBounds, "thread 31");
  expect(".local .b32 x[4]; st.local.b32 [x+16], %t;", FaultKind::kOutOfBounds, "local memory");
  expect("cp.async.ca.shared.global [%own], [%in+4096], 4;", FaultKind::kOutOfBounds, "global memory");
  expect("ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%in+8];", FaultKind::kMisaligned, "16 bytes");
  expect("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%own];", FaultKind::kMisaligned, "16 bytes");
  expect("atom.global.add.u64 %d0, [%out+4], 1;", FaultKind::kMisaligned, "8 bytes");
  expect("trap;", FaultKind::kTrap, "`trap`");
  expect("shfl.sync.idx.b32 %r0, %t, 0, 31, 0xFFFF;", FaultKind::kMisuse, "thread 16");
  expect("mbarrier.arrive.shared.b64 _, [%s];", FaultKind::kMisuse, "has not initialised");
  expect("mbarrier.init.shared.b64 [%s], 16; mbarrier.arrive.shared.b64 _, [%s];", FaultKind::kMisuse,
         "nobody has waited");
  expect("mapa.shared::cluster.u32 %r0, %s, 1;", FaultKind::kMisuse, "no block of rank 1");
  expect_clean({"st.shared.b32 [%s], %t; ld.shared.b32 %r0, [%own+4];"}, unchecked);
}

TEST(Faults, LaunchesMustFit) {
  expect_fault({.threads = 1025}, FaultKind::kLaunch, "too many");
  expect_fault({.smem_bytes = 228 * 1024}, FaultKind::kLaunch, "shared memory");
  expect_fault({.blocks = 3, .cluster_blocks = 2}, FaultKind::kLaunch, "clusters of 2");
}

TEST(Faults, UnwrittenMemory) {
  expect_needed({"<st.shared.b16 [%own+2], %t;> st.shared.b16 [%own], %t; ld.shared.b32 %r0, [%own];"},
                FaultKind::kUnwritten, "shared byte 0");
  expect_needed({"<st.global.b32 [%out+2048], %t;> ld.global.b32 %r0, [%out+2048];"}, FaultKind::kUnwritten,
                "byte 2048");
}

// %r1 is the word of the thread whose number differs in these bits.
std::string with_partner(int bits, const std::string& body) {
  return concat("xor.b32 %r1, %own, ", 4 * bits, "; setp.lt.u32 %p0, %t, 32; st.shared.b32 [%own], %t;",
                body);
}

TEST(Races, BetweenLanes) {
  expect_needed({with_partner(1, "<bar.warp.sync -1;> ld.shared.b32 %r0, [%r1];")}, FaultKind::kRace,
                "written by block 0, thread 1");
  expect_needed(
      {with_partner(1, R"(bar.sync 0; ld.shared.b32 %r0, [%r1]; shfl.sync.idx.b32 %r0, %r0, 0, 31, -1;
                                    <bar.warp.sync -1;> st.shared.b32 [%own], 7;)")},
      FaultKind::kRace, "read by block 0, thread 1");
  expect_fault({"st.shared.b32 [%s], %t;"}, FaultKind::kRace, "thread 1: race");
  expect_clean({"st.shared.b32 [%s], %b; ld.shared.b32 %r0, [%s];"});
  expect_clean(
      {"mad.lo.u32 %r0, %t, 2, %s; st.shared.b16 [%r0], %t; ld.shared.b16 %h0, [%r0]; st.shared.b16 [%r0], "
       "0;"});
}

TEST(Races, BetweenWarps) {
  const auto expect = [](const std::string& body, const std::string& words) {
    expect_needed({.body = with_partner(32, body), .threads = 64}, FaultKind::kRace, words);
  };
  expect("<bar.sync 0;> @!%p0 ld.shared.b32 %r0, [%r1];", "written by block 0, thread 0 at PTX line");
  expect("bar.sync 0; ld.shared.b32 %r0, [%r1]; <bar.sync 0;> @!%p0 st.shared.b32 [%own], 7;", "read by");
  expect("<bar.sync 0;> @!%p0 st.shared.b32 [%r1], 7;", "written by");
  // Arriving at a barrier learns nothing.
  expect(
      "@!%p0 bar.sync 1, 64; @%p0 bar.arrive 1, 64; nanosleep.u32 1; <bar.sync 0;> @%p0 ld.shared.b32 %r0, "
      "[%r1];",
      "written by");
}

TEST(Races, ThroughFlagsAndMbarriers) {
  // The first warp writes, its first thread signals, and the second warp waits and reads.
  const auto expect = [](const std::string& signal, const std::string& wait) {
    expect_needed({.body = concat(R"(setp.eq.u32 %p1, %t, 0; @%p1 st.shared.b32 [%s+512], 0;
                                     @%p1 mbarrier.init.shared.b64 [%s+1024], 1; bar.sync 0;)",
                                  with_partner(32, "@!%p0 bra wait;"), signal, "ret; wait:", wait,
                                  "ld.shared.b32 %r0, [%r1];"),
                   .threads = 64},
                  FaultKind::kRace, "written by");
  };
  const auto spin = [](const std::string& order) {
    return concat("ld.", order, ".shared.b32 %r2, [%s+512]; setp.eq.u32 %p2, %r2, 0; @%p2 bra wait;");
  };
  const std::string set = "@%p1 st.volatile.shared.b32 [%s+512], 1;";
  expect("<bar.warp.sync -1;> @%p1 st.release.cta.shared.b32 [%s+512], 1;", spin("acquire.cta"));
  expect("bar.warp.sync -1; <fence.acq_rel.cta;>" + set, spin("acquire.cta"));
  expect("bar.warp.sync -1; membar.cta;" + set, spin("volatile") + "<membar.cta;>");
  expect("<bar.warp.sync -1;> @%p1 mbarrier.arrive.shared.b64 _, [%s+1024];",
         "mbarrier.try_wait.parity.shared.b64 %p2, [%s+1024], 0; @!%p2 bra wait;");
}

TEST(Races, BetweenBlocksOfACluster) {
  const std::string meet = "barrier.cluster.arrive; barrier.cluster.wait;";
  const std::string start =
      "xor.b32 %r1, %b, 1; mapa.shared::cluster.u32 %r1, %own, %r1; st.shared.b32 [%own], 0;" + meet;
  const auto in_cluster = [&](const std::string& body) {
    return Program{.body = start + body, .blocks = 2, .cluster_blocks = 2};
  };
  expect_needed(
      in_cluster("st.shared::cluster.b32 [%r1], %t; <" + meet + "> ld.shared.b32 %r0, [%own];" + meet),
      FaultKind::kRace, "by block 1");
  expect_needed(in_cluster("ld.shared::cluster.b32 %r0, [%r1]; <" + meet + ">"), FaultKind::kMisuse,
                "has exited");
  expect_needed(in_cluster("setp.eq.u32 %p0, %b, 1; @%p0 ld.shared::cluster.b32 %r0, [%r1]; <" + meet + ">"),
                FaultKind::kRace, "exits without waiting");
  expect_needed(
      in_cluster(R"(setp.eq.u32 %p0, %g, 0; @%p0 mbarrier.init.shared.b64 [%s], 1; setp.eq.u32 %p1, %g, 32;
                              <fence.mbarrier_init.release.cluster;> barrier.cluster.arrive.relaxed; barrier.cluster.wait;
                              @%p1 mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r1];)" +
                 meet),
      FaultKind::kRace, "race on an mbarrier");
}

TEST(AsyncHazards, Copies) {
  const std::string copy = "cp.async.ca.shared.global [%own], [%in], 4; cp.async.commit_group;";
  expect_needed({copy + "<cp.async.wait_group 0;> bar.sync 0; ld.shared.b32 %r0, [%own];"}, FaultKind::kAsync,
                "`cp.async.ca");
  expect_needed({copy + "<cp.async.commit_group;> cp.async.wait_group 1; ld.shared.b32 %r0, [%own];"},
                FaultKind::kAsync, "no wait");
  expect_needed({"bar.sync 0;" + copy + "cp.async.wait_all; <bar.sync 0;> ld.shared.b32 %r0, [%s];"},
                FaultKind::kRace, "written by");

  const std::string start = "setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [%s+1024], 1; bar.sync 0;";
  expect_needed({start + R"(@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], 128;
                            @%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%in], 128, [%s+1024];
                            bar.sync 0; <mbarrier.try_wait.parity.shared.b64 %p1, [%s+1024], 0;> ld.shared.b32 %r0, [%own];)"},
                FaultKind::kAsync, "being written by");
  const std::string store =
      "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 128; cp.async.bulk.commit_group;";
  expect_needed({start + "st.shared.b32 [%own], %t; <fence.proxy.async;> bar.sync 0;" + store},
                FaultKind::kAsync, "no fence.proxy.async");
  expect_needed({start + "st.shared.b32 [%own], %t; bar.sync 0; fence.proxy.async;" + store +
                 "<cp.async.bulk.wait_group.read 0;> bar.sync 0; st.shared.b32 [%own], 0;"},
                FaultKind::kAsync, "being read by");
}

TEST(AsyncHazards, Wgmma) {
  // B is the first 256 bytes. `before` stands between writing it and the product, `after` before the wait.
  const auto expect = [](const std::string& before, const std::string& after, FaultKind kind,
                         const std::string& words) {
    expect_needed(
        {.body = concat(
             "shr.u32 %r8, %s, 4; or.b32 %r8, %r8, 0x80000; cvt.u64.u32 %d0, %r8; st.shared.b32 [%own], 0;",
             before, "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 ", registers("%r", 0, 4), ", ",
             registers("%r", 4, 4), ", %d0, 0, 1, 1, 0; wgmma.commit_group.sync.aligned;", after),
         .threads = 128},
        kind, words);
  };
  const std::string ready = "fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;";
  const std::string wait = "<wgmma.wait_group.sync.aligned 0;>";
  expect("<fence.proxy.async;> bar.sync 0; wgmma.fence.sync.aligned;", "", FaultKind::kAsync,
         "no fence.proxy.async");
  expect("fence.proxy.async; <bar.sync 0;> wgmma.fence.sync.aligned;", "", FaultKind::kRace, "written by");
  expect("fence.proxy.async; bar.sync 0; <wgmma.fence.sync.aligned;>", "", FaultKind::kMisuse,
         "no wgmma.fence");
  expect(ready, wait + "add.f32 %r9, %r2, %r2;", FaultKind::kAsync, "accumulator of a wgmma is read");
  expect(ready, "mov.b32 %r9, %r2;" + wait + "st.global.b32 [%out], %r9;", FaultKind::kAsync, "accumulator");
  expect(ready, wait + "add.u32 %r5, %t, 1;", FaultKind::kAsync, "A fragment of a wgmma is overwritten");
  expect(ready, wait + "bar.sync 0; st.shared.b32 [%own], 1;", FaultKind::kAsync, "being read by");
}

TEST(Deadlock, NamesEachWarpsPlace) {
  const Program split{.body = "setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 1, 96; @!%p0 bar.sync 2, 96;",
                      .threads = 96};
  EXPECT_THAT(simulate(split).value().what(),
              AllOf(HasSubstr("block 0, warp 0 at PTX line"), HasSubstr("bar.sync 1, 96"),
                    HasSubstr("warp 1 to 2 at"), HasSubstr("bar.sync 2, 96")));
  expect_fault({"setp.lt.u32 %p0, %t, 8; @%p0 bra other; bar.sync 0; ret; other: bar.warp.sync -1;"},
               FaultKind::kDeadlock, "its lanes");
  // One thread polls for the whole block.
  expect_fault(
      {.body =
           R"(setp.eq.u32 %p0, %t, 0; spin: @%p0 ld.volatile.global.b32 %r0, [%out]; @%p0 st.shared.b32 [%s], %r0;
                           bar.sync 0; ld.shared.b32 %r0, [%s]; bar.sync 0; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin;)",
       .threads = 64},
      FaultKind::kDeadlock, "block 0");
}

TEST(Deadlock, WhenAGridBarrierDoesNotFitTheGpu) {
  const Program meet{.body = R"(setp.eq.u32 %p0, %t, 0; @%p0 red.global.add.u32 [%out], 1;
                                spin: ld.acquire.gpu.global.b32 %r0, [%out]; setp.lt.u32 %p1, %r0, 6; @%p1 bra spin;)",
                     .blocks = 6,
                     .smem_bytes = 100'000};
  expect_clean(meet, {.sm_count = 3});
  expect_fault(meet, FaultKind::kDeadlock, "2 blocks that the GPU has no room for", {.sm_count = 2});
}

TEST(Deadlock, ALongScanIsNotOne) {
  expect_clean({R"(mov.u32 %r1, 0; scan: shr.u32 %r2, %r1, 5; cvt.u64.u32 %d0, %r2; add.u64 %d0, %d0, %in;
                   ld.volatile.global.b8 %r0, [%d0]; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 50000; @%p0 bra scan;)"});
}

TEST(Parsing, NamesWhatItDoesNotModel) {
  const auto expect = [](const std::string& body, const std::string& words) {
    EXPECT_THAT([&] { Module(Program{body}.ptx()); },
                ThrowsMessage<ParseError>(AllOf(HasSubstr("PTX line"), HasSubstr(words))));
  };
  expect("tanh.approx.f32 %r0, %r1;", "does not model tanh.approx.f32");
  expect("add.sat.f32 %r0, %r1, %r2;", "does not model .sat on add");
  expect("add.u32 %r0, %r1;", "too few operands");
  expect("add.u32 %r0, %d1, 1;", "%d1 has the wrong type");
  expect("mov.u32 %r160, 0;", "declared register");
  expect("bra nowhere;", "no label nowhere");
  expect("ld.global.b32 %r0, [%in;", "expected ']'");
}

TEST(Parsing, DamagedTextIsRefusedOrRunsSafely) {
  const std::string ptx =
      Program{with_partner(1, R"(bar.sync 0; ld.shared.v2.b32 {%r2, %r3}, [%s+8]; { .reg .pred q;
      setp.lt.f32 q|%p1, %r2, 0f3F800000; @!q bra skip; cvt.rn.f16.f32 %h0, %r3; skip: }
      ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r4}, [%s]; shfl.sync.up.b32 %r0|%p2, %r4, 1, 0, -1;)")}
          .ptx();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  int ran = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string damaged = ptx;
    const std::string piece = ptx.substr(random() % ptx.size(), random() % 4);
    damaged.replace(random() % ptx.size(), trial % 16 == 0 ? ptx.size() : random() % 4, piece);
    try {
      const uint64_t params[2] = {};
      launch(Module(damaged).kernel("test"), {.dynamic_smem_bytes = 128, .params = params}, Memory());
      ++ran;
    } catch (const ParseError&) {
      ++refused;
    } catch (const Fault&) {
      ++ran;
    } catch (const std::invalid_argument&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
  EXPECT_GT(ran, 100);
}

TEST(Host, RoundingModeIsNeitherUsedNorChanged) {
  std::fesetround(FE_UPWARD);
  expect_clean({"add.f32 %r0, 0f3F800000, 0f00000001; setp.ne.b32 %p0, %r0, 0x3F800000; @%p0 trap;"});
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST(Host, RangesNestAndAreReturnedOneByOne) {
  std::array<char, 64> bytes{};
  Memory memory;
  memory.add_range(bytes.data(), 64);
  memory.add_range(bytes.data(), 16);
  memory.remove_range(bytes.data(), 64);
  ASSERT_EQ(memory.ranges().size(), 1U);
  EXPECT_EQ(memory.ranges()[0].bytes, 16U);
  EXPECT_THROW(memory.remove_range(bytes.data(), 64), std::invalid_argument);
  EXPECT_THROW(memory.free(bytes.data()), std::invalid_argument);
}

}  // namespace
}  // namespace qrjit::sim
