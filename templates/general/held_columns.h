#pragma once

#include "templates/general/columns.h"

namespace qrjit::templates::general {

// A strip in a block's registers, each column multiplied by a power of two. The crews take the columns in
// turn, so column c is in slot c / crews of crew c % crews. A lane has runs of 16 bytes of each:
//
//            crew 0   crew 1   crew 0   crew 1
//   lane 0  | c = 0  | c = 1  | c = 2  | c = 3  |     A layer is four rows of each lane. Layers above a
//   lane 1  |        |        |        |        |     reflector, and slots before it, are skipped.
//   lane 0  |     slot 0      |     slot 1      |
//
// Reflectors reach the crews through shared memory, with their zeros and their 1 written out, so no register
// is ever indexed on the device. The whole block calls each function.
class HeldColumns {
 public:
  HeldColumns(Kernel& k, const Geometry& geometry, const StripParameters& parameters);

  // As those of Columns. The second store leaves out the columns whose place is negative.
  void load(const Value& count, const Value& by_rows, const Reader& read, int exponent) const;
  void store_unscaled(const Value& count, const Matrix& to, const Value& conjugated) const;
  void store_unscaled(const Value& count, const Matrix& to, const Value& conjugated,
                      const std::function<Value(const Value& column)>& place) const;
  int capacity() const { return slots_ * crew_.count(); }
  Pointer inverse_scale(const Value& column) const { return inverse_scales_ + column; }

  void multiply_by_q(const Reflectors& reflectors, const Product& product) const;
  // Brings reflectors to shared memory, at most Geometry::depth. A barrier must come before it.
  void fetch(const Reflectors& reflectors, const Value& first, const Value& count) const;
  // Applies the i-th reflector in shared memory, whose 1 is in row j, to the columns from `first` on at
  // least.
  void reflect(const Value& i, const Number& tau, const Value& j, const Value& first) const;
  Number fetched_tau(const Value& i) const { return taus_.load(i); }

  // Each lane looks after one of its crew's columns. It has none if this is the strip's width or more.
  Value own_column() const;
  Value is_first_owner() const { return crew_.is_first(slots_); }
  // Of that column from row j down, where it `matters`.
  Norm own_norm(const Value& j, const Value& matters) const { return norm_of(0, slots_, j, matters); }

  // Makes a column into reflector j: it becomes the first in shared memory, and the column is written to H.
  // Returns tau. The last thread has seen, or made, all the writes. `known` is own_norm(j), if there is one.
  Number make_reflector(const Value& column, const Value& j, const Reflectors& result,
                        const std::optional<Norm>& known = {}) const;

 private:
  NumberTile slots_of(int layer, int first, int count) const;
  // The thread's runs and rows in a layer.
  Tile runs_in(int layer) const;
  Tile rows_in(int layer, int slots = 1) const;
  Vector in_runs(const Pointer& column) const {
    return {column, run_ * element_.parts, element_.parts, run_};
  }
  Value column_in(const Value& slot) const { return crew_.index() + slot * crew_.count(); }
  void for_slot(const Value& column, int first, int end, int step,
                const std::function<void(int slot)>& body) const;
  void for_layers_from(const Value& j, const std::function<void(int layer)>& body) const;
  Value squares_of(int first_slot, int slots, const Value& j, double factor) const;
  Norm norm_of(int first_slot, int slots, const Value& j, const Value& matters) const;
  void reflect_slots(int first_slot, const std::vector<NumberTile>& v, const Number& tau,
                     const Value& j) const;
  void hand_over(const Value& column, const Value& j, const std::optional<Norm>& known) const;
  Value form_v(const Value& column, const Value& j, const Vector& h) const;

  Kernel& k_;
  const Geometry& geometry_;
  Element element_;
  Value m_;
  int slots_;   // Of a crew.
  int run_;     // Rows in 16 bytes.
  int height_;  // Of a column, with its padding.
  Crew crew_;
  std::vector<NumberTileVariable> layers_;

  Pointer inverse_scales_;
  Vector chosen_;  // The column that is becoming a reflector.
  Pointer norm_;   // Its squares, and 1 if they are small.
  Pointer diagonal_;
  Pointer vs_;
  Vector taus_;
  Pointer arrived_;
};

}  // namespace qrjit::templates::general
