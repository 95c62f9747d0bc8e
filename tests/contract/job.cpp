#include "tests/contract/job.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "runtime/verify/scalar.h"

namespace qrjit::contract {
namespace {

using runtime::Role;

int64_t offset_of(const Layout& layout, int64_t matrix, int64_t row, int64_t column) {
  return matrix * layout.batch_stride +
         (layout.order == Order::kRowMajor ? row * layout.ld + column : column * layout.ld + row);
}

bool is_poison(const uint8_t* begin, const uint8_t* end) {
  return std::all_of(begin, end, [](uint8_t byte) { return byte == kPoison; });
}

void expect_guards(Guarded& buffer, size_t bytes) {
  const std::vector<uint8_t>& all = buffer.bytes();
  EXPECT_TRUE(is_poison(all.data(), buffer.host<uint8_t>()) &&
              is_poison(buffer.host<uint8_t>() + bytes, all.data() + all.size()))
      << "a guard band was written";
}

}  // namespace

Job::Job(const Problem& problem, const InputSpec& spec, int offset)
    : problem_(runtime::resolve(problem)),
      spans_(runtime::spans(problem_)),
      element_bytes_(runtime::element_bytes(problem)),
      input_(spans_.input_bytes, offset * element_bytes_),
      operand_(spans_.operand_bytes, offset * element_bytes_),
      output_(spans_.output_bytes, offset * element_bytes_),
      tau_(spans_.tau_bytes, offset * element_bytes_),
      r_(spans_.r_bytes, offset * element_bytes_),
      status_(spans_.status_bytes, offset * sizeof(int32_t)),
      pivots_(spans_.pivots_bytes, offset * sizeof(int32_t)),
      leading_(spans_.pivots_bytes, offset * sizeof(int32_t)) {
  std::memset(leading_.host<char>(), 0, spans_.pivots_bytes);
  generate_inputs(problem_, spec, input_.host<char>(), tau_.host<char>(), operand_.host<char>());
}

Guarded& Job::buffer(Role role) {
  if (role == &Problem::input) return input_;
  if (role == &Problem::operand) return operand_;
  return role == &Problem::output ? output_ : r_;
}

void* Job::entry(Role role, int64_t matrix, int64_t row, int64_t column) {
  return buffer(role).host<char>() + offset_of(problem_.*role, matrix, row, column) * element_bytes_;
}

std::complex<double> Job::get_complex(Role role, int64_t matrix, int64_t row, int64_t column) {
  const void* from = entry(role, matrix, row, column);
  return verify::visit_scalar(problem_.scalar,
                              [&]<class T>(T) { return verify::C128(*static_cast<const T*>(from)); });
}

void Job::store(void* to, std::complex<double> value) const {
  verify::visit_scalar(problem_.scalar, [&]<class T>(T) {
    if constexpr (verify::kIsComplex<T>) {
      *static_cast<T*>(to) = static_cast<T>(value);
    } else {
      *static_cast<T*>(to) = static_cast<T>(value.real());
    }
  });
}

void Job::set(Role role, int64_t matrix, int64_t row, int64_t column, std::complex<double> value) {
  store(entry(role, matrix, row, column), value);
}

void Job::set_input(int64_t matrix, const Matrix& a) {
  for (int64_t j = 0; j < a.n; ++j) {
    for (int64_t i = 0; i < a.m; ++i) set(&Problem::input, matrix, i, j, a(i, j));
  }
}

void Job::set_tau(int64_t matrix, int64_t index, std::complex<double> value) {
  store(tau_.host<char>() + (matrix * problem_.tau_stride + index) * element_bytes_, value);
}

void Job::set_leading(int64_t matrix, int64_t column) {
  leading_.host<int32_t>()[matrix * problem_.n + column] = 1;
  has_leading_ = true;
}

bool Job::same_results(const Job& other) const {
  return output_.bytes() == other.output_.bytes() && tau_.bytes() == other.tau_.bytes() &&
         r_.bytes() == other.r_.bytes() && pivots_.bytes() == other.pivots_.bytes();
}

Arguments Job::pointers(void* (*address)(Guarded&)) {
  const auto integers = [&](Guarded& buffer) { return static_cast<int32_t*>(address(buffer)); };
  return {.input = address(input_),
          .output = address(output_),
          .tau = address(tau_),
          .operand = address(operand_),
          .r = address(r_),
          .status = problem_.pivoting ? nullptr : integers(status_),
          .pivots = integers(pivots_),
          .leading = has_leading_ ? integers(leading_) : nullptr,
          .rank = problem_.pivoting ? integers(status_) : nullptr,
          .rcond = rcond_};
}

Arguments Job::upload(const Stream& stream, bool in_place) {
  Arguments arguments = pointers([](Guarded& buffer) { return buffer.on_device(); });
  if (in_place && problem_.operation == Operation::kOrmqr) {
    std::memcpy(output_.host<char>(), operand_.host<char>(), spans_.operand_bytes);
    arguments.operand = arguments.output;
  } else if (in_place) {
    std::memcpy(output_.host<char>(), input_.host<char>(), spans_.input_bytes);
    arguments.input = arguments.output;
  }
  for (Guarded* each : {&input_, &operand_, &output_, &tau_, &r_, &status_, &pivots_, &leading_})
    each->upload(stream);
  return arguments;
}

void Job::download(const Stream& stream) {
  for (Guarded* read :
       {&input_, &operand_, &leading_, runtime::takes_reflectors(problem_) ? &tau_ : &operand_}) {
    const std::vector<uint8_t> before = read->bytes();
    read->download(stream);
    EXPECT_TRUE(read->bytes() == before) << "an input was written";
  }
  for (Guarded* written : {&output_, &tau_, &r_, &status_, &pivots_}) written->download(stream);
  expect_guards(tau_, spans_.tau_bytes);
  expect_guards(status_, spans_.status_bytes);
  expect_guards(pivots_, spans_.pivots_bytes);
  expect_gaps_unwritten(&Problem::output);
  expect_gaps_unwritten(&Problem::r);
}

void Job::expect_gaps_unwritten(Role role) {
  std::vector<uint8_t> rest = buffer(role).bytes();
  const runtime::Dimensions size = runtime::dimensions(problem_, role).value_or(runtime::Dimensions{});
  const bool by_rows = (problem_.*role).order == Order::kRowMajor;
  for (int64_t matrix = 0; matrix < problem_.batch && !size.empty(); ++matrix) {
    for (int64_t line = 0; line < (by_rows ? size.rows : size.columns); ++line) {
      const auto* start = static_cast<uint8_t*>(entry(role, matrix, by_rows ? line : 0, by_rows ? 0 : line));
      std::memset(&rest[start - buffer(role).bytes().data()], kPoison,
                  (by_rows ? size.columns : size.rows) * element_bytes_);
    }
  }
  EXPECT_TRUE(is_poison(rest.data(), rest.data() + rest.size())) << "a gap or guard band was written";
}

Job& Job::run(const PlanOptions& options, bool in_place) {
  const Plan plan(device(), problem_, options);
  const Stream stream(device());
  const Workspace workspace(plan.workspace_bytes(), stream);
  Arguments arguments = upload(stream, in_place);
  arguments.workspace = workspace.data();
  arguments.workspace_bytes = plan.workspace_bytes();
  plan.execute(arguments, stream.handle());
  download(stream);
  return *this;
}

CheckReport Job::check() {
  return check_result(problem_, pointers([](Guarded& buffer) -> void* { return buffer.host<char>(); }));
}

Workspace::Workspace(size_t bytes, const Stream& stream)
    : buffer_(device(), bytes + 2 * kGuardBytes), stream_(stream) {
  device().fill(buffer_.data(), kPoison, buffer_.size(), stream.handle());
}

Workspace::~Workspace() {
  std::array<uint8_t, 2 * kGuardBytes> guards{};
  try {
    device().copy(guards.data(), buffer_.data(), kGuardBytes, stream_.handle());
    device().copy(&guards[kGuardBytes], static_cast<char*>(buffer_.data()) + buffer_.size() - kGuardBytes,
                  kGuardBytes, stream_.handle());
    device().synchronize(stream_.handle());
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
  }
  EXPECT_TRUE(is_poison(guards.data(), guards.data() + guards.size()))
      << "a guard band of the workspace was written";
}

void expect_right(const std::vector<std::string>& requests, const InputSpec& spec) {
  for (const std::string& text : requests) {
    SCOPED_TRACE(text);
    const PlanRequest request = parse_request(text);
    EXPECT_EQ(Job(request.problem, spec).run(request.options).failure(), "");
  }
}

}  // namespace qrjit::contract
