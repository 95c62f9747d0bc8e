// Batched Householder QR: make a plan once, execute it many times.
//
//   const qrjit::Device device;
//   const qrjit::Plan plan(device, {.batch = 640, .m = 512, .n = 512});
//   const qrjit::Buffer workspace(device, plan.workspace_bytes());
//   plan.execute({.input = a, .output = h, .tau = tau,
//                 .workspace = workspace.data(), .workspace_bytes = workspace.size()}, stream);
//
// Structs grow only at their end, by members whose default keeps the earlier meaning.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "qrjit/device.hpp"
#include "qrjit/error.hpp"

namespace qrjit {

// What each operation reads and writes. H and tau are as LAPACK defines them.
enum class Operation {
  kGeqrf = 0,  // input: A (m x n). Writes output: H (m x n), and tau: min(m, n) values.
  kOrgqr = 1,  // input: H (m x k), tau: k values. Writes output: Q's first n columns. k <= n <= m.
  // input: H (m x k, or n x k on the right), tau: k values, operand: C (m x n). Writes output: Q C, C Q, or
  // the same with Q's conjugate transpose (m x n).
  kOrmqr = 2,
  kQr = 3,  // input: A (m x n). Writes output: Q, and r: R. See QrMode.
  // input: A (m x n), operand: B (m x k). Writes output: the X (n x k) of least norm that minimises each
  // column of A X - B. Without pivoting A must have full rank, and status gets 0 for each matrix, or i if the
  // triangular factor's i-th diagonal entry is its first zero.
  kLeastSquares = 4,
};
enum class QrMode {
  kReduced = 0,   // Q is m x min(m, n), and R is min(m, n) x n.
  kComplete = 1,  // Q is m x m, and R is m x n.
  kR = 2,         // The reduced R, and no Q.
};
enum class Side { kLeft = 0, kRight = 1 };
// A complex number is its real part and then its imaginary part, and counts as one element.
enum class Scalar { kF32 = 0, kF64 = 1, kC64 = 2, kC128 = 3 };
enum class Order { kRowMajor = 0, kColumnMajor = 1 };

// A stride that leaves no gaps.
inline constexpr int64_t kPacked = std::numeric_limits<int64_t>::min();

// In place of a batch stride or tau's stride: the argument is an array, in device memory, with a pointer to
// each matrix. Only the device reads it, so what it points to is not checked. Not in a ListPlan.
inline constexpr int64_t kPointerArray = kPacked + 1;

// For Problem::k: n for orgqr, Q's order for ormqr, and 1 for least squares.
inline constexpr int64_t kImplied = std::numeric_limits<int64_t>::min();

// Where a batch of matrices lies in memory, in elements.
struct Layout {
  Order order = Order::kColumnMajor;
  int64_t ld = kPacked;
  int64_t batch_stride = kPacked;

  bool operator==(const Layout&) const = default;
};

// The default layouts are those of torch.geqrf and torch.linalg.qr on a contiguous tensor, so an H from a
// default geqrf needs a column-major `input` in orgqr and ormqr. Any size may be zero. Layouts that an
// operation has no use for are ignored; another operation's options are refused.
struct Problem {
  Operation operation = Operation::kGeqrf;
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  Scalar scalar = Scalar::kF32;
  Layout input = {Order::kRowMajor};
  Layout output = {Order::kColumnMajor};
  int64_t tau_stride = kPacked;
  int64_t k = kImplied;  // Reflectors for orgqr and ormqr; right-hand sides for least squares.
  Layout operand = {Order::kRowMajor};
  Layout r = {Order::kColumnMajor};
  QrMode mode = QrMode::kReduced;  // For qr.
  bool positive = false;    // For qr: negate R's rows, and Q's columns, where R's diagonal is negative.
  Side side = Side::kLeft;  // For ormqr: where Q stands.
  bool transpose = false;   // For ormqr.
  // For geqrf and qr: column pivoting, as in LAPACK's geqp3, which also writes Arguments::pivots. For least
  // squares: LAPACK's gelsy, which takes any A, and writes Arguments::rank in place of the status.
  bool pivoting = false;

