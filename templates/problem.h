#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "codegen/core/target.h"

namespace qrjit::templates {

enum class Operation {
  kGeqrf,         // Factors `a` (m x n) into `h` and tau.
  kOrgqr,         // Writes to `h` the first n columns of the Q given by `a` (m x reflectors) and tau.
  kOrmqr,         // Writes to `h` that Q, or its transpose, times `c` (m x n).
  kQr,            // Factors `a` (m x n) into Q, which goes to `h`, and `r`.
  kLeastSquares,  // Writes to `h` the X (n x right_hand_sides) that brings `a` X nearest to `c`.
};
enum class QrMode { kReduced, kComplete, kR };
enum class Scalar { kF32, kF64 };
enum class Order { kRowMajor, kColumnMajor };

// How matrices whose rows fall steeply in size are treated. See row_guard.h.
enum class Rows {
  kUnguarded,
  kGuarded,
  // For the two parts of a guarded schedule, which take only those matrices.
  kUnmarked,
  kMarked,
  kWatched,  // For a guarded schedule of one part, which takes all and reads their marks.
};

// In place of a stride between matrices: the buffer is a table of their addresses.
inline constexpr int64_t kByTable = -1;

// Where a batch of matrices lies in memory, in elements. Pointers need only be aligned to the element.
struct Storage {
  Order order = Order::kColumnMajor;
  int64_t ld = 0;
  int64_t batch_stride = 0;
};

// See size_class.h.
struct SizeClass {
  int64_t rows = 0;
  int64_t columns = 0;
};

// What to factor. The runtime has validated it: there is something to write, and `h` is either disjoint from
// `a` or exactly the same memory with the same storage. Only the general template gets a size of 0.
struct Problem {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  Scalar scalar = Scalar::kF32;
  Storage a;
  Storage h;
  int64_t tau_stride = 0;
  Operation operation = Operation::kGeqrf;
  int64_t reflectors = 0;  // For kOrgqr and kOrmqr: at most m, and for kOrgqr at most n.
  Storage c;               // For kOrmqr. `h` may be the same memory.
  bool transpose = false;  // For kOrmqr.
  // Block updates keep FP32's range in every entry, at some cost in speed. Badly scaled rows need that, and
  // so do reflectors that may not have come from a factorisation.
  bool full_range = false;
  Rows rows = Rows::kUnguarded;
  QrMode mode = QrMode::kReduced;  // For kQr, like the next two.
  bool positive = false;           // Flip signs so that R's diagonal is not negative.
  Storage r;
  int64_t right_hand_sides = 0;  // For kLeastSquares, like the next one.
  int64_t status_stride = 1;
  bool complex = false;  // Then `scalar` is the type of an element's two parts, and `transpose` conjugates.
  bool conjugated = false;  // For kOrmqr: `c` and `h` hold their complex conjugates.
  bool pivoting = false;
  std::optional<SizeClass> size_class;  // The catalog sets it from the configuration.
  int64_t known_typical_batch = 0;      // What typical_batch() gave, to save its work.

  // For kQr. Q is m x q_columns(), and R is r_rows() x n.
  int64_t r_rows() const { return mode == QrMode::kComplete ? m : std::min(m, n); }
  int64_t q_columns() const { return mode == QrMode::kR ? 0 : r_rows(); }
};

inline bool takes_reflectors(const Problem& problem) {
  return problem.operation == Operation::kOrgqr || problem.operation == Operation::kOrmqr;
}

// Those that the problem is given, or else those that it makes.
inline int64_t reflector_count(const Problem& problem) {
  return takes_reflectors(problem) ? problem.reflectors : std::min(problem.m, problem.n);
}

// Such a problem is not composed from a geqrf: one template takes it whole.
inline bool is_general(const Problem& problem) {
  return problem.complex || problem.pivoting ||
         (problem.operation == Operation::kLeastSquares && problem.m < problem.n);
}

// No other template takes these, and so they have no size class.
inline bool needs_general_template(const Problem& problem) {
  const bool solves = problem.operation == Operation::kLeastSquares;
  return is_general(problem) && (std::min({problem.m, problem.n, reflector_count(problem)}) == 0 ||
                                 (solves && (problem.pivoting || problem.m < problem.n)));
}

// What a template may assume of the GPU.
struct Gpu {
  codegen::Isa isa = codegen::Isa::kPortable;
  int sm_count = 1;
  int smem_bytes_per_block = 0;  // The most that one block can opt in to.
  int smem_bytes_per_sm = 0;
  int64_t l2_bytes = 0;
  int max_cluster_size = 1;  // Blocks in the largest cluster that can be launched, each with an SM to itself.
  bool has_fast_fp64 = false;
};

// The searched choices. Its text form is `name:key=value,key=value`, with the keys in order.
// `panel_width` is the panel width in every template that has one.
struct Config {
  std::string name;
  std::map<std::string, int> params;

  // A parameter that only some settings have is left out where it would be zero.
  int get(const std::string& key) const { return params.contains(key) ? params.at(key) : 0; }
  bool operator==(const Config&) const = default;
};

}  // namespace qrjit::templates
