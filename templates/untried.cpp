#include "templates/untried.h"

#include <algorithm>

namespace qrjit::templates {

bool is_untried(const Problem& problem, const Gpu& gpu, const Config& config) {
  if (gpu.isa != codegen::Isa::kHopper) return false;
  if (config.name == "registers") return is_general(problem) || problem.operation == Operation::kLeastSquares;
  if (config.name == "wide") return config.get("team") > gpu.max_cluster_size;
  if (config.name == "general") return !config.params.contains("held") || config.get("held") != 0;
  return config.name == "narrow" || config.get("tsqr") != 0;
}

std::vector<Config> tried_if_any(const Problem& problem, const Gpu& gpu, std::vector<Config> configs) {
  const auto untried = [&](const Config& config) { return is_untried(problem, gpu, config); };
  if (!std::ranges::all_of(configs, untried)) std::erase_if(configs, untried);
  return configs;
}

}  // namespace qrjit::templates
