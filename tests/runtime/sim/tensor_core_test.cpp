// Compares the tensor-core instructions, bit for bit, with a plain statement of their arithmetic and layouts.
// Passing on the simulator and on a Hopper GPU shows that the two agree.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>

#include "runtime/device/sim/text.h"
#include "tests/runtime/sim/program.h"

namespace qrjit::sim {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  int field(uint32_t bits) const { return static_cast<int>(bits >> fraction_bits) & (2 * bias() + 1); }
  int exponent(uint32_t bits) const { return std::max(field(bits), 1) - bias(); }

  double value(uint32_t bits) const {
    const uint32_t fraction = bits % (1U << fraction_bits);
    double magnitude =
        std::ldexp(fraction + (field(bits) != 0 ? 1U << fraction_bits : 0), exponent(bits) - fraction_bits);
    if (field(bits) == 2 * bias() + 1) magnitude = fraction != 0 ? NAN : INFINITY;
    return (bits >> (exponent_bits + fraction_bits)) % 2 != 0 ? -magnitude : magnitude;
  }

  uint32_t make(bool negative, int exponent, uint32_t fraction) const {
    const uint32_t biased = std::clamp(exponent + bias(), 0, 2 * bias() + 1);
    return ((negative ? 1U << exponent_bits : 0) | biased) << fraction_bits |
           fraction % (1U << fraction_bits);
  }
};
constexpr Format kHalf{5, 10};
constexpr Format kBf16{8, 7};
constexpr Format kTf32{8, 10};  // The upper 19 bits of a register.
constexpr Format kFloat{8, 23};

// The arithmetic that tensor_core.h describes.
uint32_t model(Format format, const uint32_t* a, const uint32_t* b, int depth, uint32_t c) {
  std::vector<double> terms = {kFloat.value(c)};
  int top = terms[0] != 0 ? kFloat.exponent(c) : -1000;
  double plain = terms[0];
  for (int k = 0; k < depth; ++k) {
    plain += terms.emplace_back(format.value(a[k]) * format.value(b[k]));
    if (terms.back() != 0) top = std::max(top, format.exponent(a[k]) + format.exponent(b[k]));
  }
  if (std::isnan(plain)) return 0x7FFF'FFFF;
  if (std::isinf(plain)) return std::bit_cast<uint32_t>(static_cast<float>(plain));
  int64_t total = 0;
  for (const double term : terms) total += static_cast<int64_t>(std::ldexp(term, 25 - top));
  if (total == 0) return 0;
  const double sum = std::ldexp(static_cast<double>(total), top - 25);
  const int last_bit = std::max(std::ilogb(sum), -126) - 23;
  const double kept = std::ldexp(std::trunc(std::ldexp(sum, -last_bit)), last_bit);
  return kept == 0 ? 0 : std::bit_cast<uint32_t>(static_cast<float>(kept));
}

// A kind of operand. Exponents are drawn from the ranges, and cut off at the format's subnormals.
struct Family {
  const char* name;
  int low, high;      // For A and B.
  int c_low, c_high;  // For C.
  int zeros_in_16 = 0;
  bool positive = false;
  uint32_t fraction_ones = 0;    // These bits of every fraction are set,
  uint32_t fraction_mask = ~0U;  // and only these may be.
};

std::vector<Family> families(Format format) {
  const int tiny = -format.bias();
  const int huge = format.bias();
  return {{"similar", -1, 1, -2, 3},
          {"positive", 0, 0, -3, 4, 0, true},
          {"largest sum", 0, 0, 0, 0, 0, true, ~7U},
          {"graded", -12, 6, -20, 10},
          {"large C", -3, 0, 15, 26},
          {"powers of two", -14, 0, -26, 0, 4, false, 0, 0},
          {"sparse", -14, 14, -30, 10, 11},
          {"zeros", -2, 2, -130, -120, 15},
          {"subnormal", tiny - 2, tiny + 3, std::max(2 * tiny - 10, -130), std::max(2 * tiny, -125), 4},
          {"subnormal and large", tiny - 4, 14, -30, 0, 8},
          {"underflow", tiny / 2 - 12, tiny / 2, -135, -125, 6},
          {"overflow", huge / 2 - 3, huge / 2 + 1, 124, 127, 8},
          {"infinities", huge - 12, huge + 1, 100, 128, 4, false, 0, 1}};
}

Words draw(Format format, const Family& family, bool is_c, size_t count, std::mt19937& random) {
  const int low = is_c ? family.c_low : family.low;
  const int high = is_c ? family.c_high : family.high;
  Words values(count);
  for (uint32_t& value : values) {
    const bool negative = !family.positive && random() % 2 != 0;
    const int exponent = low + static_cast<int>(random() % (high - low + 1));
    const uint32_t fraction = (random() | family.fraction_ones) & family.fraction_mask;
    const bool is_zero = static_cast<int>(random() % 16) < family.zeros_in_16;
    value = is_zero ? format.make(negative, -1000, 0) : format.make(negative, exponent, fraction);
  }
  return values;
}

