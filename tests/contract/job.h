#pragma once

#include <array>
#include <complex>
#include <span>
#include <string>

#include "qrjit/cache.hpp"
#include "runtime/planning/problem.h"
#include "tests/contract/guarded.h"
#include "tests/contract/harness.h"

namespace qrjit::contract {

// The buffers of one call of any operation, with generated inputs, and poison everywhere else.
class Job {
 public:
  // Every buffer is `offset` elements past a 256-byte boundary.
  explicit Job(const Problem& problem, const InputSpec& spec = {Family::kMixed, 2}, int offset = 0);

  const Problem& problem() const { return problem_; }

  // The host's copies: the inputs, which may be changed before a run, and the results after it.
  // A real type has only real parts.
  std::complex<double> get_complex(runtime::Role role, int64_t matrix, int64_t row, int64_t column);
  double get(runtime::Role role, int64_t matrix, int64_t row, int64_t column) {
    return get_complex(role, matrix, row, column).real();
  }
  void set(runtime::Role role, int64_t matrix, int64_t row, int64_t column, std::complex<double> value);
  void set_input(int64_t matrix, const Matrix& a);
  void set_tau(int64_t matrix, int64_t index, std::complex<double> value);
  void set_leading(int64_t matrix, int64_t column);
  void set_rcond(double rcond) { rcond_ = rcond; }
  int32_t status(int64_t matrix) { return status_.host<int32_t>()[matrix]; }  // With pivoting, the rank.
  std::span<int32_t> pivots(int64_t matrix) {
    return {pivots_.host<int32_t>() + matrix * problem_.n, static_cast<size_t>(problem_.n)};
  }
  bool same_results(const Job& other) const;

  // The arguments lack a workspace.
  Arguments upload(const Stream& stream, bool in_place = false);
  // Fails the test if anything but the results was written.
  void download(const Stream& stream);
  // Both, around a plan's execution.
  Job& run(const PlanOptions& options = {}, bool in_place = false);

  CheckReport check();
  // How the results break the accuracy contract; empty if they do not.
  std::string failure() { return check().failure; }

 private:
  Guarded& buffer(runtime::Role role);
  void* entry(runtime::Role role, int64_t matrix, int64_t row, int64_t column);
  void expect_gaps_unwritten(runtime::Role role);
  void store(void* to, std::complex<double> value) const;
  Arguments pointers(void* (*address)(Guarded&));

  Problem problem_;
  runtime::Spans spans_;
  size_t element_bytes_;
  Guarded input_, operand_, output_, tau_, r_, status_, pivots_, leading_;
  bool has_leading_ = false;
  double rcond_ = Arguments().rcond;
};

// A workspace between guard bands, which the test checks when it is destroyed.
class Workspace {
 public:
  Workspace(size_t bytes, const Stream& stream);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  void* data() const { return static_cast<char*>(buffer_.data()) + kGuardBytes; }

 private:
  Buffer buffer_;
  Stream stream_;
};

// Runs each request, written as in a list of shapes, and fails the test unless it meets the contract.
void expect_right(const std::vector<std::string>& requests, const InputSpec& spec = {Family::kMixed, 2});

}  // namespace qrjit::contract
