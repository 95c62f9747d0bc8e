#include "runtime/planning/program.h"

#include <array>
#include <bit>

#include "codegen/core/error.h"

namespace qrjit::runtime {
namespace {

uint64_t value_of(const templates::Argument& argument, const Arguments& call) {
  switch (argument.kind) {
    case templates::Argument::Kind::kInput:
      return address_of(call.input) + argument.value;
    case templates::Argument::Kind::kOutput:
      return address_of(call.output) + argument.value;
    case templates::Argument::Kind::kTau:
      return address_of(call.tau) + argument.value;
    case templates::Argument::Kind::kWorkspace:
      return address_of(call.workspace) + argument.value;
    case templates::Argument::Kind::kOperand:
      return address_of(call.operand) + argument.value;
    case templates::Argument::Kind::kR:
      return address_of(call.r) + argument.value;
    case templates::Argument::Kind::kStatus:
      return address_of(call.status) + argument.value;
    case templates::Argument::Kind::kPivots:
      return address_of(call.pivots);
    case templates::Argument::Kind::kLeading:
      return address_of(call.leading);
    case templates::Argument::Kind::kResiduals:
      return address_of(call.residuals);
    case templates::Argument::Kind::kRcond:
      return std::bit_cast<uint64_t>(call.rcond);
    case templates::Argument::Kind::kRowMarks:
      throw codegen::InternalError("a schedule has no room for its row marks");
    case templates::Argument::Kind::kInteger:
      break;
  }
  return argument.value;
}

}  // namespace

Program::Program(Backend& backend, const Problem& problem, const templates::Schedule& schedule,
                 Kernels kernels)
    : backend_(backend),
      kernels_(std::move(kernels)),
      launches_(schedule.launches),
      footprint_(problem, schedule.workspace_bytes, schedule.has_residuals),
      workspace_bytes_(schedule.workspace_bytes),
      zeroed_bytes_(schedule.zeroed_bytes),
      status_bytes_(spans(problem).status_bytes),
      lends_matrices_(backend.kind() == DeviceKind::kSimulator && has_pointer_arrays(problem)) {
  for (const templates::Launch& launch : launches_) {
    if (launch.arguments.size() > kMaxKernelArguments ||
        static_cast<size_t>(launch.kernel) >= kernels_.size()) {
      throw codegen::InternalError("a launch has too many arguments, or no kernel");
    }
  }
}

void Program::run(const Arguments& arguments, StreamHandle stream) const {
  const Footprint::Extents extents = footprint_.check(arguments);
  if (lends_matrices_) return enqueue(arguments, footprint_.with_matrices(extents), stream);
  enqueue(arguments, extents, stream);
}

int32_t* Program::spare_status(void* workspace) const {
  return reinterpret_cast<int32_t*>(static_cast<std::byte*>(workspace) + workspace_bytes_ - status_bytes_);
}

void Program::enqueue(const Arguments& arguments, std::span<const Extent> extents,
                      StreamHandle stream) const {
  if (zeroed_bytes_ > 0) backend_.fill(arguments.workspace, 0, zeroed_bytes_, stream);
  Arguments call = arguments;
  call.status = footprint_.status(call);
  if (call.status == nullptr && status_bytes_ > 0) call.status = spare_status(call.workspace);
  std::array<uint64_t, kMaxKernelArguments> values;  // NOLINT: only the first few are set and read.
  for (const templates::Launch& launch : launches_) {
    const size_t count = launch.arguments.size();
    for (size_t i = 0; i < count; ++i) values[i] = value_of(launch.arguments[i], call);
    backend_.launch({.kernel = kernels_[launch.kernel].get(),
                     .blocks = launch.blocks,
                     .arguments = std::span(values).first(count),
                     .overlaps_previous = launch.overlaps_previous,
                     .cooperative = launch.cooperative,
                     .extents = extents},
                    stream);
  }
}

}  // namespace qrjit::runtime
