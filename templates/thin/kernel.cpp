#include "templates/thin/kernel.h"

#include "codegen/groups/crew.h"
#include "templates/pieces/reflector.h"
#include "templates/pieces/scaling.h"
#include "templates/size_class.h"
#include "templates/thin/far_rows.h"

namespace qrjit::templates {
namespace {

Value lane_dot(const Tile& x, const Tile& y) { return reduce((x * y).entries(), std::plus<>()); }

Tile minus_multiple(const Tile& column, const Tile& u, const Value& multiple) {
  return map([&](const Value& x, const Value& y) { return fma(x, -multiple, y); }, u, column);
}

Values largest_keys(const ColumnTiles& columns) {
  Values largest;
  for (const Tile& column : columns) largest.push_back(largest_key(column.entries()));
  return largest;
}

// A lane's part of the products of `tail` with the columns from j on. The first has the tail's marker.
Values products(const Tile& tail, const ColumnTiles& columns, int j) {
  Values terms;
  for (size_t c = j; c < columns.size(); ++c) terms.push_back(lane_dot(tail, columns[c]));
  terms[0] = terms[0] + Reflector::tail_marker(tail.entries());
  return terms;
}

class Factorisation {
 public:
  Factorisation(Kernel& k, const ThinGeometry& geometry, const GlobalMatrix& a)
      : k_(k),
        element_(geometry.element),
        crew_(k, geometry.lanes, geometry.sum_bytes()),
        layout_({{geometry.rows_per_lane, kRows, geometry.lanes}}, {{geometry.lanes, kRows, 1}}),
        row_(row_index(k, layout_)),
        columns_(load_columns(a, layout_, geometry.columns)) {
    if (geometry.has_far_rows) far_.emplace(a, layout_, geometry.columns);
    Values largest = largest_keys(columns_);
    if (far_) largest = far_->largest(largest, largest_keys);
    for (const Value& its : crew_.reduce(largest, max))
      scales_.emplace_back(from_size_key(its, element_), kCrewExponent);
    for (int c = 0; c < geometry.columns; ++c) {
      columns_[c] = columns_[c] * scales_[c].factor;
      scale_far(c, scales_[c].factor);
    }
  }

  void write_h(const CrewMatrices& mine) {
    for (int j = 0; j < std::ssize(columns_); ++j) {
      const Value tau = step(j);
      store(mine.h.from(0, j), columns_[j]);
      mine.store_tau(crew_.lane() == 0, j, tau);
    }
    if (far_) far_->write(mine.h);
  }

  // Lane i has row i of R.
  void write_q_and_r(const Problem& problem, const CrewMatrices& mine) {
    const Layout top({}, {{crew_.lanes(), kRows, 1}});
    Values taus;
    Value sign = k_.constant(element_, 1);
    for (int j = 0; j < std::ssize(columns_); ++j) {
      taus.push_back(step(j));
      const Value entry = columns_[j].entries()[0];
      if (problem.positive) sign = where((crew_.lane() == j) & (entry < 0), -sign, sign);
      store(mine.r->from(0, j), Tile(top, {where(crew_.lane() <= j, entry * sign, 0)}));
    }
    if (problem.mode == QrMode::kR) return;
    for (int j = static_cast<int>(columns_.size()) - 1; j >= 0; --j) step_back(j, taus[j], sign);
    for (int j = 0; j < std::ssize(columns_); ++j) store(mine.h.from(0, j), columns_[j]);
  }

 private:
  void scale_far(int c, const Value& factor) {
    if (far_) far_->then([=](ColumnTiles& far) { far[c] = far[c] * factor; });
  }

  // The products of column j's tail with the columns from j on, and then their entries in row j.
  Values sums(int j) const {
    Values terms = products(where(row_ > j, columns_[j], 0), columns_, j);
    if (far_) terms = far_->sums(terms, [&](const ColumnTiles& far) { return products(far[j], far, j); });
    for (size_t c = j; c < columns_.size(); ++c)
      terms.push_back(where(crew_.lane() == j, columns_[c].entries()[0], -0.0));
    return crew_.reduce(terms, std::plus<>());
  }

