// Matrices and loops of the general kernels. Sizes, strides and orders are all known only on the device.
#pragma once

#include "templates/general/variables.h"
#include "templates/signature.h"

namespace qrjit::templates::general {

using Kind = Argument::Kind;

struct Element {
  explicit Element(const Problem& problem)
      : part(value_type(problem.scalar)), parts(problem.complex ? 2 : 1) {}

  int bytes() const { return parts * size_bytes(part); }
  std::string name() const { return (parts == 2 ? "c" : "f") + std::to_string(8 * bytes()); }
  Number number(Kernel& k, const Value& real) const {
    return Number::from_real(k.constant(part, real), parts);
  }

  Type part;
  int parts;
};

// Strides count parts.
struct Vector {
  Number load(const Value& i) const;
  void store(const Value& i, const Number& x) const { (start + i * stride).store(x.parts); }
  // These make no branch. What is not loaded is zero.
  Number load_if(const Value& condition, const Value& i) const {
    return {codegen::load_if(condition, start + i * stride, parts)};
  }
  void store_if(const Value& condition, const Value& i, const Number& x) const {
    codegen::store_if(condition, start + i * stride, x.parts);
  }

  Pointer start;
  Value stride;
  int parts = 1;
};

struct Matrix {
  Vector column(const Value& j) const { return {start + j * column_stride, row_stride, parts}; }
  Matrix from_column(const Value& j) const { return {column(j).start, row_stride, column_stride, parts}; }
  Number load(const Value& i, const Value& j) const { return column(j).load(i); }
  void store(const Value& i, const Value& j, const Number& x) const { column(j).store(i, x); }
  Value is_row_major() const { return column_stride < row_stride; }

  Pointer start;
  Value row_stride;
  Value column_stride;
  int parts = 1;
};

// A kernel's parameters for a batch of matrices. An empty one is never looked up in a table.
class Batch {
 public:
  Batch(Signature& signature, const std::string& name, Type part, int parts, Kind buffer,
        const Storage& storage, bool is_empty);
  Batch(Signature& signature, const std::string& name, const Element& element, Kind buffer,
        const Storage& storage, bool is_empty = false)
      : Batch(signature, name, element.part, element.parts, buffer, storage, is_empty) {}
  static Batch integers(Signature& signature, const std::string& name, Kind buffer, int64_t stride);

  Matrix of(const Value& matrix) const;
  Value is_null() const { return first_.address().bits_as(Type::kI64) == 0; }

 private:
  Pointer first_;
  Value stride_;
  Value row_stride_;
  Value column_stride_;
  int parts_;
};

inline Storage vectors(int64_t stride) { return {Order::kColumnMajor, 0, stride}; }

// Loops over first, first + step, ... below end. `body` gets several indices at a time where it can, so that
// their loads are in flight together.
void in_runs(Kernel& k, const Value& first, const Value& end, const Value& step,
             const std::function<void(const Values&)>& body);

// The block goes over rows x columns places, and neighbouring threads take neighbours along a row if
// `by_rows`. A thread reads a few places before it writes them.
using Reader = std::function<Number(const Value& row, const Value& column)>;
using Writer = std::function<void(const Value& row, const Value& column, const Number&)>;
void for_each_entry(Kernel& k, const Value& rows, const Value& columns, const Value& by_rows,
                    const Reader& read, const Writer& write);

// Declares a kernel's parameters, and returns its body.
using Definition = std::function<std::function<void(Kernel&)>(Signature&)>;
// One launch of `source`, whose body is the definition's. With no blocks the schedule is empty.
Schedule launch_of(KernelSource source, int64_t blocks, const Definition& definition);

}  // namespace qrjit::templates::general
