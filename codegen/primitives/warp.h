#pragma once

#include "codegen/primitives/memory.h"

// Operations of a whole warp or block. Every thread of that group must reach them together.
namespace qrjit::codegen {

Value lane_index(Kernel& k);
Value warp_index(Kernel& k);

// `x` of the given lane, within each aligned segment of `width` lanes.
Value shuffle(const Value& x, const Value& lane, int width = 32);
// `x` of the lane whose index differs from ours in the bits of `mask`.
Value shuffle_xor(const Value& x, int mask);
// An `x` that all lanes agree on, in a form that tells ptxas so: branches on it cannot diverge.
// Of a number, ptxas believes that only where it knows the warp to be together. Of a condition it always
// does, so a loop whose own values decide its end needs that form.
Value uniform(const Value& x);
// The same value, in a form that ptxas cannot work out again. When registers are short it recomputes cheap
// addresses wherever they are used, which puts their latency into the loop.
Value pinned(const Value& x);
Pointer pinned(const Pointer& shared);
Value any_lane(const Value& condition);
// On Hopper: true in one lane. Unlike after a test of lane_index(), ptxas knows that it is only one.
Value is_elected_lane(Kernel& k);
// The number of the first lane for which `condition` holds, or `none`.
Value first_lane_with(const Value& condition, int none);

void sync_warp(Kernel& k);
void sync_block(Kernel& k);
// The same, but never just sync_warp(), from which ptxas does not learn that a lone warp has converged.
// Unless it knows, it assembles each shuffle and vote a second time.
void converge_block(Kernel& k);
// Also a block barrier.
Value any_in_block(const Value& condition);

}  // namespace qrjit::codegen
