#pragma once

#include "codegen/groups/rack.h"
#include "templates/strip/panel_store.h"
#include "templates/strip/strip.h"

namespace qrjit::templates {

// Applies panels to a strip as they are published. The strip is the left factor, so C -= V T' V'C becomes
//
//   W = C' V,   Y = W T,   C' -= Y V'.
//
// A warp needs only the rows of V that match its own, and keeps them in its Rack. As soon as the last product
// has used a tile, the next panel's replaces it.
//
// Where heavy rows run out of rank within a panel, the sums of W T cancel, and their rounding errors spoil
// light rows. LAPACK has such sums too, but not within its own panels, which are as wide as two narrow ones.
// So a factorisation applies the first of those two to the second in parts, which each end before a sum that
// cancels.
class BlockUpdate {
 public:
  // Starts fetching the first of the `count` panels, if it is there yet. `on_identity` promises that the
  // strip starts as the identity's, and goes backward.
  BlockUpdate(const Team& team, const TeamSum& sum, const Strip& strip, const PanelStore& store,
              const Value& count, Direction direction, bool on_identity = false);

  void run() const;
  // For a factorisation with narrow panels. There are no parts unless the rows `may_be_graded`.
  void run_in_parts(const Value& may_be_graded) const;

 private:
  // The reflectors that are left of a panel.
  struct Rest {
    Value begin;
    Value is_tested;
    Value most_cancellation;
  };

  void await(const Value& panel) const;
  void multiply_by_v(const Value& panel, const std::optional<Rest>& rest) const;
  void multiply_by_t(const std::optional<Rest>& rest) const;
  // Where each piece of Y notes its first column that cancels.
  Pointer piece_ends() const { return geometry_.taus.in(k_).as(Type::kI32); }
  Value end_part(const Rest& rest) const;
  void finish(const Value& panel, const Value& next, const Value& has_next) const;
  void subtract(const Value& panel, const Value& next, const Value& wants_next) const;

  Value panel_at(const Value& turn) const;
  Value is_published(const Value& panel) const;
  void poll() const;
  Value reaches(const Value& panel, int slot) const;
  // Whether it does, and the strip may have more than zeros there when it comes.
  Value meets_entries(const Value& panel, int slot) const;

  // Starts to fetch a panel's T, and returns the function that fetches a slot's tile of its V.
  std::function<void(int slot)> begin_fetch(const Value& panel, const Value& enabled) const;
  void fetch_panel(const Value& panel) const;

  Kernel& k_;
  const Team& team_;
  const StripGeometry& geometry_;
  const TeamSum& sum_;
  const Strip& strip_;
  const PanelStore& store_;
  Value count_;
  Direction direction_;
  bool on_identity_;
  Rack v_;
  StoredFactor t_;
  StoredFactor w_;
  StoredFactor y_;
  Variable arrivals_seen_;
  Variable fetched_;
};

}  // namespace qrjit::templates
