#pragma once

#include "templates/wide/worker.h"

namespace qrjit::templates {

// A warpgroup's tiles of a strip, transposed, since that makes them the tensor cores' left factor.
using WideStrip = std::vector<TileVariable>;

std::vector<Tile> tiles_of(const WideStrip& strip);
// A warpgroup's part of the products of two strips' columns, each with its like, repeated along the column.
Tile own_dots(const std::vector<Tile>& a, const std::vector<Tile>& b);

// Applies a matrix's first panels to a strip, each as soon as it is published: first to last, or for Q last
// to first and transposed. Near a step in the rows (row_guard.h), the full range applies each half of a
// panel in a turn of its own.
class WideUpdate {
 public:
  // Allocates over the worker's buffers, and starts to fetch. It has a block barrier.
  WideUpdate(const WideWorker& worker, const WideTask& task, const Value& panels, const Value& published);

  void apply_to(const WideStrip& strip) const;

 private:
  void apply(const Value& turn, const WideStrip& strip) const;
  Tile add_product(const Tile& c, double factor, const Tile& a, const StoredTile& b,
                   const Kernel::Body& meanwhile, const Value& left_out) const;
  Value panel_at(const Value& turn) const;
  Value is_halved(const Value& turn) const;
  Value after(const Value& turn) const;
  Value first_tile(const Value& panel) const;
  // Of the panel that comes after so many are `done`.
  Value is_published(const Value& done) const;
  void wait_for_panel(const Value& done) const;
  void fetch_more() const;
  void refill() const;

  Kernel& k_;
  const WideWorker& worker_;
  const WideGeometry& geometry_;
  WideTask task_;
  Value panels_;
  int turns_per_panel_;  // A panel that is not halved leaves out its second.
  Value mark_;
  Value end_tile_;
  BlockTeam::Room room_;
  Feed feed_;
  // Only a warpgroup's first warp knows these. It fetches each panel's T, and then the tiles of V.
  Variable published_;
  Variable turn_;
  Variable tile_;  // Negative for T.
  // Where V is fetched twice, the first time has no T before it.
  Variable is_first_time_;
};

}  // namespace qrjit::templates
