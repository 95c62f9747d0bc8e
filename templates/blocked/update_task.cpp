#include "templates/blocked/update_task.h"

#include "templates/pieces/scaling.h"

namespace qrjit::templates {
namespace {

constexpr int kGroupColumns = BlockedShape::kGroupColumns;

// Otherwise ptxas works it out again for each chunk.
Pointer kept_start(const StoredTile& tile) {
  return {uniform(tile.address({0, 0}).address()), tile.element()};
}

}  // namespace

StoredTile UpdateScope::w_tile(const Value& split, const Value& panel, const Value& column, int rows) const {
  const Value padded = column_pairs * BlockedShape::kTaskColumns;
  const Value row = (split * panels.size() + panel - panels.begin) * padded + column - columns.begin;
  return {sums + row.to(Type::kI64) * job.shape.width, rows, job.shape.width};
}

UpdateTask::UpdateTask(const UpdateScope& scope, const Span& its_chunks, const Value& first_column)
    : k(scope.job.k),
      job(scope.job),
      shape(job.shape),
      layout(job.group.fragments(kGroupColumns, shape.width)),
      panels(scope.panels.size()),
      chunks(its_chunks.size()),
      scope_(scope),
      first_row_((scope.panels.begin + its_chunks.begin) * shape.width),
      column_(first_column + job.group.index() * kGroupColumns) {}

Ring UpdateTask::make_ring(const Value& count, const Ring::Source& source, int spare) const {
  return {job.ring_barriers, {shape.element, shape.width, shape.width, shape.format}, count, source, spare};
}

UpdateTask::Tiles UpdateTask::v_tiles(bool forward) const {
  const Pointer first = kept_start(job.v(scope_.panels.begin, first_row_, shape.width));
  const Value stride = uniform(job.v_stride_elements(scope_.panels.begin / shape.block_panels));
  return [=, this](const Value& chunk, const Value& j) {
    return first + (stride * (forward ? j : panels - 1 - j) +
                    chunk.to(Type::kI64) * (shape.width * shape.line_elements()));
  };
}

// Several panels always start with their block's first.
UpdateTask::Tiles UpdateTask::small_tiles() const {
  const Value place = scope_.panels.begin % shape.block_panels;
  const Pointer first = kept_start(job.small_tile(scope_.panels.begin / shape.block_panels, place, place));
  return [=, this](const Value& i, const Value& j) {
    const Value number = shape.is_forward ? BlockedShape::small_tile_number(i, j)
                                          : BlockedShape::small_tile_number(panels - 1 - j, panels - 1 - i);
    return first + number * (shape.width * shape.line_elements());
  };
}

GlobalMatrix UpdateTask::c(const Value& chunk) const {
  return scope_.matrix.from(first_row_ + chunk * shape.width, column_);
}

Tile UpdateTask::scales(bool inverse) const {
  return map(
      [&](const Value& row) {
        const Value column = column_ + row;
        Value factor = k.constant(shape.element, inverse ? 1 / kHalvesScale : kHalvesScale);
        if (shape.operation == Operation::kOrgqr) return factor;
        const Value key = load_if(column < job.parameters.n, job.column_sizes() + column, 1)[0];
        const ColumnScale scale(from_size_key(key, shape.element), job.parameters.scale_exponent);
        return where(column < scope_.reflectors_end, factor, inverse ? scale.inverse : scale.factor);
      },
      row_index(k, layout));
}

void UpdateTask::store_w(const Value& split, const std::vector<TileVariable>& w) const {
  for (int j = 0; j < std::ssize(w); ++j) {
    k.if_then(j < panels,
              [&] { store(scope_.w_tile(split, scope_.panels.begin + j, column_, kGroupColumns), *w[j]); });
  }
}

Tile UpdateTask::load_w(const Value& j) const {
  const Value panel = shape.is_forward ? scope_.panels.begin + j : scope_.panels.end - 1 - j;
  return load(scope_.w_tile(0, panel, column_, kGroupColumns), layout);
}

std::vector<TileVariable> UpdateTask::tile_per_panel(const Value& entry) const {
  std::vector<TileVariable> tiles;
  for (int j = 0; j < shape.block_panels; ++j)
    tiles.emplace_back(Tile(layout, Values(layout.registers(), entry)));
  return tiles;
}

}  // namespace qrjit::templates
