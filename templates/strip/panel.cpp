// A step gets the pivot column's norm and its products with all later columns from one exchange. The pivot
// column reaches the other lanes by shuffles, since a warp holds all columns of its rows.

#include "templates/strip/panel.h"

#include "templates/pieces/reflector.h"

namespace qrjit::templates {
namespace {

int tiles_in_last_panel(const StripGeometry& geometry) {
  return geometry.is_classed ? 1 : geometry.row_tiles - (geometry.panels - 1) * geometry.width_tiles();
}

// The slots that hold no tile from above the diagonal, in any strip.
int full_slots(const StripGeometry& geometry) {
  return geometry.largest.panels == 1 ? geometry.slots
                                      : tiles_in_last_panel(geometry) / geometry.team_warps();
}

// Branches between slots would stall the column loop, so it is generated for a few heights instead. These are
// their numbers of slots, falling.
std::vector<int> loop_heights(const StripGeometry& geometry) {
  // As a fallback it is not worth so much code. The full range and FP64 have the longest code without it.
  const int most = geometry.uses_gram ? 1 : geometry.format == Format::kHalves ? 4 : 3;
  const int fewest =
      std::max(ceil_div(tiles_in_last_panel(geometry), geometry.team_warps()), geometry.diagonal_slots());
  const int needed = geometry.slots - fewest + 1;
  const int count = std::min(most, needed);
  std::vector<int> heights;
  for (int i = 0; i < count; ++i) heights.push_back(geometry.slots - i * needed / count);
  return heights;
}

// The indices along an axis of a warp's part of the panel, for comparing with a column's number j. Those from
// `width` on are known to be larger, and in the others the known part stays apart, to become an immediate.
class Indices {
 public:
  // `band` is how far apart the warp's runs of 16 lie.
  Indices(Axis axis, const Value& first, int band, int width)
      : axis_(axis), first_(pinned(first)), band_(band), width_(width) {}

  const Value& first() const { return first_; }
  Indices from(const Value& start) const {
    Indices result = *this;
    result.start_ = start;
    return result;
  }
  Tile beyond(const Value& j, const Layout& layout) const {
    return compare(layout, true, [&](const Value& offset) { return j - first_ < offset; });
  }
  Tile at(const Value& j, const Layout& layout) const {
    return compare(layout, false, [&](const Value& offset) { return j - first_ == offset; });
  }

 private:
  Tile compare(const Layout& layout, bool if_larger, const std::function<Value(const Value&)>& test) const {
    return Tile::of(layout, [&](int row, int column) {
      const int own = axis_ == kRows ? row : column;
      const int offset = own / 16 * band_ + own % 16;
      return offset < width_ ? test(start_ + offset) : first_.kernel().constant(Type::kBool, if_larger);
    });
  }

  Axis axis_;
  Value first_;
  int band_;
  int width_;
  Value start_ = 0;
};

class Panel {
 public:
  Panel(const Team& team, const StripGeometry& geometry, const ColumnExchange& exchange, const Strip& strip)
      : k_(team.k),
        geometry_(geometry),
        steps_(exchange),
        strip_(strip),
        rows_(kRows, strip.origin()[kRows], geometry.team_warps() * kTileRows, geometry.width),
        columns_(kColumns, strip.origin()[kColumns], 16, kGroupColumns),
        quad_lane_(pinned(team.lane % 4)) {
    for (int group = 0; group < geometry.groups(); ++group) records_.emplace_back(k_, geometry.element);
  }

  void eliminate_all() const {
    const std::vector<int> heights = loop_heights(geometry_);
    const Value tiles = geometry_.sizes.row_tiles - strip_.diagonal_tile();
    const std::function<void(size_t)> choose = [&](size_t i) {
      if (i + 1 == heights.size()) return eliminate({heights[i], full_slots(geometry_)});
      const int least_tiles = heights[i + 1] * geometry_.team_warps() + 1;
      k_.if_else(
          tiles >= least_tiles,
          [&] {
            eliminate({heights[i], least_tiles / geometry_.team_warps()});
          },
          [&] { choose(i + 1); });
    };
    choose(0);
  }

