// Matrices and launches of the general kernels. Sizes, strides and orders are all known only on the device.
#pragma once

#include "codegen/tiles/strided.h"
#include "templates/pieces/variables.h"
#include "templates/signature.h"

namespace qrjit::templates::general {

using Kind = Argument::Kind;
using Vector = StridedVector;
using Matrix = StridedMatrix;

struct Element {
  explicit Element(const Problem& problem)
      : part(value_type(problem.scalar)), parts(problem.complex ? 2 : 1) {}

  int bytes() const { return parts * size_bytes(part); }
  // Entries in 16 bytes.
  int run() const { return 16 / bytes(); }
  std::string name() const { return (parts == 2 ? "c" : "f") + std::to_string(8 * bytes()); }
  Number number(Kernel& k, const Value& real) const {
    return Number::from_real(k.constant(part, real), parts);
  }
  // In shared memory, in runs of `run`.
  Vector shared(Kernel& k, int count, int run = 1) const {
    return Vector::shared(k, part, parts, count, run);
  }

  Type part;
  int parts;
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

// Declares a kernel's parameters, and returns its body.
using Definition = std::function<std::function<void(Kernel&)>(Signature&)>;
// One launch of `source`, whose body is the definition's. With no blocks the schedule is empty.
Schedule launch_of(KernelSource source, int64_t blocks, const Definition& definition);

}  // namespace qrjit::templates::general
