#pragma once

#include "templates/wide/worker.h"

namespace qrjit::templates {

// A warpgroup's tiles of a strip, transposed, since that makes them the tensor cores' left factor.
using WideStrip = std::vector<TileVariable>;

std::vector<Tile> tiles_of(const WideStrip& strip);
// A warpgroup's part of the products of two strips' columns, each with its like, repeated along the column.
Tile own_dots(const std::vector<Tile>& a, const std::vector<Tile>& b);

// Applies a matrix's first panels to a strip, each as soon as it is published: first to last, or for Q last
// to first and transposed.
class WideUpdate {
 public:
  // Allocates over the worker's buffers, and starts to fetch. It has a block barrier.
  WideUpdate(const WideWorker& worker, const WideTask& task, const Value& panels, const Value& published);

  void apply_to(const WideStrip& strip) const;

 private:
  void apply(const Value& panel, const WideStrip& strip) const;
  Value panel_at(const Value& turn) const;
  Value first_tile(const Value& panel) const;
  Value is_published(const Value& turn) const;
  void wait_for_panel(const Value& turn) const;
  void fetch_more() const;
  void refill() const;

  Kernel& k_;
  const WideWorker& worker_;
  WideTask task_;
  Value panels_;
  Value end_tile_;
  BlockTeam::Room room_;
  Feed feed_;
  // Only a warpgroup's first warp knows these. It fetches each panel's T, and then the tiles of V.
  Variable published_;
  Variable turn_;
  Variable tile_;  // Negative for T.
};

}  // namespace qrjit::templates
