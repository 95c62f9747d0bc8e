#include "templates/thin/far_rows.h"

#include "templates/pieces/variables.h"

namespace qrjit::templates {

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
  const Variables most(own);
  pass([&](const Value&, const ColumnTiles& columns) {
    const Values found = terms(columns);
    for (int i = 0; i < std::ssize(found); ++i) most.set(i, {max(most.get(i, 1)[0], found[i])});
  });
  return *most;
}

// A thread may have thousands of terms of one sign.
Values FarRows::sums(const Values& own, const Terms& terms) const {
  const CarriedSums totals(own, /*are_long=*/true);
  pass([&](const Value&, const ColumnTiles& columns) { totals.add(terms(columns)); });
  return *totals;
}

void FarRows::write(const GlobalMatrix& h) const {
  pass([&](const Value& first, const ColumnTiles& columns) {
    for (int c = 0; c < columns_; ++c) store(h.from(first, c), columns[c]);
  });
}

}  // namespace qrjit::templates
