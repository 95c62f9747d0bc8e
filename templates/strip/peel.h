// A size just above a multiple of the width would cost another strip, with all its updates, and often another
// slot in every warp. So the first few columns can be peeled off: an earlier launch factors them, and the
// strips divide what lies to the right of and below that corner.
//
//   Q = (peeled reflectors) | I  0  |       so a strip of A meets them first, and a strip of Q last.
//                           | 0  Q' |
#pragma once

#include "templates/strip/panel_store.h"
#include "templates/strip/strip.h"

namespace qrjit::templates {

// What the earlier launch made of a matrix's peeled columns.
struct PeeledColumns {
  // A positive qr negates row j of R and column j of Q where this holds.
  Value has_negative_diagonal(const Value& j) const { return h.at(j, j).load() < 0; }

  MatrixView h;
  Pointer taus;
};

// Where those are. A geqrf has them in its results. A qr has no H, so it keeps them apart in the workspace,
// each matrix's with its taus after them, and its kernels get that as Argument::Kind::kOperand.
class PeeledBatch {
 public:
  static Storage apart(int64_t rows, int peeled) { return {Order::kColumnMajor, rows, (rows + 1) * peeled}; }

  // Declares the parameters that append_arguments() supplies.
  PeeledBatch(Kernel& k, const StripGeometry& geometry, const ProblemParameters& parameters);
  static void append_arguments(std::vector<Argument>& arguments, const StripGeometry& geometry,
                               int64_t first_matrix);

  PeeledColumns of(const Value& matrix) const;

 private:
  const ProblemParameters& parameters_;
  std::optional<MatrixView> apart_;
};

// A strip's share of the peeled rows. Every warp holds it, as a row of quad_layout().
class PeeledRows {
 public:
  // Starts loading the first reflector that `direction` needs. The rows are those of `a`, the whole matrix,
  // or else zero.
  PeeledRows(const Team& team, const StripGeometry& geometry, const Strip& strip,
             const PeeledColumns& columns, Direction direction, const std::optional<MatrixView>& a = {});

  const Tile& entries() const { return entries_; }

  // Applies the peeled columns' reflectors to these rows and to the strip, whose columns have been multiplied
  // by `scales`. The rows then wait in shared memory for store_peeled_rows().
  void reflect(const ColumnExchange& exchange, const Tile& scales) const;
  // Going backward, the same for the peeled columns of the identity, which it stores to `q`.
  void form_first_columns(const ColumnExchange& exchange, const MatrixView& q, bool positive) const;

 private:
  // The thread's part of a reflector.
  struct Reflection {
    Value tau;
    Value top;
    Tile below;
  };

  Reflection load_reflection(int turn) const;
  // Returns what becomes of `top`.
  Tile apply(const ColumnExchange& exchange, Tile top, const TileVariable& rest) const;
  Value speaks_for_the_rows() const { return (team_.rank == 0) & (team_.warp == 0); }

  const Team& team_;
  const StripGeometry& geometry_;
  const Strip& strip_;
  PeeledColumns columns_;
  Direction direction_;
  Value row_;
  Tile entries_;
  Reflection first_;
};

// Of a peeled row, and a column that is counted from the first strip's first.
using IsNegated = std::function<Value(int row, const Value& column)>;

// Writes the peeled rows above a strip to `to`, the whole matrix. They share sectors with the ends of the
// strip's columns, so this belongs beside the strip's last stores. Storing them before the updates costs 3%
// at 862x257.
void store_peeled_rows(const Team& team, const StripGeometry& geometry, const Strip& strip,
                       const MatrixView& to, const IsNegated& is_negated);

// The team writes the peeled columns of a qr's R.
void store_first_columns(const Team& team, const StripGeometry& geometry, const PeeledColumns& columns,
                         const MatrixView& r, bool positive);

}  // namespace qrjit::templates
