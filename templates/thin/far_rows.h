#pragma once

#include "codegen/tiles/global_matrix.h"
#include "templates/language.h"

namespace qrjit::templates {

// Some rows of a thin matrix, as a tile for each column.
using ColumnTiles = std::vector<Tile>;

ColumnTiles load_columns(const GlobalMatrix& a, const Layout& layout, int count);

// The rows below those that a crew holds. They are written once, at the end. Until then each pass reads them
// from A again, and repeats on them the steps so far.
class FarRows {
 public:
  using Step = std::function<void(ColumnTiles&)>;
  using Terms = std::function<Values(const ColumnTiles&)>;

  // `layout` is that of one column of the held rows.
  FarRows(const GlobalMatrix& a, Layout layout, int columns);

  void then(Step step) { steps_.push_back(std::move(step)); }

  // These join a thread's `own` values to the terms of all its far rows.
  Values largest(const Values& own, const Terms& terms) const;
  Values sums(const Values& own, const Terms& terms) const;

  void write(const GlobalMatrix& h) const;

 private:
  void pass(const std::function<void(const Value& first_row, const ColumnTiles&)>& body) const;

  GlobalMatrix a_;
  Layout layout_;
  int columns_;
  std::vector<Step> steps_;
};

}  // namespace qrjit::templates
