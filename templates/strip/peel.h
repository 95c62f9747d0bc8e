#pragma once

#include "templates/strip/strip.h"

namespace qrjit::templates {

// A size just above a multiple of the width would cost another strip, with all its updates, and often another
// slot in every warp. So the first few columns can be peeled off: an earlier launch factors them, and the
// strips divide what lies to the right of and below that corner.
//
// This is a strip's share of the peeled rows. Lane 4g + t holds row t of column g of each group, in every
// warp.
class PeeledRows {
 public:
  // `a` is the whole matrix.
  PeeledRows(const Team& team, const StripGeometry& geometry, const Strip& strip, const MatrixView& a);

  // By group.
  const Values& entries() const { return entries_; }

  // Applies the reflectors in the first columns of `h` to these rows and to the strip, whose columns have
  // been multiplied by `scales`. The rows are then R's, and are written.
  void reflect(const ColumnExchange& exchange, const Values& scales, const MatrixView& h,
               const Pointer& taus) const;

 private:
  Value column(int group) const;

  const Team& team_;
  const StripGeometry& geometry_;
  const Strip& strip_;
  Value row_;
  Values entries_;
};

}  // namespace qrjit::templates
