#include "tests/contract/hard_inputs.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "runtime/verify/gemm.h"
#include "runtime/verify/random.h"
#include "runtime/verify/reference_qr.h"
#include "runtime/verify/reflectors.h"

namespace qrjit::contract {
namespace {

verify::View<double> view(Matrix& a) { return {a.values.data(), a.m, a.n, 1, a.m}; }

// Starts as standard normal entries.
struct Draft {
  Draft(const Problem& problem, uint64_t seed)
      : m(problem.m), n(problem.n), single(problem.scalar == Scalar::kF32), random(seed), a(normal(m, n)) {}

  Matrix normal(int64_t rows, int64_t cols) {
    Matrix g(rows, cols);
    random.fill_normal(g.values.data(), rows * cols);
    return g;
  }

  // From 1e-35 to 1e35 as `reach` goes from -1 to 1, or the like for FP64.
  double extreme(double reach) const { return std::pow(10.0, reach * (single ? 35 : 300)); }
  double any_extreme() { return extreme(static_cast<double>(random.below(201) - 100) / 100); }
  double smallest() const {
    return single ? std::numeric_limits<float>::denorm_min() : std::numeric_limits<double>::denorm_min();
  }
  double largest() const {
    return single ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  }
  // 0 a quarter of the time, else 1.
  double often_zero() { return random.below(4) == 0 ? 0 : 1; }

  template <class Entry>
  void set(const Entry& entry) {
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < m; ++i) a(i, j) = entry(i, j);
    }
  }
  void fill(double value) { std::fill(a.values.begin(), a.values.end(), value); }
  void scale(double factor) {
    for (double& value : a.values) value *= factor;
  }
  void scale_rows(const std::function<double(int64_t)>& factor) {
    std::vector<double> factors(m);
    for (int64_t i = 0; i < m; ++i) factors[i] = factor(i);
    set([&](int64_t i, int64_t j) { return a(i, j) * factors[i]; });
  }
  void scale_columns(const std::function<double(int64_t)>& factor) {
    std::vector<double> factors(n);
    for (int64_t j = 0; j < n; ++j) factors[j] = factor(j);
    set([&](int64_t i, int64_t j) { return a(i, j) * factors[j]; });
  }
  void scale_one_row(double factor) {
    scale_rows([factor, row = random.below(m)](int64_t i) { return i == row ? factor : 1; });
  }

  // Each odd column repeats the one before it.
  void repeat_columns(double noise) {
    set([&](int64_t i, int64_t j) { return j % 2 == 0 ? a(i, j) : a(i, j - 1) + noise * a(i, j); });
  }

  // A product through `rank` dimensions whose weights fall by `decades`.
  void low_rank(int64_t rank, double decades) {
    Matrix left = normal(m, rank);
    Matrix right = normal(rank, n);
    for (int64_t p = 0; p < rank; ++p) {
      const double weight = std::pow(10.0, -decades * fraction(p, rank));
      for (int64_t j = 0; j < n; ++j) right(p, j) *= weight;
    }
    verify::multiply(view(left), view(right), view(a));
  }

  void permutation() {
    std::vector<int64_t> rows(std::max(m, n));
    std::iota(rows.begin(), rows.end(), 0);
    for (int64_t i = 1; i < std::ssize(rows); ++i) std::swap(rows[i], rows[random.below(i + 1)]);
    set([&](int64_t i, int64_t j) { return i == rows[j] ? 1 : 0; });
  }

  void set_column_norms(double norm) {
    scale_columns(
        [&](int64_t j) { return 1 / std::sqrt(std::inner_product(&a(0, j), &a(0, j) + m, &a(0, j), 0.0)); });
    scale(norm);
  }

  static double fraction(int64_t i, int64_t count) {
    return static_cast<double>(i) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  }

  int64_t m;
  int64_t n;
  bool single;
  verify::Random random;
  Matrix a;
};

struct Kind {
  const char* name;
  void (*make)(Draft&);
};

