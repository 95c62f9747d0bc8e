// The register kernels' parameters, and the moves between a caller's matrices and a crew.
#pragma once

#include "codegen/tiles/number_tile.h"
#include "templates/pieces/matrix_view.h"
#include "templates/registers/geometry.h"

namespace qrjit::templates::registers {

Number converted(Number x, Type type);

struct NumberBatch {
  NumberMatrix of(const Value& matrix, const Value& rows, const Value& columns) const;

  MatrixBatch of_parts;
  int parts = 1;
};

// An array with no gaps that is not an operation's main result, and may be null.
struct PackedArray {
  Value is_given() const { return start.address().bits_as(Type::kI64) != 0; }
  Pointer of(const Value& matrix, const Value& length) const {
    return start + (first_matrix + matrix) * length;
  }

  Pointer start;
  Value first_matrix;
};

// Only what the problem's operation has is declared.
struct Parameters {
  // For `count` matrices of the batch, from `first` on.
  Parameters(Signature signature, const Problem& problem, int64_t first = 0, int64_t count = 0);

  ProblemSizes sizes;
  Value batch;
  NumberBatch a, h, c, r;
  BatchStart tau, status;
  PackedArray pivots, leading, residuals;
};

// Which matrix a thread works on. Crews past the end of the batch repeat its last one, and store nothing.
struct Assignment {
  Assignment(const Geometry& geometry, const Value& batch);
  // Where the condition is false, the crew stores nothing either.
  Assignment only_if(const Value& condition) const;

  Value matrix;
  Value in_batch;
  Value first_column;
};

// As NumberMatrix::with_widest_runs(), for a thread that has whole columns. Only those of a column-major
// matrix lie side by side.
void with_column_runs(const NumberMatrix& matrix, int rows, const std::function<void(int run)>& body);

// Each lane reads or writes its own columns. These three convert between the matrix's type and the
// geometry's.
NumberTile load_columns(const NumberMatrix& from, const Geometry& geometry, int slots);
void store_columns(const NumberMatrix& to, const Geometry& geometry, const NumberTile& tile);

// The crew writes whole sectors of a matrix that has at most `size`. `entry` also gets places beyond that,
// and whether each is inside it.
using EntryAt = std::function<Number(const Value& row, const Value& column, const Value& is_inside)>;
void store_coalesced(const NumberMatrix& to, const Geometry& geometry, const Place<int>& size,
                     const EntryAt& entry);

}  // namespace qrjit::templates::registers
