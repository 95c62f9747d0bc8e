#pragma once

#include <array>

#include "tests/contract/harness.h"

namespace qrjit::contract {

// The passes that finished a panel, and those that came before TSQR.
using Passes = std::array<int32_t, 2>;

// As the workspace has them, for a plan of the blocked template for one matrix of one panel. Fails the test
// if the result breaks the contract.
Passes passes_for(const Plan& plan, const Matrix& a);

}  // namespace qrjit::contract
