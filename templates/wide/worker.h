#pragma once

#include "codegen/groups/block_team.h"
#include "codegen/groups/feed.h"
#include "templates/compose/row_guard.h"
#include "templates/wide/geometry.h"

namespace qrjit::templates {

// One launch. Nothing in a kernel depends on the sizes, but for its slots.
struct WideLaunch {
  Problem problem;
  WideGeometry geometry;
  bool forms_q = false;  // From the panels that the launch before has published.
  int64_t first_matrix = 0;
  int64_t batch = 0;
  int64_t counters_offset_bytes = 0;
  int64_t teams_offset_bytes = 0;
  int64_t panels_offset_bytes = 0;

  bool writes_r() const { return problem.operation == Operation::kQr && !forms_q; }
  int64_t strips() const { return forms_q ? geometry.q_strips : geometry.strips; }
};

struct WideParameters {
  WideParameters(Signature s, const WideLaunch& launch);

  Pointer peeled(const Value& matrix) const {
    return panels + (matrix * published_tiles).to(Type::kI64) * tile_elements;
  }

  Selection selection;
  int tile_elements;  // Of a published one.
  MatrixBatch input;
  MatrixBatch output;
  BatchStart tau;
  Value batch, window, strips;
  // The sizes are without a peeled row and column.
  Value m, n, output_rows, reflectors, published_panels, published_tiles;
  Pointer counters, teams, panels;
};

// A strip of a matrix. One that is not for this launch has no rows.
struct WideTask {
  Value matrix;
  Value strip;
  Value rows;
};

struct WideTaskVariable {
  explicit WideTaskVariable(Kernel& k) : matrix(k, 0), strip(k, 0), rows(k, 0) {}

  WideTask operator*() const { return {*matrix, *strip, *rows}; }
  void set(const WideTask& task) const;

  Variable matrix, strip, rows;
};

// What the two kernels share: a team that takes strips until none is left, and moves them through buffers.
//
// Tasks come from a counter, in an order in which each follows those it needs. A team waits only for earlier
// tasks, which running teams hold, so nothing deadlocks however few teams the GPU admits.
//
// A block numbers its own tiles from 0. A warpgroup's slot holds tile 2 slot + its index.
class WideWorker {
 public:
  WideWorker(Kernel& kernel, const WideLaunch& its_launch);

  // `work` finds its strip in the buffers, and leaves the result there. It must call draw() and announce(),
  // then team.sync(), and then return announced(). A warpgroup's first warp gets published_panels(), read
  // while the strip was arriving.
  using Work = std::function<WideTask(const WideTask&, const Value& published)>;
  void run(const Work& work) const;
  // One warp gets the next ticket, and later works out its task.
  Value draw() const;
  void announce(const Value& ticket) const;
  // It takes a while to arrive.
  WideTask announced() const;
  // Asks for a strip to be brought to the L2 cache.
  void prefetch_strip(const WideTask& task) const;

  int tiles() const { return WideGeometry::kGroups * launch.geometry.slots; }
  Value tile_in(int slot) const { return group.index() + WideGeometry::kGroups * slot; }
  // From the block's numbers to the strip's, and back to the block's first tile from there on.
  Value in_strip(const Value& tile) const { return tile * team.blocks() + team.rank(); }
  Value first_from(const Value& tile_of_strip) const {
    return (tile_of_strip + (team.blocks() - 1) - team.rank()) / team.blocks();
  }
  Value row_tiles() const { return ceil_div(parameters.m, WideGeometry::kWidth); }

  // Whether a matrix's mark shows a step in the rows that matters to a panel.
  Value is_near_step(const Value& mark, const Value& panel) const;

  // A buffer for each tile, in the order of the input or of the output. They overlap what is allocated later.
  StoredTile arrived(const Value& tile) const;
  StoredTile leaving(const Value& tile) const;

  // From the first strip's first on.
  Pointer taus(const WideTask& task) const { return parameters.tau.of(task.matrix) + launch.geometry.peeled; }
  Pointer team_words() const;
  Pointer arrivals(const Value& matrix) const;
  // The warp that asks may then fetch them.
  Value published_panels(const Value& matrix) const;
  // A tile of a published panel's V. Its T lies in the place of the tile above its first.
  StoredTile published(const WideTask& task, const Value& panel, const Value& tile_of_strip) const;
  // Of the task's own panel: T, and the tile of V that goes with a tile of the block.
  StoredTile t(const WideTask& task) const { return published(task, task.strip, task.strip - 1); }
  StoredTile v(const WideTask& task, const Value& tile) const {
    return published(task, task.strip, in_strip(tile));
  }

  Kernel& k;
  const WideLaunch& launch;
  WideParameters parameters;
  Group group;
  Layout layout;  // Of a tile's transpose in registers.
  Feed feed;
  BlockTeam team;
  BlockTeam::Room column_room;
  Pointer inverse_scales;  // Of the strip's columns.

 private:
  void take_tasks(const Work& work) const;
  std::optional<Mailroom> mailroom() const;
  Value draws() const;
  WideTask task_of(const Value& drawn) const;
  GlobalMatrix strip_of(const MatrixBatch& batch, const WideTask& task) const;
  GlobalMatrix input_of(const WideTask& task) const;
  void swap(const WideTask& done, const WideTask& next) const;

  Pointer buffers_;
  Value any_marked_;
};

}  // namespace qrjit::templates
