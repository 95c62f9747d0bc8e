#pragma once

#include "templates/blocked/job.h"

namespace qrjit::templates {

// Whether a panel is tall enough for TSQR, or for conditioning in FP64.
Value is_tall(const Job& job, const Value& index);

// By a block of a real panel's pass, before that changes H.
void prepare_for_tsqr(const Job& job, const Value& index, const Value& pass);
// After a pass that left a real panel unfinished, by the thread that wrote PanelState::begin(). Sets
// Job::passes_before_tsqr() if that pass is to be the last.
void consider_tsqr(const Job& job, const Value& index, const Value& pass);

// Phases that factor the rest of that panel in place in H. Returns whether one more pass must publish it,
// which will find nothing left to reflect.
Value finish_by_tsqr(const Job& job, const Queue& queue, const Value& index);

// Factors a matrix of one panel from A to H, with no Gram pass. If its rows have a step, it only sets
// Job::starts_with_passes().
void factor_by_tsqr(const Job& job);

}  // namespace qrjit::templates
