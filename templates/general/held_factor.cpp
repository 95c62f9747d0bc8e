// The factorisations of factor_kernel.cpp for a strip in registers (held_columns.h). A column goes to H as
// soon as it has become a reflector.

#include "codegen/groups/grid_team.h"
#include "templates/general/bids.h"
#include "templates/general/factor.h"
#include "templates/general/held_columns.h"
#include "templates/general/messages.h"

namespace qrjit::templates::general {
namespace {

// A release stalls its warp for about as long as a step takes.
constexpr int kPublishedTogether = 8;

class HeldFactorisation : StripTask {
 public:
  HeldFactorisation(Kernel& k, const FactorParameters& p, const HeldColumns& columns, const Value& matrix,
                    const Value& strip)
      : StripTask(k, p, matrix, strip), columns_(columns) {
    load(columns);
  }

  void in_order() const {
    const Value own = catch_up(columns_);
    k_.loop(k_.constant(Type::kI32, 0), own, 1, [&](const Value& column) {
      const Value j = first_ + column;
      const Number tau = columns_.make_reflector(column, j, result_);
      const Value waiting = column % kPublishedTogether + 1;
      publish((strip_ + 1 < p_.strip.strips) & ((waiting == kPublishedTogether) | (column + 1 == own)),
              waiting);
      columns_.reflect(0, conj(tau), j, column + 1);
    });
    // The columns that made no reflector are all R.
    columns_.store_unscaled(slots_, result_.h, false,
                            [&](const Value& column) { return where(column < own, -1, first_ + column); });
  }

  void with_pivoting() const {
    const Value column = columns_.own_column();
    const Value exists = column < slots_;
    const Pointer order = p_.pivots.of(matrix_).start;
    const Value inverse_scale = load_if(exists, columns_.inverse_scale(column), 1)[0];
    const Bidder bidder(exists, column, first_ + column, p_.leading, matrix_);

    const Variable step(k_, 0);
    // Leading columns move to the front even when the rows have run out.
    k_.repeat([&] {
      const Value j = *step;
      const Norm norm = columns_.own_norm(j, bidder.is_waiting());
      const Bid own = bidder.bid(norm, inverse_scale).best_in_block();
      const Bid best = best_in_team(own, j);
      const Value goes_on = (j < steps_) | best.is_leading();
      k_.if_then(goes_on, [&] {
        bidder.give_place(j, best);
        const Variables tau(k_, inverse_scale.type(), result_.tau.parts);
        const auto lead = [&] {
          tau.set(0, columns_.make_reflector(best.column(), j, result_, norm).parts);
          publish(p_.strip.strips > 1, 1);
          store_if(k_.thread() == 0, order + j, {first_ + best.column()});
        };
        const auto follow = [&] {
          wait_for_count(published_, j + 1);
          columns_.fetch(result_, j, (j < steps_).to(Type::kI32));
          k_.if_then(j < steps_, [&] { tau.set(0, columns_.fetched_tau(0).parts); });
        };
        k_.if_else(own.words.back() == best.words.back(), lead, follow);
        k_.if_then(j < steps_, [&] { columns_.reflect(0, conj(Number{*tau}), j, 0); });
      });
      step.set(j + 1);
      return goes_on & (j + 1 < p_.strip.n);
    });

    const Pointer places = allocate_shared(k_, Type::kI32, columns_.capacity());
    store_if(exists & columns_.is_first_owner(), places + column, {bidder.place()});
    store_if(bidder.is_waiting() & columns_.is_first_owner(), order + bidder.place(), {first_ + column});
    sync_block(k_);
    columns_.store_unscaled(slots_, result_.h, false,
                            [&](const Value& its) { return (places + its).load(); });
  }

 private:
  // A thread listens to each strip. One can be at most a step ahead of the slowest, so two sets are enough.
  Bid best_in_team(const Bid& own, const Value& j) const {
    const Value& size = p_.strip.strips;
    const int words = static_cast<int>(own.words.size());
    const Variables best(own.words);
    k_.if_then(size > 1, [&] {
      const Pointer offers = p_.offers.as(Type::kI64) + (matrix_ * 2 + j % 2) * words * size;
      k_.if_then(k_.thread() == 0, [&] { send(offers + strip_, size, j + 1, own.words); });
      const Value listens = k_.thread() < size;
      Bid heard{receive(listens, offers, k_.thread(), size, j + 1, Type::kI32, words)};
      for (int i = 0; i < words; ++i) heard.words[i] = where(listens, heard.words[i], own.words[i]);
      best.set(0, heard.best_in_block().words);
    });
    return {*best};
  }

  void publish(const Value& condition, const Value& reflectors) const {
    k_.if_then(condition & (k_.thread() == k_.threads() - 1), [&] { add_release(published_, reflectors); });
  }

  const HeldColumns& columns_;
};

}  // namespace

int64_t held_offer_bytes(const Element& element) {
  return 2 * Bid::word_count(element) * size_bytes(Type::kI64);
}

void factor_held(Kernel& k, const Geometry& geometry, const FactorParameters& p, bool pivoting) {
  const HeldColumns columns(k, geometry, p.strip);
  for_each_strip(k, p, pivoting, [&](const Value& matrix, const Value& strip) {
    const HeldFactorisation factorisation(k, p, columns, matrix, strip);
    pivoting ? factorisation.with_pivoting() : factorisation.in_order();
  });
}

}  // namespace qrjit::templates::general
