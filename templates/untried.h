#pragma once

#include <vector>

#include "templates/problem.h"

// Kernels that have run only on the simulator. On Hopper, where others have been seen to work, a plan gets
// them only if it asks for them or has no other choice.
namespace qrjit::templates {

bool is_untried(const Problem& problem, const Gpu& gpu, const Config& config);
// Without the untried ones, unless all are.
std::vector<Config> tried_if_any(const Problem& problem, const Gpu& gpu, std::vector<Config> configs);

}  // namespace qrjit::templates
