// LAPACK's gels brings A and B into a safe range, since R, Q'B or the back substitution may overflow or turn
// subnormal where X does not. So does this, column by column: a largest entry outside the middle half of the
// type's exponents is moved to the edge of that half. Any other column keeps its bits.
//
// A thread copies one segment of a column and notes its largest exponent. Neighbouring threads take
// neighbouring columns. If a column is one segment its thread also scales it. Otherwise a second kernel gives
// each column a warp.

#include "templates/compose/scaled_copy.h"

#include "templates/pieces/matrix_view.h"

namespace qrjit::templates {
namespace {

constexpr int kThreads = 128;
constexpr int kRowsInFlight = 16;
constexpr int64_t kShortestSegment = 64;
constexpr int64_t kMostSegments = 4096;
constexpr int64_t kMaxBlocks = int64_t{1} << 22;

// One more than the biased exponent, or 0 for zero.
Value size_class(const Value& x) {
  const Value exponent =
      (abs(x).bits_as(integer_like(x.type())) >> traits(x.type()).fraction_bits).to(Type::kI32);
  return where(x == 0, 0 * exponent, exponent + 1);
}

Value exponent_for_class(const Value& largest, Type element) {
  const int bias = traits(element).exponent_bias;
  const int middle = bias + 1;
  const Value safe = max(min(largest, middle + bias / 2), middle - bias / 2);
  return where(largest == 0, largest, safe - largest);
}

int64_t segment_rows(const Problem& problem) {
  return std::max(kShortestSegment, round_up(ceil_div(problem.m, kMostSegments), kRowsInFlight));
}
int64_t segments(const Problem& problem) { return ceil_div(problem.m, segment_rows(problem)); }
int64_t all_columns(const Problem& problem) { return problem.n + problem.right_hand_sides; }

// A or B, and its copy.
struct Part {
  MatrixView from;
  Pointer to;
  int64_t first_column;  // Among those of both.
};

class Copier {
 public:
  Copier(Kernel& k, const Problem& problem)
      : k_(k),
        problem_(problem),
        element_(value_type(problem.scalar)),
        batch_(k.parameter("batch", Type::kI64)),
        exponents_(pointer_parameter(k, "exponents", Type::kI32)),
        classes_(pointer_parameter(k, "classes", Type::kI32)) {
    add_part("a", problem.n, problem.a, 0);
    if (problem.right_hand_sides > 0) add_part("b", problem.right_hand_sides, problem.c, problem.n);
  }

  void copy() const {
    for_each_task(1, segments(problem_), [&](const Part& part, const Task& task) {
      const Value first = task.segment * segment_rows(problem_);
      const Variable largest(k_, 0);
      k_.loop(first, min(first + segment_rows(problem_), problem_.m), kRowsInFlight,
              [&](const Value& row) { largest.set(max(*largest, copy_rows(part, task, row))); });
      if (segments(problem_) == 1) return scale(task, *largest, k_.constant(Type::kI64, 0), 1);
      (classes_ + task.place * segments(problem_) + task.segment).store(*largest);
    });
  }

  void scale_long_columns() const {
    constexpr int kLoadsInFlight = 8;
    const int count = static_cast<int>(segments(problem_));
    for_each_task(32, 1, [&](const Part&, const Task& task) {
      const Pointer classes = classes_ + task.place * segments(problem_);
      const Variable largest(k_, 0);
      k_.loop(0, count, 32 * kLoadsInFlight, [&](const Value& first) {
        Values found = {*largest};
        for (int i = 0; i < std::min(count, 32 * kLoadsInFlight); i += 32)
          found.push_back((classes + min(first + i + lane_index(k_), count - 1)).load());
        largest.set(reduce(found, max));
      });
      for (int mask = 16; mask > 0; mask /= 2) largest.set(max(*largest, shuffle_xor(*largest, mask)));
      scale(task, *largest, lane_index(k_).to(Type::kI64), 32);
    });
  }

 private:
  struct Task {
    Value matrix;
    Value column;
    Value segment;
    Value place;  // Of the column, among all of the batch.
    Pointer to;   // The column's copy.
  };

  void add_part(const std::string& name, int64_t columns, const Storage& storage, int64_t first_column) {
    parts_.push_back({MatrixView(k_, name, matrix_shape(problem_.m, columns, problem_.scalar, storage)),
                      pointer_parameter(k_, name + "_copy", element_), first_column});
  }