  bool operator==(const Problem&) const = default;
};

// The FP32 geqrf of a shape written "16x512" (square) or "4x2048x64". `X`, `×` and spaces are accepted.
Problem parse_shape(const std::string& text);
std::string format_shape(const Problem& problem);

// What FP32 block updates keep. Other types, and pivoting, always keep their full range.
enum class Range {
  kDefault = 0,  // kFull, except in a geqrf or qr of a matrix for whose rows kColumn is enough.
  // Accurate relative to each column's norm, and the faster. In orgqr and ormqr it is only for an H and tau
  // that a geqrf made.
  kColumn = 1,
  kFull = 2,  // FP32's range in every entry, which matters when rows differ greatly in scale.
};

// The panel width and configuration of qr and least squares are those of their geqrf.
struct PlanOptions {
  int panel_width = 0;    // 0 leaves it to the planner.
  std::string config;     // Pins the plan: "name:key=value,...". The planner fills in what is left out.
  bool portable = false;  // Use only instructions that every GPU from sm_80 on has.
  Range range = Range::kDefault;
};

// Where a plan's configuration came from, in order of precedence.
enum class PlanSource { kPinned, kTuned, kShipped, kRule };
std::string to_string(PlanSource source);  // "pinned", "tuned", "shipped" or "rule".

struct PlanInfo {
  std::string config;  // Complete: passing it as PlanOptions::config gives the same plan.
  PlanSource source = PlanSource::kRule;
  size_t workspace_bytes = 0;
  int launches = 0;
  std::vector<std::string> kernels;
  bool has_residuals = false;  // Whether it takes Arguments::residuals: least squares in one kernel does.
};

// Pointers need only be aligned to the element, and the workspace to 256 bytes. To work in place, pass the
// same pointer and layout for the output as for the input of geqrf or orgqr, or the operand of ormqr or least
// squares. Nothing else that is written may overlap anything. What an operation has no use for is ignored.
struct Arguments {
  const void* input = nullptr;
  void* output = nullptr;
  void* tau = nullptr;  // orgqr and ormqr only read it.
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  const void* operand = nullptr;
  void* r = nullptr;
  int32_t* status = nullptr;  // On the device, packed. May be null.
  // The rest is for pivoting, and the arrays are on the device and packed too.
  int32_t* pivots = nullptr;  // n for each matrix. Column j of Q R is column pivots[j] of A, counted from 0.
  // n for each matrix, or null. Columns for which it is not 0 come first, in their own order.
  const int32_t* leading = nullptr;
  int32_t* rank = nullptr;  // May be null.
  // The rank is the order of the largest leading triangle of R whose estimated condition number is at most
  // 1 / rcond. A negative value stands for eps max(m, n).
  double rcond = -1;
  // For least squares: the squared norm of each column of A X - B, as k real numbers for each matrix. On the
  // device, packed. May be null, and must be unless PlanInfo::has_residuals; a ListPlan has none.
  void* residuals = nullptr;
};

// Loaded kernels and their launch sequence. Immutable, so threads may share one; copies share the kernels.
// Keep it until its work has finished, and for as long as a graph that captured it may be replayed.
class Plan {
 public:
  // Chooses a configuration, then loads its kernels from the cache or compiles them.
  Plan(const Device& device, const Problem& problem, const PlanOptions& options = {});

  const Problem& problem() const;  // With every kPacked resolved.
  const PlanInfo& info() const;
  size_t workspace_bytes() const { return info().workspace_bytes; }

  // Enqueues the work. Does not allocate, lock or synchronise, and can be captured in a CUDA graph.
  // Calls that may run at the same time need workspaces of their own.
  void execute(const Arguments& arguments, StreamHandle stream = nullptr) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

// A plan for separately allocated problems of mixed shapes. Equal problems with a batch of 1 share their
// launches, as a batch does, and the groups run side by side. Nothing is copied. Kept and shared like a Plan.
class ListPlan {
 public:
  ListPlan(const Device& device, const std::vector<Problem>& problems, const PlanOptions& options = {});

  size_t workspace_bytes() const;

  // `items` are the problems' arguments, in order; their own workspaces are ignored. Checks all of them
  // before it enqueues anything. To `stream` the work looks like one operation, and a CUDA graph can capture
  // it.
  void execute(std::span<const Arguments> items, void* workspace, size_t workspace_bytes,
               StreamHandle stream = nullptr) const;

 private:
  class State;
  std::shared_ptr<const State> state_;
};

// The plan that `gpu` would get. Needs no GPU and compiles nothing.
PlanInfo describe_plan(const GpuInfo& gpu, const Problem& problem, const PlanOptions& options = {});

enum class Stage {
  kLlvm,
  kPtx,
  kAssemblerLog,  // Registers, spills and performance notices.
};

struct GeneratedKernel {
  std::string name;
  std::string text;
};

// The code of the plan that `gpu` would get. Needs no GPU.
std::vector<GeneratedKernel> generate_code(const GpuInfo& gpu, const Problem& problem, Stage stage,
                                           const PlanOptions& options = {});

}  // namespace qrjit
