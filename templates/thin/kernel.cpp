#include "templates/thin/kernel.h"

#include "codegen/groups/crew.h"
#include "codegen/primitives/overlap.h"
#include "templates/pieces/reflector.h"
#include "templates/pieces/scaling.h"
#include "templates/size_class.h"

namespace qrjit::templates {
namespace {

// A column's largest entry is put at 2 to this power, so that the products of light rows stay normal.
constexpr int kExponent = 16;

class Factorisation {
 public:
  Factorisation(Kernel& k, const ThinGeometry& geometry)
      : k_(k),
        element_(geometry.element),
        crew_(k, geometry.lanes, geometry.sum_bytes()),
        layout_({{geometry.rows_per_lane, kRows, geometry.lanes}}, {{geometry.lanes, kRows, 1}}),
        row_(row_index(k, layout_)) {
    for (int c = 0; c < geometry.columns; ++c) columns_.emplace_back(Tile::filled(k, layout_, element_, 0));
  }

  const Crew& crew() const { return crew_; }

  void run(const GlobalMatrix& a, const GlobalMatrix& h, const Pointer& taus) const {
    Values largest;
    for (int c = 0; c < std::ssize(columns_); ++c) {
      columns_[c].set(load(a.from(0, c), layout_));
      largest.push_back(largest_magnitude((*columns_[c]).entries()));
    }
    std::vector<ColumnScale> scales;
    for (const Value& its : crew_.reduce(largest, max)) scales.emplace_back(its, kExponent);
    for (size_t c = 0; c < columns_.size(); ++c) columns_[c].set(*columns_[c] * scales[c].factor);

    for (int j = 0; j < std::ssize(columns_); ++j) {
      const ColumnRecord record = reflect(j);
      const Tile held = *columns_[j];
      const Tile r = where(row_ == j, record.diagonal(held.entries()[0]), held) * scales[j].inverse;
      store(h.from(0, j), where(row_ > j, held * record.tail_factor(), r));
      store_if((crew_.lane() == 0) & (j < min(h.size[kRows], h.size[kColumns])), taus + j, {record.tau()});
    }
  }

 private:
  // For each column from j on, its product with the tail of column j, and then its entry in row j.
  Values sums(int j) const {
    const Tile tail = where(row_ > j, *columns_[j], 0);
    Values terms;
    for (size_t c = j; c < columns_.size(); ++c) {
      const Tile column = *columns_[c];
      terms.push_back(reduce((tail * column).entries(), std::plus<>()));
      terms.push_back(where(crew_.lane() == j, column.entries()[0], -0.0));
    }
    terms[0] = terms[0] +
               where(any_nonzero(tail.entries()), k_.constant(element_, Reflector::tail_marker(element_)), 0);
    return crew_.reduce(terms, std::plus<>());
  }

  // Crews that share a warp sum again together, until no column is too small.
  ColumnRecord reflect(int j) const {
    const ColumnRecord record(k_, element_);
    std::vector<Variable> totals;
    for (size_t i = 0; i < 2 * (columns_.size() - j); ++i) totals.emplace_back(k_.constant(element_, 0));
    k_.repeat([&] {
      const Values found = sums(j);
      for (size_t i = 0; i < totals.size(); ++i) totals[i].set(found[i]);
      const Value too_small = Reflector(found[1], found[0]).too_small();
      const Value again = any_lane(too_small);
      k_.if_then(again,
                 [&] { columns_[j].set(*columns_[j] * where(row_ >= j, record.note_boost(too_small), 1)); });
      return again;
    });

    const Reflector reflector(*totals[1], *totals[0]);
    record.note(true, reflector);
    const Tile u = where(row_ > j, *columns_[j], where(row_ == j, reflector.pivot(), 0));
    for (size_t c = j + 1; c < columns_.size(); ++c) {
      const Value multiple = reflector.coefficient(*totals[2 * (c - j) + 1], *totals[2 * (c - j)]);
      columns_[c].set(
          map([&](const Value& x, const Value& y) { return fma(x, -multiple, y); }, u, *columns_[c]));
    }
    return record;
  }

  Kernel& k_;
  Type element_;
  Crew crew_;
  Layout layout_;  // Of one column.
  Tile row_;
  std::vector<TileVariable> columns_;
};

}  // namespace

ThinGeometry::ThinGeometry(const Problem& problem, const Config& config)
    : element(value_type(problem.scalar)),
      lanes(config.params.at("lanes")),
      rows_per_lane(static_cast<int>(ceil_div(largest_of_class(problem).m, lanes))),
      columns(static_cast<int>(largest_of_class(problem).n)) {}

ThinParameters::ThinParameters(Signature s, const Problem& problem, int64_t first_matrix, int64_t count)
    : batch(s.integer("batch", count)),
      m(s.integer("m", problem.m)),
      n(s.integer("n", problem.n)),
      a(s.matrices("a", value_type(problem.scalar), Argument::Kind::kInput, problem.a, first_matrix)),
      h(s.matrices("h", value_type(problem.scalar), Argument::Kind::kOutput, problem.h, first_matrix)),
      tau(s.vectors("tau", value_type(problem.scalar), Argument::Kind::kTau, problem.tau_stride,
                    first_matrix)) {}

// A crew beyond the batch has a matrix of no rows.
void factor_thin(Kernel& k, const ThinGeometry& geometry, const ThinParameters& p) {
  if (has_clusters(k.isa())) wait_for_previous_kernel(k);
  const Factorisation factorisation(k, geometry);
  const Value number = k.block() * geometry.crews() + factorisation.crew().index();
  const Value matrix = min(number, p.batch - 1);
  const Value rows = where(number < p.batch, p.m, 0);
  factorisation.run(p.a.of(matrix, rows, p.n), p.h.of(matrix, rows, p.n), p.tau.of(matrix));
}

}  // namespace qrjit::templates
