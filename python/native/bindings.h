// Shared by the sources of qrjit._native. ../qrjit/_native.pyi describes the module.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "python/native/gil.h"
#include "python/native/plan_cache.h"
#include "qrjit/qrjit.hpp"

namespace qrjit::python {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<ReleasedGil>;

void bind_plans(nb::module_& module);
void bind_torch_calls(nb::module_& module);
void bind_xla_calls(nb::module_& module);

inline void* pointer(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline constexpr uintptr_t kWorkspaceAlignment = 256;

// What to allocate for the workspace: a little more than the plan needs, because allocators differ in how
// they align.
inline size_t workspace_allocation_bytes(size_t needed_bytes) {
  return needed_bytes == 0 ? 0 : needed_bytes + kWorkspaceAlignment;
}

inline void* aligned_workspace(uintptr_t address) {
  return pointer((address + kWorkspaceAlignment - 1) & ~(kWorkspaceAlignment - 1));
}

// Of the input, output, tau, operand, R, status or rank, pivots, and residuals. What an operation has no use
// for is ignored.
using Addresses = std::array<uintptr_t, 8>;

// Executes `plan` on addresses as Python holds them. Call it without the GIL: a launch blocks when the
// driver's queue is full, and the work ahead of it may be waiting for a Python callback.
void execute(const Plan& plan, const Addresses& addresses, uintptr_t workspace, uintptr_t stream,
             double rcond = Arguments{}.rcond);

}  // namespace qrjit::python
