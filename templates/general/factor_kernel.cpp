// geqrf and geqp3, a reflector at a time. A block holds a strip of columns (columns.h) from start to end.
//
// Without pivoting it is left-looking. A block applies the reflectors of the strips on its left as they
// appear in H, then makes its own, and stores them. Blocks draw the strips in order, so one is enough to
// finish.
//
// With pivoting, the strips of a matrix are a team that goes through the steps together. They agree on a
// column, whose owner stores its reflector in H at once for the others to apply.

#include "codegen/groups/grid_team.h"
#include "templates/general/factor.h"
#include "templates/general/kernels.h"
#include "templates/general/pivots.h"

namespace qrjit::templates::general {
namespace {

class Factorisation : StripTask {
 public:
  Factorisation(Kernel& k, const FactorParameters& p, const Columns& columns, const Value& matrix,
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
      const Value goes_on = (j < steps_) | Pivots::is_leading(choice);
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
                   [&](const Value& row, const Value& slot, const Number& x) {
                     const Value column = place(slot);
                     const Number entry = x * where(row <= column, columns_.inverse_scale(slot).load(), 1);
                     k_.if_then(column >= first_place, [&] { result_.h.store(row, column, entry); });
                   });
  }

  void publish(const Value& reflectors) const {
    k_.if_then(k_.thread() == 0, [&] { add_release(published_, reflectors); });
  }

  const Columns& columns_;
};

void factor_in_memory(Kernel& k, const Geometry& geometry, const FactorParameters& p, bool pivoting) {
  const Columns columns(k, geometry, p.strip);
  for_each_strip(k, p, pivoting, [&](const Value& matrix, const Value& strip) {
    const Factorisation factorisation(k, p, columns, matrix, strip);
    pivoting ? factorisation.with_pivoting() : factorisation.in_order();
  });
}

}  // namespace

FactorOperands::FactorOperands(Signature& signature, const Problem& problem)
    : a(signature, "a", Element(problem), Kind::kInput, problem.a, problem.m == 0),
      h(signature, "h", Element(problem), Kind::kOutput, problem.h, problem.m == 0),
      tau(signature, "tau", Element(problem), Kind::kTau, vectors(problem.tau_stride), problem.m == 0),
      pivots(Batch::integers(signature, "pivots", Kind::kPivots, problem.n)),
      leading(Batch::integers(signature, "leading", Kind::kLeading, problem.n)) {}

FactorParameters::FactorParameters(Signature& signature, const Problem& problem, const Geometry& geometry)
    : FactorOperands(signature, problem),
      strip(signature, problem, geometry),
      offers(signature.pointer("offers", Type::kI32,
                               {Kind::kWorkspace, extra_offset_bytes(problem, geometry)})) {}

StripTask::StripTask(Kernel& k, const FactorParameters& p, const Value& matrix, const Value& strip)
    : k_(k),
      p_(p),
      matrix_(matrix),
      strip_(strip.to(Type::kI32)),
      first_(strip_ * p.strip.width),
      slots_(min(p.strip.width, p.strip.n - first_)),
      steps_(min(p.strip.m, p.strip.n)),
      result_{p.h.of(matrix), p.tau.of(matrix).column(0)},
      published_(p.strip.counters(matrix)) {}

void for_each_strip(Kernel& k, const FactorParameters& p, bool pivoting,
                    const std::function<void(const Value& matrix, const Value& strip)>& work) {
  p.strip.for_each_task(k, pivoting ? Value(false) : p.strip.strips > 1, [&](const Value& task) {
    pivoting ? work(task / p.strip.strips, task % p.strip.strips)
             : work(task % p.strip.batch, task / p.strip.batch);
  });
}

Schedule factor_schedule(const Problem& problem, const Gpu& gpu, const Geometry& geometry) {
  const Definition definition = [=](Signature& signature) {
    return [=, p = FactorParameters(signature, problem, geometry)](Kernel& k) {
      (geometry.held ? factor_held : factor_in_memory)(k, geometry, p, problem.pivoting);
    };
  };
  const int64_t offer_bytes = geometry.held ? held_offer_bytes(geometry.element) : 2 * Pivots::kOfferBytes;
  Schedule schedule =
      strip_schedule(problem.pivoting ? "geqp3" : "geqrf", problem, gpu, geometry, definition,
                     geometry.cooperative ? problem.batch * geometry.strips * offer_bytes : 0);
  if (geometry.held)
    schedule.zeroed_bytes = schedule.workspace_bytes = round_up(schedule.workspace_bytes, 256);
  return schedule;
}

}  // namespace qrjit::templates::general
