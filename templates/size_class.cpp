#include "templates/size_class.h"

#include <bit>
#include <climits>

#include "codegen/core/error.h"

namespace qrjit::templates {
namespace {

constexpr int64_t kLargestClassBatch = int64_t{1} << 16;

int64_t power_of_two_from(int64_t x) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(x))); }

int64_t bound_of(const Config& config, const std::string& name, int64_t size) {
  const int64_t bound = config.get(name) == 0 ? class_size(size) : config.get(name);
  if (bound > INT_MAX) throw Infeasible("no size class has " + std::to_string(size) + " " + name);
  if (bound < size || class_size(bound) != bound) {
    throw Infeasible("parameter " + name + " cannot be " + std::to_string(bound) + " for " +
                     std::to_string(size) + " " + name + "; it can be " +
                     std::to_string(class_size(std::max(size, bound))));
  }
  return bound;
}

Storage packed_like(const Storage& storage, int64_t rows, int64_t columns) {
  return {storage.order, storage.order == Order::kRowMajor ? columns : rows, rows * columns};
}

}  // namespace

int64_t class_size(int64_t size) {
  const int64_t power = power_of_two_from(size);
  return power >= 16 && size <= power / 4 * 3 ? power / 4 * 3 : power;
}

int64_t class_batch(int64_t batch) { return power_of_two_from(std::min(batch, kLargestClassBatch)); }

std::optional<SizeClass> class_of(const Config& config, const Problem& problem) {
  if (config.get("rows") == 0 && config.get("columns") == 0) return std::nullopt;
  return SizeClass{bound_of(config, "rows", problem.m), bound_of(config, "columns", problem.n)};
}

Config with_class(Config config, const std::optional<SizeClass>& size_class) {
  config.params.erase("rows");
  config.params.erase("columns");
  if (!size_class) return config;
  config.params["rows"] = static_cast<int>(size_class->rows);
  config.params["columns"] = static_cast<int>(size_class->columns);
  return config;
}

Problem largest_of_class(const Problem& problem) {
  if (!problem.size_class) return problem;
  Problem largest = problem;
  largest.size_class.reset();
  largest.batch = class_batch(problem.batch);
  const bool is_tall = problem.operation == Operation::kOrgqr;
  const int64_t m = largest.m = problem.size_class->rows;
  const int64_t n = largest.n =
      is_tall ? std::min(problem.size_class->columns, m) : problem.size_class->columns;
  if (takes_reflectors(problem)) largest.reflectors = class_size(problem.reflectors);
  largest.a = packed_like(problem.a, m, takes_reflectors(problem) ? largest.reflectors : n);
  largest.h = packed_like(problem.h, m, problem.operation == Operation::kQr ? largest.q_columns() : n);
  largest.c = packed_like(problem.c, m, n);
  largest.r = packed_like(problem.r, largest.r_rows(), n);
  return largest;
}

Value declare_size(Signature& signature, bool is_classed, const std::string& name, int64_t size, Type type) {
  if (is_classed) return signature.integer(name, size, type);
  return type == Type::kI64 ? Value(size) : Value(static_cast<int>(size));
}

bool is_known_multiple(const Value& size, int factor) {
  return size.is_literal() && std::get<int64_t>(size.literal()) % factor == 0;
}

bool is_known_at_least(const Value& size, int64_t least) {
  return size.is_literal() && std::get<int64_t>(size.literal()) >= least;
}

}  // namespace qrjit::templates
