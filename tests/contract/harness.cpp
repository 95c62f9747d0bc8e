#include "tests/contract/harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "runtime/planning/problem.h"
#include "runtime/verify/batch.h"
#include "runtime/verify/reference_qr.h"
#include "tests/contract/guarded.h"
#include "tests/support/device.h"

namespace qrjit::contract {
namespace {

template <class Entries>
auto view_of(Entries& matrix) {
  return verify::View<std::remove_reference_t<decltype(matrix.values[0])>>{matrix.values.data(), matrix.m,
                                                                           matrix.n, 1, matrix.m};
}

// Moves a matrix out of a host copy, leaving poison in its place.
template <class T>
Matrix take(verify::View<T> from) {
  Matrix matrix(from.rows, from.cols);
  verify::copy(from, view_of(matrix));
  const verify::View<T> lines = from.row_stride == 1 ? from : from.transposed();
  for (int64_t j = 0; j < lines.cols; ++j) std::memset(lines.column(j), kPoison, sizeof(T) * lines.rows);
  return matrix;
}

// One call, on the inputs from `first` on. Appends the results of those that `results` lacks.
template <class T>
void factor_batch(const Plan& plan, const std::vector<Matrix>& inputs, size_t first,
                  const Placement& placement, std::vector<Factored>& results) {
  const Problem& problem = plan.problem();
  const runtime::Spans spans = runtime::spans(problem);
  const Stream stream(device());
  Guarded input(spans.input_bytes, sizeof(T) * placement.input_offset);
  Guarded output(spans.output_bytes, sizeof(T) * placement.output_offset);
  Guarded tau(spans.tau_bytes, sizeof(T) * placement.tau_offset);
  Guarded workspace(plan.workspace_bytes(), 0);
  for (int64_t index = 0; index < problem.batch; ++index) {
    verify::copy(view_of(inputs[(first + index) % inputs.size()]),
                 verify::matrix_at(input.host<T>(), problem, problem.input, index));
  }
  if (placement.in_place) std::memcpy(output.host<T>(), input.host<T>(), spans.input_bytes);
  const std::vector<uint8_t> original = input.bytes();

  for (Guarded* buffer : {&input, &output, &tau, &workspace}) buffer->upload(stream);
  plan.execute({(placement.in_place ? output : input).on_device(), output.on_device(), tau.on_device(),
                workspace.on_device(), plan.workspace_bytes()},
               stream.handle());
  for (Guarded* buffer : {&input, &output, &tau, &workspace}) buffer->download(stream);
  EXPECT_TRUE(input.bytes() == original) << "the input or its guard bands were written";

  Problem one = problem;
  one.batch = 1;
  const int64_t k = std::min(problem.m, problem.n);
  for (int64_t index = 0; index < problem.batch; ++index) {
    const verify::View<T> h = verify::matrix_at(output.host<T>(), problem, problem.output, index);
    T* scales = tau.host<T>() + index * problem.tau_stride;
    const bool is_repeat = first + index >= inputs.size();
    Factored result;
    if (!is_repeat) {
      result.failure =
          check_geqrf(one, verify::matrix_at(input.host<T>(), problem, problem.input, index).data, h.data,
                      scales, k > 200 ? CheckDepth::kProbe : CheckDepth::kFull)
              .failure;
    }
    result.h = take(h);
    result.tau = take<T>({scales, k, 1, 1, k}).values;
    if (!is_repeat) {
      results.push_back(std::move(result));
    } else if (const size_t which = (first + index) % inputs.size(); !result.same_bits(results[which])) {
      ADD_FAILURE() << inputs[which].name << " gives other bits as matrix " << index << " of the batch";
      return;
    }
  }
  std::memset(workspace.host<char>(), kPoison, plan.workspace_bytes());
  EXPECT_TRUE(output.all_poison()) << "a gap or guard band of H was written";
  EXPECT_TRUE(tau.all_poison()) << "a gap or guard band of tau was written";
  EXPECT_TRUE(workspace.all_poison()) << "a guard band of the workspace was written";
}

bool equal_bits(const std::vector<double>& left, const std::vector<double>& right) {
  return std::memcmp(left.data(), right.data(), sizeof(double) * left.size()) == 0;
}

bool all_finite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); });
}

}  // namespace

const Device& device() {
  static const Device opened = test::open_device();
  return opened;
}

bool on_gpu() { return device().kind() == DeviceKind::kCuda; }

bool Factored::same_bits(const Factored& other) const {
  return equal_bits(h.values, other.h.values) && equal_bits(tau, other.tau);
}

bool Factored::finite() const { return all_finite(h.values) && all_finite(tau); }

std::vector<Factored> factor(const Plan& plan, const std::vector<Matrix>& inputs,
                             const Placement& placement) {
  std::vector<Factored> results;
  const auto run = plan.problem().scalar == Scalar::kF32 ? factor_batch<float> : factor_batch<double>;
  for (size_t first = 0; first < inputs.size(); first += plan.problem().batch) {
    run(plan, inputs, first, placement, results);
  }
  return results;
}

Factored reference(Matrix a) {
  std::vector<double> tau(std::min(a.m, a.n));
  verify::reference_geqrf(verify::Algorithm::kUnblocked,
                          verify::View<double>{a.values.data(), a.m, a.n, 1, a.m}, tau.data(), 1);
  return {a, tau};
}

void expect_contract(const Plan& plan, const std::vector<Matrix>& inputs, const Placement& placement) {
  const std::vector<Factored> results = factor(plan, inputs, placement);
  std::string failures;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!results[index].failure.empty())
      failures += "\n  " + inputs[index].name + ": " + results[index].failure;
  }
  if (!failures.empty()) ADD_FAILURE() << "the accuracy contract is broken by" << failures;
}

}  // namespace qrjit::contract
