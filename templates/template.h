#pragma once

#include <optional>
#include <string>
#include <vector>

#include "templates/problem.h"
#include "templates/schedule.h"

namespace qrjit::templates {

// One algorithm, as the catalog sees it.
struct Template {
  std::string name;
  // Every setting of the parameters that fits the problem and the GPU; none if the template does not apply.
  std::vector<Config> (*configs)(const Problem&, const Gpu&);
  // These take one of those settings.
  double (*estimate_microseconds)(const Problem&, const Gpu&, const Config&);
  Schedule (*schedule)(const Problem&, const Gpu&, const Config&);
  // A schedule of an Operation::kQr, given a configuration of its geqrf, if the template has a better one
  // than the composition. May be null.
  std::optional<Schedule> (*qr_schedule)(const Problem&, const Gpu&, const Config&) = nullptr;
  // Whether its schedules obey Problem::size_class. The other functions get the largest problem of the class.
  bool has_size_classes = false;
  // As qr_schedule, for an Operation::kLeastSquares.
  std::optional<Schedule> (*least_squares_schedule)(const Problem&, const Gpu&, const Config&) = nullptr;
  // What its qr_schedule adds to the geqrf's time, for a qr that has a Q. May be null.
  std::optional<double> (*q_microseconds)(const Problem&, const Gpu&, const Config&) = nullptr;
  // For settings that do not fit the full range, what the configuration of their twin starts from
  // (row_guard.h).
  std::optional<Config> twin;
  // The twin of a geqrf instead, where it is quicker even with one matrix at a time.
  std::optional<Config> single_twin;
};

Template registers_template();
Template thin_template();
Template flat_template();
Template strip_template();
Template wide_template();
Template narrow_template();
Template blocked_template();
// It takes the problems that is_general() names, whole. Of the others, only registers takes any of those.
Template general_template();

}  // namespace qrjit::templates
