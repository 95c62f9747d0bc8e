#pragma once

#include "templates/blocked/update_task.h"

namespace qrjit::templates {

// Applies a few neighbouring panels of one block to some columns of a matrix: C -= V T' V'C.
//
// A panel gets its V_i'V_j for later by treating the earlier panels of its block as more columns of C.
class BlockUpdate {
 public:
  // `columns` may start with earlier panels of the block if `panels` is one panel.
  BlockUpdate(const Job& job, const Queue& queue, const GlobalMatrix& matrix, const Span& panels,
              const Span& columns, const Value& has_earlier_panels);

  // Two phases, which make W and publish the products with earlier panels. The second joins the team's
  // asides.
  void multiply() const;
  // One phase, on the columns from `first_column` on.
  void subtract(const Value& first_column) const;

 private:
  // A phase with a task for each split of the rows, and each of `pairs` of warpgroups' columns.
  void run_tasks(const Value& first_column, const Value& pairs, const Value& splits,
                 const std::function<void(const UpdateTask&, const Value& split)>& body) const;
  void add_splits(const Value& splits) const;

  Kernel& k_;
  const Job& job_;
  const BlockedShape& shape_;
  const Queue& queue_;
  UpdateScope scope_;
  Value chunks_;
};

}  // namespace qrjit::templates