using I = int64_t;

constexpr Kind kKinds[] = {
    {"huge", [](Draft& d) { d.scale(d.extreme(1)); }},
    {"tiny", [](Draft& d) { d.scale(d.extreme(-1)); }},
    {"any scale", [](Draft& d) { d.scale(d.any_extreme()); }},
    {"norms near overflow", [](Draft& d) { d.set_column_norms(0.99 * d.largest()); }},
    {"subnormal", [](Draft& d) { d.scale(1e5 * d.smallest()); }},
    {"barely non-zero", [](Draft& d) { d.scale(d.smallest()); }},
    {"columns of any scale", [](Draft& d) { d.scale_columns([&](I) { return d.any_extreme(); }); }},
    {"rows of any scale", [](Draft& d) { d.scale_rows([&](I) { return d.any_extreme(); }); }},
    {"rising rows",
     [](Draft& d) { d.scale_rows([&](I i) { return d.extreme(2 * Draft::fraction(i, d.m) - 1); }); }},
    {"falling rows",
     [](Draft& d) { d.scale_rows([&](I i) { return d.extreme(1 - 2 * Draft::fraction(i, d.m)); }); }},
    {"one huge row", [](Draft& d) { d.scale_one_row(d.extreme(1)); }},
    {"one tiny row", [](Draft& d) { d.scale_one_row(d.extreme(-1)); }},
    {"tiny below the diagonal",
     [](Draft& d) { d.set([&, tiny = d.extreme(-1)](I i, I j) { return d.a(i, j) * (i > j ? tiny : 1); }); }},
    {"zeros", [](Draft& d) { d.fill(0); }},
    {"negative zeros", [](Draft& d) { d.fill(-0.0); }},
    {"zero columns", [](Draft& d) { d.scale_columns([&](I) { return d.often_zero(); }); }},
    {"zero rows", [](Draft& d) { d.scale_rows([&](I) { return d.often_zero(); }); }},
    {"sparse", [](Draft& d) { d.set([&](I i, I j) { return d.random.below(d.m) < 2 ? d.a(i, j) : 0; }); }},
    {"ones", [](Draft& d) { d.fill(1); }},
    {"positive", [](Draft& d) { d.set([&](I i, I j) { return 10 + d.a(i, j); }); }},
    {"repeated columns", [](Draft& d) { d.repeat_columns(0); }},
    {"columns repeated to 1e-4", [](Draft& d) { d.repeat_columns(1e-4); }},
    {"columns repeated to 1e-7", [](Draft& d) { d.repeat_columns(1e-7); }},
    {"rank 1", [](Draft& d) { d.low_rank(1, 0); }},
    {"rank 5", [](Draft& d) { d.low_rank(5, 0); }},
    {"condition 1e6", [](Draft& d) { d.low_rank(std::min(d.m, d.n), 6); }},
    {"condition 1e12", [](Draft& d) { d.low_rank(std::min(d.m, d.n), 12); }},
    {"Hilbert", [](Draft& d) { d.set([](I i, I j) { return 1 / static_cast<double>(i + j + 1); }); }},
    {"Vandermonde", [](Draft& d) { d.set([&](I i, I j) { return std::pow(Draft::fraction(i, d.m), j); }); }},
    {"identity", [](Draft& d) { d.set([](I i, I j) { return i == j ? 1 : 0; }); }},
    {"lower triangular", [](Draft& d) { d.set([&](I i, I j) { return i >= j ? d.a(i, j) : 0; }); }},
    {"permutation", [](Draft& d) { d.permutation(); }},
};

}  // namespace

Matrix family_input(const Problem& problem, const InputSpec& spec) {
  Matrix a(problem.m, problem.n);
  const Problem packed = {.m = a.m, .n = a.n, .scalar = problem.scalar, .input = {Order::kColumnMajor}};
  if (problem.scalar == Scalar::kF64) {
    generate_input(packed, spec, a.values.data());
  } else {
    std::vector<float> values(a.values.size());
    generate_input(packed, spec, values.data());
    a.values.assign(values.begin(), values.end());
  }
  a.name = to_string(spec.family) + " (seed " + std::to_string(spec.seed) + ")";
  return a;
}

