#pragma once

#include "templates/wide/worker.h"

namespace qrjit::templates {

// Factors and publishes the panel of a strip that lies in the worker's buffers with its columns scaled, and
// leaves it there as H has it. On the way it has a team.sync().
// Every block must have called offer_top() on each of its tiles, and then passed a barrier.
class WidePanel {
 public:
  // Allocates after the worker's buffers.
  WidePanel(const WideWorker& worker, const WideTask& task);

  void offer_top(const Value& tile, const Tile& transposed) const;
  // Returns the worker's next ticket.
  Value factor() const;

 private:
  class Passes;

  const WideWorker& worker_;
  WideTask task_;
  StoredTile top_;
  GlobalMatrix shared_top_;  // In global memory, for the team's other blocks.
};

}  // namespace qrjit::templates
