#pragma once

#include <optional>

#include "codegen/groups/crew.h"
#include "codegen/tiles/global_matrix.h"
#include "templates/language.h"

// Reads a few rows of a matrix in global memory, to tell how their norms fall.
namespace qrjit::templates {

// A complex matrix is read as a real one with the two parts of each entry side by side.
struct MatrixEntries : GlobalMatrix {
  int parts;
  std::optional<Value> factor;  // Keeps the squares of FP64 entries in range.
};

Value entry_or_zero(const MatrixEntries& a, const Value& row, const Value& column);
Value square_in_fp64(const Value& x);

// The squares of some rows' norms.
Values row_squares(const Crew& crew, const MatrixEntries& a, const Values& rows);

struct Row {
  Value index;
  Value squares;
};

// Zero rows are the last ones, so a bisection finds the row before them.
Row last_row(const Crew& crew, const MatrixEntries& a, const Value& of_first, const Value& of_last);

// These take the squares of a row and of a later one. A step is a large fall within kStepRows. Rows that rise
// are not in falling order, and have no limit to keep.
inline constexpr int kStepRows = 64;
Value is_step(const Value& above, const Value& below);
Value is_rise(const Value& above, const Value& below);

// Whether a real matrix's rows may have a step, at any depth. By a whole warp. Their squares must be in
// range.
Value may_have_a_step(const GlobalMatrix& matrix);

}  // namespace qrjit::templates
