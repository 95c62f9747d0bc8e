// Which plans the contract is tested on.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "qrjit/cache.hpp"

namespace qrjit::contract {

// The candidates of a search for `problem`, and the favourite of every other template that takes it, for the
// device's own instruction set and the portable one.
std::vector<PlanRequest> candidates(const Problem& problem, Range range = Range::kDefault);

// Candidates of a list of shapes that between them suit every template: large ones on a GPU, small ones on
// the simulator. Each costs a compilation, so there are only enough for each value of each parameter to
// occur, except that a GPU gets all those of its default type, range and instruction set.
// QRJIT_TEST_ALL_CANDIDATES asks for all, and QRJIT_TEST_SHAPES replaces the list of shapes.
const std::vector<PlanRequest>& subjects();

// Whether the tests' device has the template that a line of a shape list names. Only wide needs Hopper.
bool can_run(const std::string& text);

// The plan of a line of a shape list, on the tests' device.
Plan plan_of(const std::string& text);

// Calls `test` with each request's plan and index, in parallel. Failures name the request.
void for_each_plan(const std::vector<PlanRequest>& requests,
                   const std::function<void(const Plan&, size_t)>& test);

}  // namespace qrjit::contract
