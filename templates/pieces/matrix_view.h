#pragma once

#include <functional>
#include <optional>
#include <string>

#include "templates/language.h"
#include "templates/size_class.h"

namespace qrjit::templates {

// A caller's matrix. Its sizes are literals, or the parameters of a size class.
struct MatrixShape {
  Value rows;
  Value columns;
  Type element = Type::kF32;
  Order order = Order::kColumnMajor;
  bool by_table = false;  // See kByTable.
};

MatrixShape matrix_shape(const Value& rows, const Value& columns, Scalar scalar, const Storage& storage);
// What a kernel's name says of a storage.
char storage_letter(const Storage& storage);

// Where each member of a batch starts.
class BatchPointer {
 public:
  // Declares two kernel parameters, which append_arguments() supplies.
  BatchPointer(Kernel& k, const std::string& name, Type element, bool by_table);
  static void append_arguments(std::vector<Argument>& arguments, Argument::Kind buffer, int64_t stride,
                               Type element, int64_t first_matrix);

  Pointer of(const Value& matrix) const { return starts_.of(matrix); }

 private:
  BatchStart starts_;
};

class MatrixColumn;

// A caller's matrix in global memory, read and written in runs of four rows of one column. A run starts at a
// multiple of four. Entries past the edges read as zero and are not written.
class MatrixView {
 public:
  static constexpr int kRun = 4;

  // Declares the three kernel parameters of a batch, which append_arguments() supplies.
  MatrixView(Kernel& k, const std::string& name, const MatrixShape& shape);
  static void append_arguments(std::vector<Argument>& arguments, Argument::Kind buffer,
                               const Storage& storage, Type element, int64_t first_matrix);

  MatrixView matrix(const Value& index) const;
  // Of one matrix: what is left of it.
  MatrixView without_first(int rows, int columns) const;
  // Promises that no run lies beyond these bounds, which saves the checks at an edge that they do not cross.
  MatrixView reaching(int64_t rows, int64_t columns) const;
  // Says that what is stored will not be read again soon.
  MatrixView streaming() const;
  // Traces `body` for a view with 16-byte accesses, if the order allows them, and for a plain one. The device
  // picks by the actual alignment.
  void with_widest_access(const std::function<void(const MatrixView&)>& body) const;

  const MatrixShape& shape() const { return shape_; }
  const Value& ld() const { return ld_; }
  // Whether a run is one access.
  bool has_wide_access() const { return vector_; }
  // Whether every row or column, as the order has it, starts on 16 bytes.
  Value is_aligned() const;
  // Whether it is aligned, and `size` is a multiple of `factor`.
  Value is_aligned(const Value& size, int factor) const;

  // The thread's view of one column, from `first_row` down.
  MatrixColumn column(const Value& index, const Value& first_row) const;
  // Of one matrix, for moving tiles.
  GlobalMatrix global() const {
    return {
        data_, ld_, {shape_.rows, shape_.columns}, shape_.order == Order::kColumnMajor ? kRows : kColumns};
  }
  // One entry, with no check of the edges.
  Pointer at(const Value& row, const Value& column) const;

 private:
  friend class MatrixColumn;

  MatrixShape shape_;
  BatchPointer batch_;
  Value ld_;
  Pointer data_;  // Set by matrix().
  bool check_rows_ = true;
  bool check_columns_ = true;
  bool vector_ = false;
  bool streaming_ = false;
};

// Does a column's address arithmetic once, for all its runs. `rows_down` counts from the column's first row.
class MatrixColumn {
 public:
  MatrixColumn(const MatrixView& view, const Value& index, const Value& first_row);

  Values load_run(const Value& rows_down) const;
  void store_run(const Value& rows_down, const Values& run) const;

 private:
  Pointer down(const Pointer& from, const Value& rows) const;
  Value inside(const Value& rows_down) const;

  MatrixView view_;
  Pointer top_;
  Value in_matrix_;
  Value rows_left_;
};

enum class Sizes { kExact, kAny };

// The start of a kernel's name, which spells out its template and what it knows of the problem.
std::string kernel_name(const std::string& template_name, const Problem& problem,
                        Sizes sizes = Sizes::kExact);

// A Problem's sizes: literals, or the parameters of a size class.
struct ProblemSizes {
  ProblemSizes(Signature signature, const Problem& problem);

  Value m, n, reflectors, q_columns, r_rows;
};

// The parameters that a kernel for a Problem starts with.
struct ProblemParameters {
  ProblemParameters(Kernel& k, const Problem& problem);
  // For `count` matrices of the batch, from `first` on.
  static std::vector<Argument> arguments(const Problem& problem, int64_t first, int64_t count);

  Pointer tau_of(const Value& matrix) const { return tau.of(matrix); }

  ProblemSizes sizes;
  MatrixView a;
  MatrixView h;
  BatchPointer tau;
  Value batch;
  std::optional<MatrixView> c;
  std::optional<MatrixView> r;
};

}  // namespace qrjit::templates
