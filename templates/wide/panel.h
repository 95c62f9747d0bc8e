#pragma once

#include "templates/wide/worker.h"

namespace qrjit::templates {

// Factors and publishes the panel of a strip that lies in the worker's buffers with its columns scaled, and
// leaves it there as H has it. A block barrier must come before it, and on the way it has a team.sync().
class WidePanel {
 public:
  // Allocates after the worker's buffers.
  WidePanel(const WideWorker& worker, const WideTask& task);

  // Announces the worker's next task, and returns it.
  WideTask factor(const Value& ticket) const;

 private:
  class Passes;

  const WideWorker& worker_;
  WideTask task_;
  StoredTile top_;
  GlobalMatrix shared_top_;  // In global memory, for the team's other blocks.
};

}  // namespace qrjit::templates
