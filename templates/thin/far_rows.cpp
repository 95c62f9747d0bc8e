#include "templates/thin/far_rows.h"

namespace qrjit::templates {
namespace {

Values current(const std::vector<Variable>& variables) {
  Values values;
  for (const Variable& variable : variables) values.push_back(*variable);
  return values;
}

}  // namespace

ColumnTiles load_columns(const GlobalMatrix& a, const Layout& layout, int count) {
  ColumnTiles columns;
  for (int c = 0; c < count; ++c) columns.push_back(load(a.from(0, c), layout));
  return columns;
}

FarRows::FarRows(const GlobalMatrix& a, Layout layout, int columns)
    : a_(a), layout_(std::move(layout)), columns_(columns) {}

void FarRows::pass(const std::function<void(const Value&, const ColumnTiles&)>& body) const {
  const int height = layout_.size(kRows);
  a_.start.kernel().loop(height, a_.size[kRows], height, [&](const Value& first) {
    ColumnTiles columns = load_columns(a_.from(first, 0), layout_, columns_);
    for (const Step& step : steps_) step(columns);
    body(first, columns);
  });
}

Values FarRows::largest(const Values& own, const Terms& terms) const {
  const std::vector<Variable> most(own.begin(), own.end());
  pass([&](const Value&, const ColumnTiles& columns) {
    const Values found = terms(columns);
    for (size_t i = 0; i < most.size(); ++i) most[i].set(max(*most[i], found[i]));
  });
  return current(most);
}

// Kahan's summation, since a thread may have thousands of terms of one sign.
Values FarRows::sums(const Values& own, const Terms& terms) const {
  const std::vector<Variable> totals(own.begin(), own.end());
  std::vector<Variable> excess;
  for (const Value& x : own) excess.emplace_back(x.kernel().constant(x.type(), 0));
  pass([&](const Value&, const ColumnTiles& columns) {
    const Values found = terms(columns);
    for (size_t i = 0; i < totals.size(); ++i) {
      const Value before = *totals[i];
      const Value term = found[i] - *excess[i];
      totals[i].set(before + term);
      excess[i].set((*totals[i] - before) - term);
    }
  });
  return current(totals);
}

void FarRows::write(const GlobalMatrix& h) const {
  pass([&](const Value& first, const ColumnTiles& columns) {
    for (int c = 0; c < columns_; ++c) store(h.from(first, c), columns[c]);
  });
}

}  // namespace qrjit::templates