// D = A B + C, with k the fastest index of A and B, and the column that of C.
struct Product {
  Product(Format operands, const Family& family, int m, int n, int k, std::mt19937& random)
      : format(operands),
        name(family.name),
        columns(n),
        depth(k),
        a(draw(format, family, false, m * k, random)),
        b(draw(format, family, false, n * k, random)),
        c(draw(kFloat, family, true, m * n, random)) {}

  // Each thread has C's elements in pairs: then eight rows down, then eight columns on.
  size_t element(int thread, int index) const {
    const int row = thread / 32 * 16 + thread % 32 / 4 + (index & 2) * 4;
    return row * columns + index / 4 * 8 + thread % 4 * 2 + index % 2;
  }

  static uint32_t pair(const Words& halves, int index) { return halves[index] | halves[index + 1] << 16; }
  uint32_t a_halves(int thread, int index) const {
    return pair(
        a, (thread / 32 * 16 + thread % 32 / 4 + index % 2 * 8) * depth + index / 2 * 8 + thread % 4 * 2);
  }

  // Lists the first few wrong elements with their operands, which is enough to correct the model.
  void expect_result(const uint32_t* d, int threads) const {
    const int per_thread = static_cast<int>(c.size()) / threads;
    int wrong = 0;
    std::string dump;
    for (int i = 0; i < threads * per_thread; ++i) {
      const size_t at = element(i / per_thread, i % per_thread);
      const uint32_t* row = &a[at / columns * depth];
      const uint32_t* column = &b[at % columns * depth];
      const uint32_t expected = model(format, row, column, depth, c[at]);
      if (d[i] == expected || ++wrong > 3) continue;
      dump += concat("\n(", at / columns, ", ", at % columns, ") got ", hex(d[i]), " model ", hex(expected),
                     " c ", hex(c[at]));
      for (int k = 0; k < depth; ++k) dump += concat(" ", hex(row[k]), "*", hex(column[k]));
    }
    EXPECT_EQ(wrong, 0) << name << dump;
  }

  Format format;
  const char* name;
  int columns;
  int depth;
  Words a, b, c;
};

class TensorCore : public testing::Test {
 protected:
  void SetUp() override {
    if (!is_hopper()) GTEST_SKIP() << "the model is of Hopper";
  }

