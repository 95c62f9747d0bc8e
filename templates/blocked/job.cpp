#include "templates/blocked/job.h"

#include "templates/compose/row_marks.h"
#include "templates/pieces/embedding.h"
#include "templates/pieces/signs.h"

namespace qrjit::templates {

BlockedParameters::BlockedParameters(Signature s, const Problem& problem, const BlockedGeometry& geometry,
                                     int64_t first_matrix)
    : selection(s, problem, first_matrix) {
  using Kind = Argument::Kind;
  const Type element = geometry.shape.element;
  const int parts = geometry.shape.parts;
  a = s.matrices("a", element, Kind::kInput, in_parts(problem.a, parts), first_matrix);
  h = s.matrices("h", element, Kind::kOutput, in_parts(problem.h, parts), first_matrix);
  if (problem.operation == Operation::kOrmqr)
    c = s.matrices("c", element, Kind::kOperand, in_parts(problem.c, parts), first_matrix);
  tau = s.vectors("tau", element, Kind::kTau, in_parts(problem.tau_stride, parts), first_matrix);
  const int64_t sign_count = problem.positive ? geometry.reflectors : 0;
  diagonals = s.pointer(
      "diagonals", element,
      {problem.positive ? Kind::kR : Kind::kInteger, first_matrix * sign_count * size_bytes(element)});
  signs = s.integer("signs", sign_count);
  m = s.integer("m", geometry.rows);
  n = s.integer("n", problem.n);
  reflectors = s.integer("reflectors", geometry.reflectors);
  published_panels = s.integer("published_panels", geometry.published_panels);
  padded_rows = s.integer("padded_rows", geometry.padded_rows);
  stored_blocks = s.integer("stored_blocks", geometry.stored_blocks);
  team = s.integer("team", geometry.team);
  looks_ahead = s.integer("looks_ahead", geometry.looks_ahead ? 1 : 0);
  scale_exponent = s.integer("scale_exponent", column_exponent(geometry.rows));
  states = s.pointer("states", Type::kI32, {Kind::kWorkspace, first_matrix * geometry.state_words * 4});
  state_words = s.integer("state_words", geometry.state_words, Type::kI64);
  sizes_offset = s.integer("sizes_offset", geometry.sizes_offset);
  steps_offset = s.integer("steps_offset", geometry.steps_offset);
  workspace = s.pointer("workspace", Type::kI32, {Kind::kWorkspace, geometry.zeroed_bytes()});
  team_bytes = s.integer("team_bytes", geometry.team_bytes, Type::kI64);
  small_tiles_offset_bytes = s.integer("small_tiles_offset", geometry.small_tiles_offset_bytes, Type::kI64);
  grams_offset_bytes = s.integer("grams_offset", geometry.grams_offset_bytes, Type::kI64);
  for (size_t queue = 0; queue < 2; ++queue) {
    const std::string name = "sums" + std::to_string(queue);
    sums_offset_bytes[queue] = s.integer(name + "_offset", geometry.sums_offset_bytes[queue], Type::kI64);
    sums_capacity[queue] = s.integer(name + "_capacity", geometry.sums_capacity[queue]);
  }
}

Job::Job(Kernel& kernel, const Problem& problem, const BlockedGeometry& geometry)
    : k(kernel),
      shape(geometry.shape),
      parameters(Signature(k), problem, geometry, 0),
      group(k, BlockedShape::kGroupWarps),
      ring_barriers(k, std::max(2, shape.ring_buffers), shape.bundle_tiles),
      passes_offset_(geometry.passes_offset),
      matrix_(k.block() / parameters.team),
      state_(parameters.states + matrix_ * parameters.state_words) {}

Value Job::panels_in(const Value& block) const {
  return max(min(panels() - block * shape.block_panels, shape.block_panels), 0);
}

Value Job::updates_of(const Value& block) const {
  if (!shape.shuns_steps() || shape.format == Format::kHalves) return k.constant(Type::kI32, 1);
  const int columns = shape.block_panels * shape.panel_columns;
  const Value is_near = is_near_step(parameters.selection.mark(matrix_), block * columns,
                                     (block + 1) * columns, parameters.reflectors);
  return where(is_near, panels_in(block), 1);
}

Value Job::reflectors_in(const Value& panel) const {
  return min(parameters.reflectors - panel * shape.panel_columns, shape.panel_columns);
}

GlobalMatrix Job::a() const {
  const bool factors = shape.work == BlockedShape::Work::kFactor;
  return parameters.a.of(matrix_, parameters.m, factors ? parameters.n : parameters.reflectors);
}

GlobalMatrix Job::h() const { return parameters.h.of(matrix_, parameters.m, parameters.n); }
GlobalMatrix Job::c() const { return parameters.c.of(matrix_, parameters.m, parameters.n); }
Pointer Job::tau(const Value& panel) const { return parameters.tau.of(matrix_) + panel * shape.width; }

void Job::note_diagonal(const Value& condition, const Value& column, const Value& entry) const {
  store_if(condition & (column < parameters.signs), diagonal() + column, {entry.to(shape.element)});
}

Tile Job::with_signs(const Tile& tile, const Value& first_column) const {
  if (shape.parts > 1) return tile;
  return templates::with_signs(tile, kColumns, diagonal(), first_column, parameters.signs);
}

PanelState Job::panel_state() const {
  return {state_ + (passes_offset_ - PanelState::words(shape.width)), shape.width};
}
Pointer Job::passes(const Value& panel) const {
  return state_ + passes_offset_ + panel * shape.panel_words();
}

Queue Job::open_queue(const Value& step, const Value& queue, const Value& workers) const {
  const auto its = [&](const std::array<Value, 2>& both) { return where(queue == 0, both[0], both[1]); };
  return {GridTeam(state_ +
                   (parameters.steps_offset + step * BlockedGeometry::kStepWords + queue * GridTeam::kWords)),
          workers, at_bytes(its(parameters.sums_offset_bytes), shape.element), its(parameters.sums_capacity)};
}

Pointer Job::panels_ended(const Value& step) const {
  return state_ + (parameters.steps_offset + step * BlockedGeometry::kStepWords + 2 * GridTeam::kWords);
}

Pointer Job::at_bytes(const Value& offset_bytes, Type element) const {
  return (parameters.workspace + (matrix_ * parameters.team_bytes + offset_bytes) / 4).as(element);
}

Value Job::v_stride_elements(const Value& block) const {
  return (parameters.padded_rows - block * (shape.block_panels * shape.width)).to(Type::kI64) *
         shape.line_elements();
}

StoredTile Job::v(const Value& panel, const Value& row, int rows) const {
  const int block_columns = shape.block_panels * shape.width;
  const Value block = panel / shape.block_panels;
  const Value padded = parameters.padded_rows.to(Type::kI64);
  const Value rows_before = where(parameters.stored_blocks == 0,
                                  padded * block - (block * (block - 1) / 2).to(Type::kI64) * block_columns,
                                  padded * (block & (parameters.stored_blocks - 1)));
  const Value start = rows_before * (shape.block_panels * shape.line_elements()) +
                      v_stride_elements(block) * (panel % shape.block_panels) +
                      (row - block * block_columns).to(Type::kI64) * shape.line_elements();
  return {at_bytes(0, shape.element) + start, rows, shape.width, shape.format};
}

StoredTile Job::small_tile(const Value& block, const Value& i, const Value& j) const {
  const StoredTile first(at_bytes(parameters.small_tiles_offset_bytes, shape.element), shape.width,
                         shape.width, shape.format);
  return first.next((block & (parameters.stored_blocks - 1)) * shape.small_tiles() +
                    BlockedShape::small_tile_number(i, j));
}

StoredTile Job::gram(const Value& part) const {
  return StoredTile(multiplier().next(1).address({0, 0}), shape.width, shape.panel_columns).next(part);
}

StoredTile Job::multiplier() const {
  return {at_bytes(parameters.grams_offset_bytes, Type::kF64), shape.width, shape.width};
}

}  // namespace qrjit::templates
