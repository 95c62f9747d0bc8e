#pragma once

#include <string>
#include <vector>

#include "qrjit/qrjit.hpp"
#include "qrjit/verify.hpp"
#include "runtime/planning/program.h"
#include "runtime/tuning/compile_ahead.h"
#include "runtime/verify/rig.h"

namespace qrjit::runtime {

// Verifies a sweep's candidates on a `mixed` batch, or a `dense` one where full rank is needed. Times them on
// a `dense` one, since the hardest matrix of a `mixed` batch can set its time, and few callers have any such.
class TestBench {
 public:
  explicit TestBench(const Device& device);

  // `problem` is resolved and not empty.
  void prepare(const Problem& problem);

  // Runs once in poisoned buffers. Returns what is wrong with the output, or nothing.
  std::string verify(const Program& program, CheckDepth depth);

  // Halfway between two medians of `runs` runs from a cold L2 cache: one straight after the last run, and one
  // after other code. Callers do both, and on an H100 the second costs a long kernel 10 to 20 µs but a short
  // one nothing.
  double microseconds(const Program& program, int runs);
  // What those runs get. They share their outputs with verify().
  Arguments timed_arguments() const;

 private:
  void evict_code();

  verify::Rig rig_;
  PendingKernel evictor_;
  std::vector<Event> events_;
  Buffer l2_filler_;
  Buffer dense_input_, dense_operand_, dense_tau_;
};

}  // namespace qrjit::runtime