int hard_kinds() { return std::size(kKinds); }

Matrix hard_input(const Problem& problem, int kind, uint64_t seed) {
  Draft draft(problem, seed);
  kKinds[kind].make(draft);
  draft.a.name = std::string(kKinds[kind].name) + " (seed " + std::to_string(seed) + ")";
  return std::move(draft.a);
}

Matrix tiny_tail(const Problem& problem, uint64_t seed) {
  Draft draft(problem, seed);
  Matrix& a = draft.a;
  a.name = "tiny tail (seed " + std::to_string(seed) + ")";
  const int64_t last = std::min<int64_t>({seed % 2 == 0 ? 32 : 16, a.n, a.m - 1}) - 1;  // Of a panel.
  if (last < 2) return std::move(a);
  for (int64_t i = 0; i < a.m; ++i) a(i, 1) = a(i, 0) + 4e-4 * a(i, 1);

  // In the basis of the earlier columns' Q, the column is a pivot of 1 over a tail of 4e-5.
  Matrix earlier(a.m, last);
  std::transform(&a(0, 0), &a(0, last), earlier.values.begin(),
                 [&](double value) { return draft.single ? static_cast<float>(value) : value; });
  std::vector<double> tau(last);
  verify::reference_geqrf(verify::Algorithm::kUnblocked, view(earlier), tau.data(), 1);
  verify::Reflectors<double> q;
  q.load<double>(view(earlier), tau.data(), 1);
  std::fill_n(&a(0, last), a.m, 0.0);
  a(1, last) = a(last, last) = 1;
  a(last + 1, last) = 4e-5;
  verify::Scratch<double> scratch;
  q.apply(view(a).columns(last, 1), a.m, scratch);
  return std::move(a);
}

Matrix with_repeats(const Problem& problem, int count, Family family) {
  Matrix a = family_input(problem, {family, 0, static_cast<uint64_t>(count)});
  const double part = problem.scalar == Scalar::kF32 ? 0x1p-14 : 0x1p-4;
  for (int64_t j = 1; j < a.n; j += 2) {
    for (int64_t i = 0; i < a.m && j % 32 / 2 < count; ++i) a(i, j) = a(i, j - 1) + a(i, j) * part;
  }
  a.name += " with " + std::to_string(count) + " repeats";
  return a;
}

Matrix with_few_rows(const Problem& problem, int64_t rows, int64_t columns) {
  return changed(
      family_input(problem, {Family::kDense, 0, 1}), std::to_string(rows) + " filled rows",
      [&](int64_t i, int64_t j, double x) { return j >= columns || i >= problem.m - rows ? x : 0; });
}

Matrix singular_pattern(const Problem& problem) {
  return changed(family_input(problem, {Family::kDense, 0, 1}), "singular pattern",
                 [&](int64_t i, int64_t j, double x) { return i == problem.m - 1 - j / 2 ? x : 0; });
}

Matrix with_speck(Matrix a) {
  a(0, 4) = 0x1p-100;  // Tests scale the odd columns down, where it would underflow.
  a.name += " and a speck";
  return a;
}

Matrix with_zero_tails(const Matrix& a) {
  return changed(a, a.name + " with zero tails", [](int64_t i, int64_t j, double x) {
    return j == 10 || (j == 12 && i != 12) || (j < 12 && i == 12) ? 0 : x;
  });
}

Matrix changed(Matrix a, const std::string& name,
               const std::function<double(int64_t, int64_t, double)>& entry) {
  for (int64_t j = 0; j < a.n; ++j) {
    for (int64_t i = 0; i < a.m; ++i) a(i, j) = entry(i, j, a(i, j));
  }
  a.name = name;
  return a;
}

}  // namespace qrjit::contract