  // Crews that share a warp sum again together, until no column is too small.
  Values boosted_sums(int j, const ColumnRecord& record) {
    const TileVariable column(columns_[j]);
    const Variable boost(k_.constant(element_, 1));
    if (far_) far_->then([=](ColumnTiles& far) { far[j] = far[j] * *boost; });
    Values found;
    k_.repeat([&] {
      columns_[j] = *column;
      found = sums(j);
      const Value too_small = Reflector(found[found.size() / 2], found[0]).too_small();
      const Value again = any_lane(too_small);
      k_.if_then(again, [&] {
        const Value factor = record.note_boost(too_small);
        column.set(*column * where(row_ >= j, factor, 1));
        boost.set(*boost * factor);
      });
      return again;
    });
    columns_[j] = *column;
    return found;
  }

  // Reflects the later columns, makes column j that of H, and returns its tau.
  Value step(int j) {
    const ColumnRecord record(k_, element_);
    const Values totals = boosted_sums(j, record);
    const size_t count = totals.size() / 2;
    const Reflector reflector(totals[count], totals[0]);
    record.note(true, reflector);
    const Tile held = columns_[j];
    const Tile u = where(row_ > j, held, where(row_ == j, reflector.pivot(), 0));
    for (size_t i = 1; i < count; ++i) {
      const Value multiple = reflector.coefficient(totals[count + i], totals[i]);
      columns_[j + i] = minus_multiple(columns_[j + i], u, multiple);
      if (far_)
        far_->then([=](ColumnTiles& far) { far[j + i] = minus_multiple(far[j + i], far[j], multiple); });
    }
    const Tile r = where(row_ == j, record.diagonal(held.entries()[0]), held) * scales_[j].inverse;
    columns_[j] = where(row_ > j, held * record.tail_factor(), r);
    scale_far(j, record.tail_factor());
    return record.tau();
  }

  // Applies reflector j to the later columns, which are those of Q so far, and to the identity's column j.
  // Lane j has that column's `sign`.
  void step_back(int j, const Value& tau, const Value& sign) {
    const Tile unit = (row_ == j).to(element_);
    const Tile v = where(row_ > j, columns_[j], unit);
    columns_[j] = unit * sign;
    Values terms;
    for (size_t c = j; c < columns_.size(); ++c) terms.push_back(lane_dot(v, columns_[c]));
    const Values dots = crew_.reduce(terms, std::plus<>());
    for (size_t i = 0; i < dots.size(); ++i)
      columns_[j + i] = minus_multiple(columns_[j + i], v, tau * dots[i]);
  }

  Kernel& k_;
  Type element_;
  Crew crew_;
  Layout layout_;  // Of one column.
  Tile row_;
  ColumnTiles columns_;
  std::vector<ColumnScale> scales_;
  std::optional<FarRows> far_;
};

}  // namespace

ThinGeometry::ThinGeometry(const Problem& problem, const Config& config)
    : element(value_type(problem.scalar)),
      lanes(config.params.at("lanes")),
      rows_per_lane(static_cast<int>(ceil_div(largest_of_class(problem).m, lanes))),
      columns(static_cast<int>(largest_of_class(problem).n)) {
  has_far_rows = held_words() > kMaxHeldWords;
  // Far rows take as many registers as the held ones.
  if (has_far_rows) rows_per_lane = kMaxHeldWords / 2 / (columns * size_bytes(element) / 4);
}

void factor_thin(Kernel& k, const Problem& problem, const ThinGeometry& geometry, const CrewMatrices& mine) {
  Factorisation factorisation(k, geometry, mine.a);
  problem.operation == Operation::kQr ? factorisation.write_q_and_r(problem, mine)
                                      : factorisation.write_h(mine);
}

}  // namespace qrjit::templates
