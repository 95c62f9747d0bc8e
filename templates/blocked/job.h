#pragma once

#include "codegen/groups/grid_team.h"
#include "codegen/groups/group.h"
#include "codegen/groups/ring.h"
#include "templates/blocked/geometry.h"
#include "templates/blocked/panel_pass.h"
#include "templates/compose/row_guard.h"

namespace qrjit::templates {

// Every blocked kernel's parameters. See BlockedGeometry.
struct BlockedParameters {
  BlockedParameters(Signature signature, const Problem& problem, const BlockedGeometry& geometry,
                    int64_t first_matrix);

  Selection selection;
  MatrixBatch a;
  MatrixBatch h;
  MatrixBatch c;
  BatchStart tau;
  // For a positive qr: R's diagonal, and how many of its entries are there, which is otherwise none.
  Pointer diagonals;
  Value signs;
  Value m, n, reflectors, published_panels, padded_rows, stored_blocks, team, looks_ahead;
  Value scale_exponent;
  Pointer states;
  Value state_words, sizes_offset, steps_offset;
  Pointer workspace;
  Value team_bytes, small_tiles_offset_bytes, grams_offset_bytes;
  std::array<Value, 2> sums_offset_bytes, sums_capacity;
};

// The blocks that work through one list of phases, and the room for their partial sums.
struct Queue {
  // So many tasks run side by side in a phase that has one more of another kind, or follows an aside.
  Value width() const { return where(workers >= 12, workers - 1, workers); }

  GridTeam team;
  Value workers;
  Pointer sums;
  Value sums_capacity;
};

// A block's view of the matrix that its team works on.
class Job {
 public:
  Job(Kernel& kernel, const Problem& problem, const BlockedGeometry& geometry);

  Value is_selected() const {
    return !parameters.selection.skips(parameters.selection.wait_for_marks(), matrix_);
  }
  Value panels() const { return ceil_div(parameters.reflectors, shape.panel_columns); }
  Value blocks() const { return ceil_div(panels(), shape.block_panels); }
  Value panels_in(const Value& block) const;
  // In how many updates a block is applied: one, or near a step one for each panel.
  Value updates_of(const Value& block) const;
  Value reflectors_in(const Value& panel) const;

  GlobalMatrix a() const;
  GlobalMatrix h() const;
  GlobalMatrix c() const;
  Pointer tau(const Value& panel) const;
  // For a positive qr, the factorisation notes R's diagonal, and Q's kernel negates those columns of a tile.
  void note_diagonal(const Value& condition, const Value& column, const Value& entry) const;
  Tile with_signs(const Tile& tile, const Value& first_column) const;

  Pointer arrivals() const { return state_; }
  // Whether a matrix that was meant for TSQR alone starts with passes instead.
  Pointer starts_with_passes() const { return state_ + 1; }
  PanelState panel_state() const;
  // The number of the pass that finished a panel, and of the one that left it to TSQR. Each is zero until
  // then.
  Pointer passes(const Value& panel) const;
  Pointer passes_before_tsqr(const Value& panel) const { return passes(panel) + 1; }
  // How many of a panel's first passes have conditioned it, and its SmallestEntry if any has.
  Pointer rounds(const Value& panel) const { return passes(panel) + 2; }
  Pointer smallest_entry(const Value& panel) const { return passes(panel) + 3; }
  // The largest size_key() of each column of H, as it started.
  Pointer column_sizes() const { return state_ + parameters.sizes_offset; }
  // Queue 0 has a step's panels, and queue 1 the columns that can wait.
  Queue open_queue(const Value& step, const Value& queue, const Value& workers) const;
  Pointer panels_ended(const Value& step) const;

  // A published panel, from the first row of its block on. A block's panels follow each other.
  StoredTile v(const Value& panel, const Value& row, int rows) const;
  Value v_stride_elements(const Value& block) const;
  // V_i'V_j of a block's i-th and j-th panels, i < j, or T_j if they are equal.
  StoredTile small_tile(const Value& block, const Value& i, const Value& j) const;
  StoredTile multiplier() const;
  // Part 0 is the top's. Part 1 becomes the sum of the others.
  StoredTile gram(const Value& part) const;
  // See Conditioning. Rounds count from 0.
  StoredTile kept_triangle(const Value& round) const { return gram(parameters.team + 2 + round); }
  // Two for each column: its first square, and its weight.
  Pointer column_notes() const { return gram(parameters.team + 1).address({0, 0}); }

  Kernel& k;
  const BlockedShape& shape;
  BlockedParameters parameters;
  Group group;  // A warpgroup.
  Ring::Barriers ring_barriers;

 private:
  Pointer diagonal() const { return parameters.diagonals + matrix_.to(Type::kI64) * parameters.signs; }
  Pointer at_bytes(const Value& offset_bytes, Type element) const;

  int64_t passes_offset_;
  Value matrix_;
  Pointer state_;
};

}  // namespace qrjit::templates
