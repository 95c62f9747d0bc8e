#pragma once

#include "templates/language.h"
#include "templates/problem.h"
#include "templates/schedule.h"

// The kernel that marks a guarded schedule's matrices (row_guard.h).
namespace qrjit::templates {

// The marks begin with a word for each block of the marking kernel, which says whether it has marked any. So
// nothing has to be zero before, and that kernel can clear the workspace for the others.
inline constexpr int kMarkingBlocks = 256;

// Whether a mark sends its matrix to the twin.
Value needs_twin(const Value& mark);
// Whether it shows that the last row is far lighter than the first. Only Halves::kByLargestEntry asks for
// that.
Value shows_a_fall(const Value& mark);
// Whether a mark shows a step that matters to the reflectors from `first` up to `end`, of so many.
Value is_near_step(const Value& mark, const Value& first, const Value& end, const Value& reflectors);

// Puts it first, with the tests that the schedule's kernels need.
void add_marking(const Problem& problem, const Gpu& gpu, Schedule& schedule);

}  // namespace qrjit::templates
