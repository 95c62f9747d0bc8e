// The factorisations of factor_kernel.cpp for a strip in shared memory or in the workspace (columns.h).

#include "codegen/groups/grid_team.h"
#include "templates/general/factor.h"
#include "templates/general/pivots.h"

namespace qrjit::templates::general {
namespace {

class StoredFactorisation : StripTask {
 public:
  StoredFactorisation(Kernel& k, const FactorParameters& p, const Columns& columns, const Value& matrix,
                      const Value& strip)
      : StripTask(k, p, matrix, strip), columns_(columns) {
    load(columns);
  }

  void in_order() const {
    const Value own = catch_up(columns_);
    k_.loop(k_.constant(Type::kI32, 0), own, 1, [&](const Value& slot) {
      const Value j = first_ + slot;
      columns_.reflect(columns_.column(slot), conj(make_reflector(slot, j)), j, {slot + 1, slots_});
      sync_block(k_);
    });
    store(0, slots_, [&](const Value& slot) { return first_ + slot; });
    k_.if_then(p_.strip.strips > 1, [&] { publish(own); });
  }

  void with_pivoting() const {
    const Pivots pivots(k_, columns_, first_, slots_, !p_.leading.is_null(), p_.leading.of(matrix_).start);
    const Value size = p_.strip.strips;
    const Pivots::Team team{size, strip_, p_.offers + matrix_ * size * (2 * Pivots::kOfferBytes / 4),
                            published_ + 1};
    const auto place = [&](const Value& slot) { return columns_.place(slot).load(); };
    const Variable step(k_, 0);
    const Variable live(k_, 0);
    // Leading columns move to the front even when the rows have run out.
    k_.repeat([&] {
      const Value j = *step;
      const Pivots::Choice choice = pivots.choose(team, *live, j);
      const Value goes_on = (j < steps_) | choice.is_leading;
      k_.if_then(goes_on, [&] { pivots.take(choice, *live, j); });
      k_.if_then(goes_on & (choice.slot >= 0), [&] { live.set(*live + 1); });
      k_.if_then(j < steps_, [&] {
        const Columns::Targets targets{.first = *live, .end = slots_, .note = pivots.note()};
        const auto lead = [&] {
          const Value slot = *live - 1;
          const Number tau = make_reflector(slot, j);
          k_.if_then(size > 1, [&] {
            store(slot, k_.constant(Type::kI32, 1), place);
            publish(1);
          });
          columns_.reflect(columns_.column(slot), conj(tau), j, targets);
        };
        const auto follow = [&] {
          wait_for_count(published_, j + 1);
          const Matrix v = columns_.fetch(result_.h, j, k_.constant(Type::kI32, 1));
          columns_.reflect(v.column(0), conj(result_.tau.load(j)), j, targets);
        };
        k_.if_else(choice.slot >= 0, lead, follow);
        sync_block(k_);
      });
      step.set(j + 1);
      return goes_on & (j + 1 < p_.strip.n);
    });

    const Pointer order = p_.pivots.of(matrix_).start;
    k_.loop(k_.thread(), slots_, k_.threads(),
            [&](const Value& slot) { (order + place(slot)).store(columns_.origin(slot).load()); });
    store(0, slots_, place, where(size > 1, steps_, 0));
  }

 private:
  Number make_reflector(const Value& slot, const Value& j) const {
    Number tau = columns_.make_reflector(slot, j);
    k_.if_then(k_.thread() == 0, [&] { result_.tau.store(j, tau); });
    return tau;
  }

  // Columns of H before `first_place` have been stored already. Only R carries its column's scale.
  void store(const Value& first, const Value& count, const std::function<Value(const Value&)>& place,
             const Value& first_place = 0) const {
    columns_.store(first, count, result_.h.is_row_major(),
                   [&](const Tile& row, const Tile& slot, const NumberTile& x) {
                     const Tile column = map(place, slot);
                     result_.h.store(row, column, x * where(row <= column, columns_.inverse_scales(slot), 1),
                                     column >= first_place);
                   });
  }

  void publish(const Value& reflectors) const {
    k_.if_then(k_.thread() == 0, [&] { add_release(published_, reflectors); });
  }

  const Columns& columns_;
};

}  // namespace

int64_t stored_offer_bytes() { return 2 * Pivots::kOfferBytes; }

void factor_stored(Kernel& k, const Geometry& geometry, const FactorParameters& p, bool pivoting) {
  const Columns columns(k, geometry, p.strip);
  for_each_strip(k, p, pivoting, [&](const Value& matrix, const Value& strip) {
    const StoredFactorisation factorisation(k, p, columns, matrix, strip);
    pivoting ? factorisation.with_pivoting() : factorisation.in_order();
  });
}

}  // namespace qrjit::templates::general
