#include "tests/lapack/backend.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <numeric>

#include "qrjit/cache.hpp"

namespace qrjit::lapack {
namespace {

constexpr size_t kGuardElements = 64;
constexpr int kSkewEps = 1000;
// Pivots are chosen by updated norms, which may lose half of their digits.
constexpr double kPivotSlack = 1.01;

struct Tally {
  std::map<std::string, int> calls;

  ~Tally() {
    for (const auto& [name, count] : calls) std::fprintf(stderr, "shim: %d %s\n", count, name.c_str());
  }
} tally;

std::string mode() {
  const char* name = std::getenv("QRJIT_SHIM_MODE");
  return name == nullptr ? "" : name;
}

struct Session {
  Device device;
  std::map<std::string, Plan> plans;
  Buffer memory;
  Buffer workspace;

  const Plan& plan(const PlanRequest& request) {
    return plans.try_emplace(format_request(request), device, request.problem, request.options).first->second;
  }

  void* reserve(Buffer& buffer, size_t bytes) const {
    if (buffer.size() < bytes) buffer = Buffer(device, bytes);
    return buffer.data();
  }
};

Session& session() {
  static Session& one = *new Session;  // Never destroyed: at exit the driver may have gone first.
  return one;
}

// A call's arrays in one block of memory. What lies between their columns and around them is NaN, or -1.
struct Image {
  static constexpr std::byte kPoison{0xFF};
  std::vector<std::byte> before;
  std::vector<std::byte> after;

  // Returns the matrix's offset. Only its first `given_rows` are copied. Add larger elements first.
  template <class T>
  size_t add(const Matrix<T>& matrix, int given_rows) {
    const size_t offset = before.size() + kGuardElements * sizeof(T);
    before.resize(offset + (matrix.ld * matrix.columns + kGuardElements) * sizeof(T), kPoison);
    for (int j = 0; j < matrix.columns && given_rows > 0; ++j)
      std::memcpy(&before[offset + j * matrix.ld * sizeof(T)], &matrix.at(0, j), given_rows * sizeof(T));
    return offset;
  }

