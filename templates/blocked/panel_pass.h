#pragma once

#include "codegen/tiles/global_matrix.h"
#include "templates/language.h"

// A GramPass whose inputs and results are in global memory. Each pass does a column at least, brings FP64
// columns into range, or conditions a real panel. B is the panel without its square top.
namespace qrjit::templates {

// What passes hand on in global memory. It is zero before a panel's first pass, and again after its last.
class PanelState {
 public:
  PanelState(const Pointer& words, int width) : words_(words), width_(width) {}
  static int words(int width) { return 3 * width + 32; }

  // The first column that is not done, which is also the first row that the Gram matrix covers.
  Pointer begin() const { return words_ + 3 * width_; }
  // Whether the rows from there on may have a step. Only passes that TSQR may follow write it, or read it.
  Pointer has_step() const { return begin() + 1; }
  // The largest size_key() of each column, among those rows of the top and in B. A pass clears them.
  Pointer sizes(const Value& below) const { return words_ + below * width_; }
  // Columns that are not done have been multiplied by 2 to this power.
  Pointer exponents() const { return words_ + 2 * width_; }

 private:
  Pointer words_;
  int width_;
};

// Runs a body on a matrix whose order may be known only on the device.
using WithMatrix = std::function<void(const std::function<void(const GlobalMatrix&)>&)>;

struct PanelPass {
  PanelState state;
  StoredTile top_gram;
  StoredTile below_gram;
  WithMatrix with_top;
  Value reflectors;

  GlobalMatrix new_top;
  StoredTile multiplier;  // The caller replaces B by B times this upper triangle.
  Pointer tau;
  // Gets each new entry of a real R's diagonal, up to a positive factor.
  std::function<void(const Value& is_new, const Value& column, const Value& entry)> note_diagonal;

  // For Conditioning, as in Job. A pass that conditions the panel leaves the top to the caller too.
  Value number;  // From 1.
  Value may_condition;
  Pointer rounds;
  Pointer smallest_entry;
  StoredTile kept_triangle;
  Pointer column_notes;
};

// What a thread knows of its column, the c-th, as a pass starts.
struct PassColumn {
  PassColumn(const PanelPass& pass, const Value& c, int parts);

  Value is_finite() const;
  Value is_out_of_range() const;
  // The power of two that brings it into range.
  Value shift() const;
  // By one thread of each column: leaves the state for a pass that starts at `end`.
  void hand_on(const Value& end, const Value& new_exponent) const;

  const PanelPass& pass;
  Value c;
  int parts;
  Value begin;
  Value below_size;
  Value size;
  Value exponent;
  Value squares;
};

// For a shift, and for the sum of a column's shifts, which may be too large for one factor.
Value scale_factor(const Value& shift);
Value unscaled(const Value& x, const Value& exponent);

// By a whole block. Returns whether the panel is done.
Value reflect_from_gram(const PanelPass& pass);
// The same where the multiplier is embedded and all else is stacked (pieces/embedding.h).
Value reflect_from_complex_gram(const PanelPass& pass);

}  // namespace qrjit::templates