  // Turns the tails into LAPACK's v, and R back to the matrix's scale.
  Tile finish() const {
    const auto recorded = [&](const Layout& layout, const auto& entry) {
      return Tile::of(
          layout, [&](int row, int column) { return entry(records_[column / kGroupColumns], row, column); });
    };
    const Layout layout = strip_.slot(0).layout();
    const Tile inverse_scales = broadcast(strip_.inverse_scales(), kRows, layout);
    const Tile tail_factors =
        broadcast(recorded(strip_.row_layout(),
                           [](const ColumnRecord& record, int, int) { return record.tail_factor(); }),
                  kRows, layout);
    for (int slot = geometry_.slots - 1; slot >= 0; --slot) {
      const TileVariable tile = strip_.slot(slot);
      const Tile held = *tile;
      if (slot >= geometry_.diagonal_slots()) {
        tile.set(held * where(strip_.is_in_panel(slot), tail_factors, inverse_scales));
        continue;
      }
      const Diagonal diagonal = Diagonal::of(geometry_, strip_, slot);
      const Tile betas = recorded(layout, [&](const ColumnRecord& record, int row, int column) {
        return record.diagonal(held.at(row, column));
      });
      const Value is_in_panel = slot < full_slots(geometry_) ? Value(true) : strip_.is_in_panel(slot);
      tile.set(where(diagonal.on & is_in_panel, betas, held) *
               where(diagonal.below & is_in_panel, tail_factors, inverse_scales));
    }
    return recorded(strip_.row_layout(), [](const ColumnRecord& record, int, int) { return record.tau(); });
  }

 private:
  // The slots that a loop works on. Those from `full` on may hold tiles of R, which it must leave alone.
  struct Height {
    int slots;
    int full;
  };

  // Which of a group's entries lie in the panel.
  Tile in_panel(const Height& height) const {
    return Tile::of(quad_layout(height.slots * kTileRows, kGroupColumns), [&](int row, int) {
      const int slot = row / kTileRows;
      return slot < height.full ? k_.constant(Type::kBool, true) : strip_.is_in_panel(slot);
    });
  }

  // The columns from `first` on, of which a loop eliminates the first group. If `first` is not a literal,
  // the earlier ones follow them.
  struct Window {
    TileVariable columns;
    Value first;
    Height height;
  };

  // Registers cannot be indexed, so each group of columns has a loop of its own. In a fallback that would be
  // long, they take turns in one instead, which is a fifth slower.
  void eliminate(const Height& height) const {
    const int width = geometry_.width;
    const TileVariable panel = strip_.entries().slice(kRows, 0, height.slots * kTileRows);
    const Value reflectors = geometry_.sizes.reflectors;
    const Value steps = is_known_multiple(reflectors, width)
                            ? k_.constant(Type::kI32, width)
                            : min(reflectors - strip_.index() * width, width);
    if ((geometry_.uses_gram && geometry_.groups() > 2) || geometry_.is_compact()) {
      k_.loop(k_.constant(Type::kI32, 0), width, kGroupColumns, [&](const Value& first) {
        eliminate_group({panel, first, height}, steps);
        const Tile old = *panel;
        panel.set(Tile::of(old.layout(), [&](int row, int column) {
          return old.at(row, (column + kGroupColumns) % width);
        }));
      });
      return;
    }
    const int most_steps = geometry_.is_classed ? width : std::min(geometry_.reflectors, width);
    for (int first = 0; first < most_steps; first += kGroupColumns)
      eliminate_group({panel.slice(kColumns, first, width - first), first, height}, steps);
  }

  void eliminate_group(const Window& window, const Value& steps) const {
    const Variable j(k_.constant(Type::kI32, window.first));
    const Value end = min(steps, window.first + kGroupColumns);
    k_.while_do([&] { return *j < end; },
                [&] {
                  Value too_small;
                  k_.repeat([&] {
                    too_small = step(window, *j);
                    j.set(*j + 1);
                    return (*j < end) & !too_small;
                  });
                  k_.if_then(too_small, [&] {
                    j.set(*j - 1);
                    boost(window, *j);
                  });
                });
  }

