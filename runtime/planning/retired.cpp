#include "runtime/planning/retired.h"

#include <algorithm>
#include <optional>

#include "codegen/core/error.h"
#include "runtime/base/errors.h"
#include "runtime/base/text.h"
#include "templates/catalog.h"

namespace qrjit::runtime {

using templates::Config;

const TemplateNames& released_names() {
  static const TemplateNames names = {{"registers", {"panel_width", "warps"}},
                                      {"streaming", {"panel_width", "team"}},
                                      {"strip", {"alone", "depth", "panel_width", "peel", "team", "warps"}}};
  return names;
}

Config without_retired(const Config& given, const templates::Problem& problem, const templates::Gpu& gpu,
                       const TemplateNames& released) {
  const std::vector<std::string> live = templates::template_names();
  if (released.contains(given.name) && std::ranges::count(live, given.name) == 0) {
    warn("the template '" + given.name + "' no longer exists; the default plan takes its place");
    return {};
  }
  const auto completed = [&](const Config& partial) -> std::optional<Config> {
    try {
      return templates::complete_config(problem, gpu, partial);
    } catch (const codegen::Infeasible&) {
      return std::nullopt;
    }
  };
  if (completed(given) || !completed({given.name})) return given;

  const auto applies = [&](const std::string& name) { return given.name.empty() || given.name == name; };
  std::vector<std::string> retired;
  for (const auto& parameter : given.params) {
    const bool exists = std::ranges::any_of(live, [&](const std::string& name) {
      return applies(name) && completed({name}).value_or(Config{}).params.contains(parameter.first);
    });
    // A default plan leaves out the options that it does not use.
    if (exists || completed({given.name, {parameter}})) continue;
    const bool existed = std::ranges::any_of(released, [&](const auto& entry) {
      return applies(entry.first) && entry.second.contains(parameter.first);
    });
    if (!existed) return given;  // A mistake, which the catalog names.
    retired.push_back(parameter.first);
  }
  if (retired.empty()) return given;
  warn("the parameter " + join(retired, " or ") +
       " does not exist here; the nearest plan without it is used");

  // A retired setting may have been what made room for another.
  Config nearest{given.name};
  for (const auto& parameter : given.params) {
    nearest.params.insert(parameter);
    if (!completed(nearest)) nearest.params.erase(parameter.first);
  }
  return nearest;
}

}  // namespace qrjit::runtime
