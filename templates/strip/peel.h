#pragma once

#include "templates/strip/strip.h"

namespace qrjit::templates {

// A size just above a multiple of the width would cost another strip, with all its updates, and often another
// slot in every warp. So the first few columns can be peeled off: an earlier launch factors them, and the
// strips divide what lies to the right of and below that corner.
//
// This is a strip's share of the peeled rows. Every warp holds it, as a row of quad_layout().
class PeeledRows {
 public:
  // Starts loading them from `a`, and the first reflector from `h` and `taus`. All are of the whole matrix.
  PeeledRows(const Team& team, const StripGeometry& geometry, const Strip& strip, const MatrixView& a,
             const MatrixView& h, const Pointer& taus);

  const Tile& entries() const { return entries_; }

  // Applies the peeled columns' reflectors to these rows and to the strip, whose columns have been multiplied
  // by `scales`. The rows are then R's, and wait in shared memory for store_peeled_rows().
  void reflect(const ColumnExchange& exchange, const Tile& scales) const;

 private:
  // The thread's part of a reflector.
  struct Reflection {
    Value tau;
    Value top;
    Tile below;
  };

  Reflection load_reflection(int j) const;

  const Team& team_;
  const StripGeometry& geometry_;
  const Strip& strip_;
  MatrixView h_;
  Pointer taus_;
  Value row_;
  Tile entries_;
  Reflection first_;
};

// Writes the peeled rows above a strip to `h`, the whole matrix. They share sectors with the ends of the
// strip's columns, so this belongs beside the strip's last stores. Storing them before the updates costs 3%
// at 862x257.
void store_peeled_rows(const Team& team, const StripGeometry& geometry, const Strip& strip,
                       const MatrixView& h);

}  // namespace qrjit::templates
