#pragma once

#include <optional>

#include "templates/problem.h"

namespace qrjit::templates {

// Of the factorisation, and of forming the Q of a qr after it.
double wide_microseconds(const Problem& problem, const Gpu& gpu, const Config& config);
std::optional<double> wide_q_microseconds(const Problem& problem, const Gpu& gpu, const Config& config);

}  // namespace qrjit::templates