  // `factor` gives a lane's four registers of A, then its two of B.
  void test_mma(const std::string& form, Format format, int depth,
                const std::function<uint32_t(const Product&, int lane, int index)>& factor) {
    std::vector<Product> products;
    Words input;
    for (const Family& family : families(format)) {
      for (int repeat = 0; repeat < 16; ++repeat) {
        const Product& product = products.emplace_back(format, family, 16, 8, depth, random_);
        for (int lane = 0; lane < 32; ++lane) {
          for (int i = 0; i < 6; ++i) input.push_back(factor(product, lane, i));
          for (int i = 0; i < 4; ++i) input.push_back(product.c[product.element(lane, i)]);
        }
      }
    }
    const Program program{
        .body = concat(load_words(0, 10), "mma.sync.aligned.", form, " ", registers("%r", 6, 4), ", ",
                       registers("%r", 0, 4), ", ", registers("%r", 4, 2), ", ", registers("%r", 6, 4), ";\n",
                       store_words(6, 4)),
        .blocks = static_cast<uint32_t>(products.size())};
    const Words d = run(program, input, products.size() * 128);
    for (size_t i = 0; i < products.size(); ++i) products[i].expect_result(&d[i * 128], 32);
  }

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(TensorCore, MmaOfHalves) {
  test_mma("m16n8k16.row.col.f32.f16.f16.f32", kHalf, 16, [](const Product& p, int lane, int index) {
    return index < 4 ? p.a_halves(lane, index)
                     : Product::pair(p.b, lane / 4 * 16 + (index - 4) * 8 + lane % 4 * 2);
  });
}

TEST_F(TensorCore, MmaOfTf32IgnoresTheLowBits) {
  test_mma("m16n8k8.row.col.f32.tf32.tf32.f32", kTf32, 8, [&](const Product& p, int lane, int index) {
    const uint32_t value = index < 4 ? p.a[(lane / 4 + index % 2 * 8) * 8 + index / 2 * 4 + lane % 4]
                                     : p.b[lane / 4 * 8 + (index - 4) * 4 + lane % 4];
    return static_cast<uint32_t>(value << 13 | random_() % (1 << 13));
  });
}

TEST_F(TensorCore, MmaOfDoublesIsAChainOfFusedOperations) {
  for (const auto& [m, k] : {std::pair{8, 4}, {16, 4}, {16, 8}, {16, 16}}) {
    const int a_count = m * k / 32;
    const int factors = a_count + k / 4;
    const int sums = m / 4;
    std::vector<double> held(32 * (factors + sums));
    for (double& x : held) x = std::normal_distribution<>()(random_);
    const auto of_lane = [&](int lane, int index) { return held[lane * (factors + sums) + index]; };

    std::string body = load_words(0, 2 * (factors + sums));
    for (int i = 0; i < factors + sums; ++i)
      body += concat("mov.b64 %d", i, ", ", registers("%r", 2 * i, 2), ";\n");
    const std::string c = registers("%d", factors, sums);
    body += concat("mma.sync.aligned.m", m, "n8k", k, ".row.col.f64.f64.f64.f64 ", c, ", ",
                   registers("%d", 0, a_count), ", ", registers("%d", a_count, k / 4), ", ", c, ";\n");
    for (int i = 0; i < sums; ++i)
      body += concat("mov.b64 ", registers("%r", 2 * i, 2), ", %d", factors + i, ";\n");
    Words input(2 * held.size());
    std::memcpy(input.data(), held.data(), 4 * input.size());
    const Words d = run({.body = body + store_words(0, 2 * sums), .needs_hopper = true}, input, 64 * sums);

    for (int i = 0; i < 32 * sums; ++i) {
      const int lane = i / sums;
      const int index = i % sums;
      double expected = of_lane(lane, factors + index);
      for (int j = 0; j < k; ++j) {
        expected = std::fma(of_lane(lane / 4 * 4 + j % 4, j / 4 * (m / 8) + index / 2),
                            of_lane((lane % 4 * 2 + index % 2) * 4 + j % 4, a_count + j / 4), expected);
      }
      ASSERT_EQ(d[2 * i] | uint64_t{d[2 * i + 1]} << 32, std::bit_cast<uint64_t>(expected))
          << "m" << m << "n8k" << k << ", lane " << lane << ", register " << index;
    }
  }
}

// An operand of wgmma in shared memory: atoms of eight rows, each row `swizzle_bytes` long. The atoms are
// spaced oddly, so that confusing the descriptor's two offsets shows.
struct SharedOperand {
  static constexpr int kStepAlongRows = 1024;
  static constexpr int kBytes = 34 * 1024;

  int swizzle_bytes = 16;  // 16 is no swizzle.
  bool mn_major = false;
  int first_k = 0;  // A K-major atom may hold more than one instruction's k.

  int step_across_rows() const { return mn_major ? 17 * 1024 : 3 * 1024; }

  int offset(int mn, int k) const {
    const int row = mn_major ? k : mn;
    const int along = 2 * (mn_major ? mn : k + first_k);
    const int flip = row % 8 * swizzle_bytes / 128 * 16;
    return row / 8 * step_across_rows() + along / swizzle_bytes * kStepAlongRows + row % 8 * swizzle_bytes +
           (along % swizzle_bytes ^ flip);
  }

  uint64_t descriptor(int start) const {
    const bool swapped = mn_major && swizzle_bytes == 16;
    const uint64_t leading = swapped ? step_across_rows() : kStepAlongRows;
    const uint64_t stride = swapped ? kStepAlongRows : step_across_rows();
    const uint64_t mode = swizzle_bytes == 16 ? 0 : std::countr_zero(256U / swizzle_bytes);
    return (start + 2 * first_k) / 16 | leading / 16 << 16 | stride / 16 << 32 | mode << 62;
  }

