#pragma once

#include "codegen/groups/crew.h"
#include "templates/general/reflection.h"
#include "templates/general/tasks.h"

namespace qrjit::templates::general {

// Reflectors that are stored as LAPACK does.
struct Reflectors {
  Matrix h;
  Vector tau;
};

// Gives the entries at some rows of a strip's columns, or takes them.
using Reader = std::function<NumberTile(const Tile& row, const Tile& column)>;
using Writer = std::function<void(const Tile& row, const Tile& column, const NumberTile&)>;

struct Product {
  Value columns;  // Of the strip.
  Value count;    // Of reflectors, from the first.
  Value adjoint;  // Whether to multiply by Q' and not by Q.
  // If given, counts those that have been stored so far. Only for Q'.
  std::optional<Pointer> published;
  // If given, the slot that has the identity's j-th column is this plus j.
  std::optional<Value> diagonal;
};

// The sum of some entries' squares, which holds for entries of any size that a scaled column can have.
struct Squares {
  static Squares of(const NumberTile& column);
  Norm norm() const;

  Value plain;
  Value magnified;  // Zero only if every entry is.
};

// A strip: some neighbouring columns of a matrix, which one block holds. Each lies in a slot, and is
// multiplied by a power of two while it does. The block's crews take a column each, and a lane has the rows
// whose number leaves its own as a remainder.
//
// The whole block calls each function. All but reflect() end in a barrier.
class Columns {
 public:
  Columns(Kernel& k, const Geometry& geometry, const StripParameters& parameters);

  // Fills `count` slots, and brings each column's largest entry to about 2^exponent.
  void load(const Value& count, const Value& by_rows, const Reader& read, int exponent) const;
  // Hands out the entries of `count` slots from `first` on. `inverse_scale` restores those that need it.
  void store(const Value& first, const Value& count, const Value& by_rows, const Writer& write) const;
  void store_unscaled(const Value& count, const Matrix& to, const Value& conjugated) const;
  Pointer inverse_scale(const Value& slot) const { return inverse_scales_ + slot; }
  Tile inverse_scales(const Tile& slots) const { return gather(inverse_scales_, slots); }

  // Replaces rows j and below of a slot by LAPACK's beta and v, and returns tau.
  Number make_reflector(const Value& slot, const Value& j) const;

  // Gets a slot and the squares of its column below the reflector's first row, in one lane.
  using Note = std::function<void(const Value& slot, const Squares& below)>;
  struct Targets {
    Value first;
    Value end;
    Value first_changed = 0;  // Earlier slots are left alone, though the crews count from `first`.
    Note note;                // May be empty.
  };
  // Multiplies the targets by I - tau v v', where v has an implied 1 in row j and zeros above. Calls with the
  // same first slot need no barrier between them.
  void reflect(const Vector& v, const Number& tau, const Value& j, const Targets& targets) const;
  void multiply_by_q(const Reflectors& reflectors, const Product& product) const;
  // Notes the whole of each column.
  void measure(const Value& count, const Note& note) const;

  // Makes `count` columns of H from `first` on quick to read, and returns them. There are at most depth().
  Matrix fetch(const Matrix& h, const Value& first, const Value& count) const;
  Value depth() const { return geometry_.resident ? parameters_.depth : Value(32); }

  Vector column(const Value& slot) const { return entries_.column(slot); }
  const Value& rows() const { return parameters_.m; }
  // For pivoting to keep, of each slot: an integer as wide as a part, and two of 32 bits.
  Pointer key(const Value& slot) const { return keys_ + slot; }
  Pointer place(const Value& slot) const { return places_ + slot * 2; }
  Pointer origin(const Value& slot) const { return place(slot) + 1; }

 private:
  // `end_row` is zero for a crew that has no column.
  using ColumnWork = std::function<void(const Value& slot, const Value& end_row)>;
  void for_each_column(const Targets& targets, const ColumnWork& work) const;
  // Of the tiles that `entries` gives, over the rows from `first` to `end`.
  Squares squares(const Crew& crew, const Value& first, const Value& end,
                  const std::function<NumberTile(const Tile& rows)>& entries) const;
  // A strip in the workspace may have any height.
  CarriedSums sums(int count) const { return {k_, geometry_.element.part, count, !geometry_.resident}; }
  Value indexable(const Value& count) const { return geometry_.resident ? count : count.to(Type::kI64); }

  Kernel& k_;
  const Geometry& geometry_;
  const StripParameters& parameters_;
  Crew crew_;
  Crew block_;
  Pointer keys_;
  Pointer inverse_scales_;
  Pointer places_;
  Matrix entries_;
};

}  // namespace qrjit::templates::general
