#pragma once

#include <optional>
#include <string>
#include <vector>

#include "templates/problem.h"
#include "templates/schedule.h"

namespace qrjit::templates {

std::vector<std::string> template_names();

// What a configuration of `problem` is about: the geqrf of a qr or of least squares, otherwise the problem
// itself. The cost model chooses the other parts. Its estimates are for this part alone.
Problem configured_part(const Problem& problem);

// Fills in what `partial` leaves open, the template's name included, with the choices that the cost model
// likes best. Throws codegen::Infeasible, naming the cause, if nothing fits what `partial` fixes.
Config complete_config(const Problem& problem, const Gpu& gpu, const Config& partial = {});

// Every complete, feasible configuration that is worth timing.
std::vector<Config> candidate_configs(const Problem& problem, const Gpu& gpu);

// The cost model's time for a complete configuration.
double estimate_microseconds(const Problem& problem, const Gpu& gpu, const Config& config);
// What forming the Q of a qr adds to that, if the template has a model of it.
std::optional<double> q_microseconds(const Problem& qr, const Gpu& gpu, const Config& config);

// The batch size that the complete `config` suits best; `problem`'s own is ignored. Whatever else changes the
// bits of a result is chosen for this size, so that a configuration fixes them at every batch size.
int64_t typical_batch(const Problem& problem, const Gpu& gpu, const Config& config);

// Whether a template can be given a size class (size_class.h).
bool has_size_classes(const std::string& template_name);

// Throws codegen::Infeasible if the complete `config` does not fit.
Schedule make_schedule(const Problem& problem, const Gpu& gpu, const Config& config);

}  // namespace qrjit::templates