  void for_each_task(int threads_per_task, int64_t tasks_per_column,
                     const std::function<void(const Part&, const Task&)>& body) const {
    const int per_block = kThreads / threads_per_task;
    const Value first = (k_.block() * per_block + k_.thread() / threads_per_task).to(Type::kI64);
    for (const Part& part : parts_) {
      const Value columns = k_.constant(Type::kI64, part.from.shape().columns);
      k_.loop(first, batch_ * (tasks_per_column * columns), k_.blocks() * per_block, [&](const Value& index) {
        const Value matrix = index / columns / tasks_per_column;
        const Value column = index % columns;
        body(part, {matrix, column, index / columns % tasks_per_column,
                    matrix * all_columns(problem_) + part.first_column + column,
                    part.to + (matrix * columns + column) * problem_.m});
      });
    }
  }

  // Returns their largest class. Rows past the end repeat the last ones.
  Value copy_rows(const Part& part, const Task& task, const Value& first) const {
    const int run = problem_.m % 4 == 0 ? 4 : 1;
    const MatrixView from = part.from.matrix(task.matrix);
    std::vector<std::pair<Value, Values>> runs;
    Values classes;
    for (int down = 0; down < std::min<int64_t>(kRowsInFlight, problem_.m); down += run) {
      auto& [row, entries] = runs.emplace_back(min(first + down, problem_.m - run), Values());
      for (int i = 0; i < run; ++i) entries.push_back(from.at(row + i, task.column).load());
      for (const Value& entry : entries) classes.push_back(size_class(entry));
    }
    for (const auto& [row, entries] : runs) {
      run == 1 ? (task.to + row).store(entries[0]) : (task.to + row).store(entries);
    }
    return reduce(classes, max);
  }

  // `threads` threads share the column, and each starts at its own row.
  void scale(const Task& task, const Value& largest, const Value& first_row, int threads) const {
    const Value exponent = exponent_for_class(largest, element_);
    k_.if_then(first_row == 0, [&] { (exponents_ + task.place).store(exponent); });
    k_.if_then(exponent != 0, [&] {
      k_.loop(first_row, problem_.m, threads, [&](const Value& row) {
        (task.to + row).store(times_power_of_two((task.to + row).load(), exponent));
      });
    });
  }

  Kernel& k_;
  const Problem& problem_;
  Type element_;
  Value batch_;
  Pointer exponents_;
  Pointer classes_;  // [matrix][column][segment]
  std::vector<Part> parts_;
};

}  // namespace

Value safe_range_exponent(const Value& largest) {
  return exponent_for_class(size_class(largest), largest.type());
}

Value times_power_of_two(const Value& x, const Value& exponent) {
  const Type element = x.type();
  const int bias = traits(element).exponent_bias;
  // In two steps, because the whole factor may be out of range.
  const Value part = max(min(exponent, bias / 2), -bias / 2);
  return x * power_of_two(part, element) * power_of_two(exponent - part, element);
}

Number parts_times_power_of_two(Number x, const Value& exponent) {
  for (Value& part : x.parts) part = times_power_of_two(part, exponent);
  return x;
}

Schedule scaled_copy_schedule(const Problem& problem, const Gpu& gpu) {
  using Kind = Argument::Kind;
  const bool long_columns = segments(problem) > 1;
  std::vector<Argument> arguments = {
      {Kind::kInteger, problem.batch}, {Kind::kTau}, {long_columns ? Kind::kWorkspace : Kind::kInteger}};
  std::string shape = (problem.scalar == Scalar::kF32 ? "_f32_" : "_f64_") + std::to_string(problem.m);
  const auto pass = [&](Kind from, const Storage& storage, Kind to, int64_t columns) {
    MatrixView::append_arguments(arguments, from, storage, value_type(problem.scalar), 0);
    arguments.push_back({to});
    shape += "x" + std::to_string(columns) + storage_letter(storage);
  };
  pass(Kind::kInput, problem.a, Kind::kOutput, problem.n);
  if (problem.right_hand_sides > 0) pass(Kind::kOperand, problem.c, Kind::kR, problem.right_hand_sides);

  Schedule schedule;
  const auto add = [&](const std::string& name, void (Copier::*body)() const, int64_t threads_per_column) {
    const int64_t threads =
        problem.batch * std::max(problem.n, problem.right_hand_sides) * threads_per_column;
    schedule.launches.push_back(
        {.kernel = static_cast<int>(schedule.kernels.size()),
         .blocks = static_cast<uint32_t>(std::min(ceil_div(threads, kThreads), kMaxBlocks)),
         .arguments = arguments});
    schedule.kernels.push_back(
        {.name = name + shape, .isa = gpu.isa, .threads = kThreads, .body = [problem, body](Kernel& k) {
           (Copier(k, problem).*body)();
         }});
  };
  add("scaled_copy", &Copier::copy, segments(problem));
  if (!long_columns) return schedule;
  add("scale_long_columns", &Copier::scale_long_columns, 32);
  schedule.workspace_bytes =
      problem.batch * all_columns(problem) * segments(problem) * size_bytes(Type::kI32);
  return schedule;
}

}  // namespace qrjit::templates