  void place(const Words& halves, uint32_t* image) const {
    for (int i = 0; i < static_cast<int>(halves.size()); ++i) {
      const int at = offset(i / 16, i % 16);
      image[at / 4] |= halves[i] << (at % 4 * 8);
    }
  }
};

struct WgmmaForm {
  int columns = 64;
  bool a_in_registers = false;
  SharedOperand a{};
  SharedOperand b{};
  bool adds = true;
  int scale_a = 1;
  int scale_b = 1;
  bool is_bf16 = false;
};

// Each thread's input is its accumulators and its A fragment. Each block's image of shared memory follows.
Program wgmma_program(const WgmmaForm& form, uint32_t blocks) {
  const int sums = form.columns / 2;
  constexpr int kImageBytes = 2 * SharedOperand::kBytes;
  return {.body = concat(
              load_words(0, sums + 4), "mad.wide.u32 %d0, %b, ", kImageBytes,
              ", %in; mad.wide.u32 %d0, %t, 4, %d0;", "mov.u32 %r150, 0; copy: ld.global.b32 %r151, [%d0+",
              blocks * 512 * (sums + 4), "];", R"(
              st.shared.b32 [%own], %r151; add.u32 %own, %own, 512; add.u64 %d0, %d0, 512; add.u32 %r150, %r150, 512;
              setp.lt.u32 %p0, %r150, )",
              kImageBytes, R"(; @%p0 bra copy;
              fence.proxy.async; bar.sync 0;
              bfe.u32 %r150, %s, 4, 14; cvt.u64.u32 %d0, %r150;
              add.u64 %d1, %d0, )",
              hex(form.a.descriptor(0)), "; add.u64 %d2, %d0, ",
              hex(form.b.descriptor(SharedOperand::kBytes)), "; setp.eq.u32 %p1, 1, ", form.adds ? 1 : 0,
              ";\nwgmma.fence.sync.aligned;\n", "wgmma.mma_async.sync.aligned.m64n", form.columns,
              form.is_bf16 ? "k16.f32.bf16.bf16 " : "k16.f32.f16.f16 ", registers("%r", 0, sums), ", ",
              form.a_in_registers ? registers("%r", sums, 4) : "%d1", ", %d2, %p1, ", form.scale_a, ", ",
              form.scale_b, form.a_in_registers ? "" : concat(", ", form.a.mn_major ? 1 : 0), ", ",
              form.b.mn_major ? 1 : 0,
              ";\nwgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n", store_words(0, sums)),
          .threads = 128,
          .blocks = blocks,
          .smem_bytes = kImageBytes,
          .needs_hopper = true};
}

void test_wgmma(const WgmmaForm& form, const std::vector<Family>& kinds, std::mt19937& random) {
  std::vector<Product> products;
  Words input;
  Words images;
  for (const Family& family : kinds) {
    Product& product =
        products.emplace_back(form.is_bf16 ? kBf16 : kHalf, family, 64, form.columns, 16, random);
    for (int thread = 0; thread < 128; ++thread) {
      for (int i = 0; i < form.columns / 2; ++i) input.push_back(product.c[product.element(thread, i)]);
      for (int i = 0; i < 4; ++i) input.push_back(product.a_halves(thread, i));
    }
    for (const auto& [operand, halves] : {std::pair{&form.a, &product.a}, {&form.b, &product.b}}) {
      images.resize(images.size() + SharedOperand::kBytes / 4);
      operand->place(*halves, &images[images.size() - SharedOperand::kBytes / 4]);
    }
    if (!form.adds) std::ranges::fill(product.c, 0);
    for (uint32_t& half : product.a) half ^= form.scale_a != form.scale_b ? 0x8000 : 0;
  }
  input.insert(input.end(), images.begin(), images.end());
  const Words d = run(wgmma_program(form, products.size()), input, products.size() * 64 * form.columns);
  for (size_t i = 0; i < products.size(); ++i) products[i].expect_result(&d[i * 64 * form.columns], 128);
}

TEST_F(TensorCore, WgmmaArithmetic) {
  test_wgmma({.columns = 24}, families(kHalf), random_);
  test_wgmma({.columns = 8, .a_in_registers = true, .scale_a = -1}, families(kHalf), random_);
  test_wgmma({.columns = 8, .adds = false, .scale_b = -1}, families(kHalf), random_);
  test_wgmma({.columns = 8, .scale_a = -1, .scale_b = -1}, families(kHalf), random_);
}

TEST_F(TensorCore, WgmmaArithmeticInBf16) {
  test_wgmma({.columns = 24, .is_bf16 = true}, families(kBf16), random_);
  test_wgmma({.columns = 8, .a_in_registers = true, .adds = false, .is_bf16 = true}, families(kBf16),
             random_);
}

TEST_F(TensorCore, WgmmaLayouts) {
  const std::vector<Family> similar = {families(kHalf).front()};
  for (const int swizzle : {16, 32, 64, 128}) {
    for (const bool mn_major : {false, true}) {
      SCOPED_TRACE(concat(swizzle, "-byte rows, ", mn_major ? "MN" : "K", "-major"));
      const SharedOperand layout{swizzle, mn_major};
      const SharedOperand advanced{swizzle, mn_major, mn_major ? 0 : std::max(swizzle / 2 - 16, 0)};
      test_wgmma({.columns = 8, .a = layout}, similar, random_);
      test_wgmma({.columns = mn_major ? 128 : 72, .a_in_registers = true, .b = layout}, similar, random_);
      test_wgmma({.columns = 40, .a = advanced, .b = advanced}, similar, random_);
    }
  }
}

}  // namespace
}  // namespace qrjit::sim