  // Hands an output to the caller. Where the two blocks differ after that, nothing should have been written.
  template <class T>
  void take(const Matrix<T>& matrix, size_t offset) {
    for (int j = 0; j < matrix.columns && matrix.rows > 0; ++j) {
      const size_t column = offset + j * matrix.ld * sizeof(T);
      std::memcpy(&matrix.at(0, j), &after[column], matrix.rows * sizeof(T));
      std::memcpy(&before[column], &after[column], matrix.rows * sizeof(T));
    }
  }
};

template <class T>
Matrix<T> vector_of(T* data, int64_t length) {
  const int rows = data == nullptr ? 0 : static_cast<int>(length);
  return {data, rows, 1, rows};
}

// Spoils an output as the mode says. Returns whether it is finite after that.
template <class T>
bool spoil(const Matrix<T>& matrix, const std::string& routine) {
  using Limits = std::numeric_limits<Real<T>>;
  const bool skew = mode() == "skew-" + routine;
  const bool nan = mode() == "nan";
  bool finite = true;
  for (int j = 0; j < matrix.columns; ++j) {
    for (int i = 0; i < matrix.rows; ++i) {
      T& value = matrix.at(i, j);
      if (skew) value *= 1 + kSkewEps * Limits::epsilon();
      if (nan) reinterpret_cast<Real<T>*>(&value)[kIsComplex<T> ? 1 : 0] = Limits::quiet_NaN();
      finite = finite && std::isfinite(std::real(value)) && std::isfinite(std::imag(value));
    }
  }
  return finite;
}

// LAPACK's programs accept any order of the columns. The leading ones must come first, and each later pivot
// must be the longest of the columns that were left.
template <class T>
bool is_pivoted(const Matrix<T>& h, const int* pivots, const std::vector<int>& leading) {
  std::vector<int> columns(leading.size());
  std::iota(columns.begin(), columns.end(), 0);
  if (!std::is_permutation(columns.begin(), columns.end(), pivots)) return false;
  std::erase_if(columns, [&](int j) { return leading[j] == 0; });
  if (!std::equal(columns.begin(), columns.end(), pivots)) return false;
  for (int j = 0; j < h.columns; ++j) {
    double norm = 0;
    for (int i = std::min(j, h.rows - 1); i >= std::ssize(columns); --i) {
      norm = std::hypot(norm, std::abs(h.at(i, j)));
      if (norm > kPivotSlack * std::abs(h.at(i, i))) return false;
    }
  }
  return true;
}

template <class T>
void run(const Call<T>& call) {
  const Problem& problem = call.problem;
  const std::string fault = mode();
  const bool factors = problem.operation == Operation::kGeqrf;
  const bool has_operand = call.operand.data != nullptr;
  Matrix<T> result = has_operand ? call.operand : call.input;
  if (problem.operation == Operation::kLeastSquares) result.rows = static_cast<int>(problem.n);
  const Matrix<T> tau = vector_of(call.tau, factors ? std::min(problem.m, problem.n) : problem.k);
  const Matrix<int> pivots = vector_of(call.pivots, problem.n);
  const Matrix<int> outcome = vector_of(call.outcome, 1);
  const std::vector<int> leading(pivots.data, pivots.data + pivots.rows);
  if (fault.ends_with("-lead")) std::fill_n(pivots.data, pivots.rows, fault == "all-lead" ? 1 : 0);

  Image image;
  const size_t input_at = image.add(call.input, call.input.rows);
  const size_t result_at = has_operand ? image.add(call.operand, call.operand.rows) : input_at;
  const size_t tau_at = image.add(tau, factors ? 0 : tau.rows);
  const size_t leading_at = image.add(pivots, pivots.rows);
  const size_t pivots_at = image.add(pivots, 0);
  const size_t outcome_at = image.add(outcome, 0);
  const size_t bytes = image.before.size();
  image.after.resize(bytes);

  Session& on = session();
  const Plan& plan = on.plan({problem});
  auto* memory = static_cast<std::byte*>(on.reserve(on.memory, bytes));
  const auto integers = [&](size_t offset, bool used) {
    return used ? reinterpret_cast<int32_t*>(memory + offset) : nullptr;
  };
  on.device.copy(memory, image.before.data(), bytes);
  plan.execute({.input = memory + input_at,
                .output = memory + result_at,
                .tau = memory + tau_at,
                .workspace = on.reserve(on.workspace, plan.workspace_bytes()),
                .workspace_bytes = plan.workspace_bytes(),
                .operand = memory + result_at,
                .status = integers(outcome_at, outcome.rows > 0 && !problem.pivoting),
                .pivots = integers(pivots_at, pivots.rows > 0),
                .leading = integers(leading_at, pivots.rows > 0),
                .rank = integers(outcome_at, outcome.rows > 0 && problem.pivoting),
                .rcond = call.rcond});
  on.device.copy(image.after.data(), memory, bytes);
  on.device.synchronize();

  if (fault == "stray") image.after[result_at + result.ld * result.columns * sizeof(T)] = {};
  image.take(result, result_at);
  if (factors) image.take(tau, tau_at);
  image.take(pivots, pivots_at);
  image.take(outcome, outcome_at);
  if (fault == "low-rank" && outcome.rows > 0 && *call.outcome > 0) --*call.outcome;

  const std::string routine = routine_of(problem);
  const bool finite_tau = !factors || spoil(tau, routine);
  ++tally.calls[routine];
  if (!spoil(result, routine) || !finite_tau) ++tally.calls["not finite"];
  if (image.after != image.before) ++tally.calls["wrote outside"];
  if (pivots.rows > 0 && !is_pivoted(result, pivots.data, leading)) ++tally.calls["pivoted wrongly"];
}

// Leaves integers that the programs can go on with.
template <class T>
void list(const Call<T>& call) {
  std::fprintf(stderr, "plan: %s\n", format_request(PlanRequest{call.problem}).c_str());
  if (call.pivots != nullptr) std::iota(call.pivots, call.pivots + call.problem.n, 0);
  if (call.outcome != nullptr) *call.outcome = 0;
}

}  // namespace

bool refuses_sizes(Problem problem) {
  problem.input = problem.output = problem.operand = {};
  try {
    describe_plan(known_gpus().front(), problem);
    return false;
  } catch (const Error& error) {
    return error.code() == ErrorCode::kInvalidArgument;
  }
}

std::string routine_of(const Problem& problem) {
  if (problem.operation == Operation::kLeastSquares) return problem.pivoting ? "gelsy" : "gels";
  return problem.pivoting ? "geqp3" : to_string(problem.operation);
}

template <class T>
void compute(const Call<T>& call) try {
  if (mode() == "list") {
    list(call);
  } else {
    run(call);
  }
} catch (const Error& error) {
  std::fprintf(stderr, "qrjit failed on %s: %s\n", format_request({call.problem}).c_str(), error.what());
  std::_Exit(EXIT_FAILURE);
}

template void compute(const Call<float>&);
template void compute(const Call<double>&);
template void compute(const Call<std::complex<float>>&);
template void compute(const Call<std::complex<double>>&);

}  // namespace qrjit::lapack