  // Calls `body` with each record that may be column j's, and whether it is.
  void for_records(const Window& window, const Value& j,
                   const std::function<void(const ColumnRecord&, const Value&)>& body) const {
    const int lowest = geometry_.width - window.columns.layout().size(kColumns);
    const int end = window.first.is_literal() ? lowest + 1 : geometry_.width;
    for (int first = lowest; first < end; first += kGroupColumns)
      body(records_[first / kGroupColumns], holds_column(first, j));
  }

  // Eliminates column j, unless it is too small, which is what this returns.
  Value step(const Window& window, const Value& j) const {
    const auto& [live, first, height] = window;
    const Tile panel = *live;
    const Tile group = panel.slice(kColumns, 0, kGroupColumns);
    // R's tiles are masked after the shuffles. On sm_8x, all their operands must be in registers together.
    const Tile x = where(in_panel(height),
                         column_at(where(rows_.beyond(j, group.layout()), group, 0), j, quad_lane_), 0);

    const auto [dots, pivot_row, tail_squares, alpha] = steps_.sums_and_row(
        j, with_marker(partial_dots(x, panel), x, first, j), own_row(panel, j), holds_row(j));
    const Reflector h(alpha, tail_squares);
    for_records(window, j,
                [&](const ColumnRecord& record, const Value& is_mine) { record.note(is_mine, h); });

    const Tile u = where(rows_.at(j, x.layout()), h.pivot(), x);
    const Tile coefficients =
        map([&](const Value& top, const Value& dot) { return h.coefficient(top, dot); }, pivot_row, dots);
    Tile is_later = columns_.from(first).beyond(j, dots.layout());
    if (!first.is_literal()) {
      is_later = is_later & Tile::of(dots.layout(), [&](int, int column) {
                   return window.first < geometry_.width - column;
                 });
    }
    live.set(add_outer(panel, u, -where(is_later, coefficients, 0)));
    return any_lane(h.too_small());
  }

  void boost(const Window& window, const Value& j) const {
    Values factors;
    for_records(window, j, [&](const ColumnRecord& record, const Value& is_mine) {
      factors.push_back(record.note_boost(is_mine));
    });
    const TileVariable group = window.columns.slice(kColumns, 0, kGroupColumns);
    group.set(*group *
              where(rows_.beyond(j - 1, group.layout()) & in_panel(window.height), reduce(factors, max), 1));
  }

  // See Reflector::tail_marker().
  Tile with_marker(const Tile& dots, const Tile& x, const Value& first, const Value& j) const {
    const Value marker = k_.constant(geometry_.element, Reflector::tail_marker(geometry_.element));
    Values entries = dots.entries();
    entries[0] = entries[0] + where(holds_column(first, j) & any_nonzero(x.entries()), marker, 0);
    return row_of(entries);
  }

  Value holds_column(const Value& first, const Value& j) const { return j - columns_.first() == first; }
  Value holds_row(const Value& j) const {
    return rows_.first() == (j & ~3) % (geometry_.team_warps() * kTileRows);
  }
  // Row j, in the threads that hold it.
  Tile own_row(const Tile& panel, const Value& j) const {
    const Value place = j / kTileRows / geometry_.team_warps() * 4 + j % 4;
    return fold_columns(panel.slice(kRows, 0, geometry_.diagonal_slots() * kTileRows),
                        [&](const Values& entries) { return pick(entries, place); });
  }

  Kernel& k_;
  const StripGeometry& geometry_;
  ColumnExchange::Steps steps_;
  const Strip& strip_;
  Indices rows_;
  Indices columns_;
  Value quad_lane_;
  std::vector<ColumnRecord> records_;  // For the thread's column of each group.
};

}  // namespace

Tile factor_panel(const Team& team, const StripGeometry& geometry, const ColumnExchange& exchange,
                  const Strip& strip) {
  const Panel panel(team, geometry, exchange, strip);
  panel.eliminate_all();
  return panel.finish();
}

}  // namespace qrjit::templates
