#include "templates/general/held_columns.h"

#include <numeric>

#include "templates/pieces/scaling.h"

namespace qrjit::templates::general {

HeldColumns::HeldColumns(Kernel& k, const Geometry& geometry, const StripParameters& parameters)
    : k_(k),
      geometry_(geometry),
      element_(geometry.element),
      m_(parameters.m),
      rows_(geometry.lane_rows),
      slots_(geometry.slots),
      crews_(k.threads() / geometry.lanes),
      run_(16 / element_.bytes()),
      height_(rows_ * geometry.lanes),
      layout_({{run_, kRows, 1}, {rows_ / run_, kRows, run_ * geometry.lanes}, {slots_, kColumns, crews_}},
              {{geometry.lanes, kRows, run_}, {crews_, kColumns, 1}}),
      origin_(layout_.origin(k)),
      crew_(k, geometry.lanes, Geometry::kMaxHeldSlots * element_.bytes()),
      parts_(k, element_.part, layout_.registers() * element_.parts),
      inverse_scales_(allocate_shared(k, element_.part, slots_ * crews_)),
      chosen_(allocate_shared(k, element_.part, height_ * element_.parts)),
      norm_(allocate_shared(k, element_.part, 2)),
      diagonal_(allocate_shared(k, element_.part, 1)),
      vs_(allocate_shared(k, element_.part, static_cast<int>(geometry.depth) * height_ * element_.parts)),
      taus_(allocate_shared(k, element_.part, static_cast<int>(geometry.depth) * element_.parts)),
      arrived_(allocate_shared(k, Type::kI32, 1)) {}

Number HeldColumns::entry(int slot, int i) const {
  return {parts_.get((slot * rows_ + i) * element_.parts, element_.parts)};
}

void HeldColumns::set(int slot, int i, const Number& x) const {
  parts_.set((slot * rows_ + i) * element_.parts, x.parts);
}

Pointer HeldColumns::own_rows(const Pointer& column, int i) const {
  return column + origin_[kRows] * element_.parts + layout_.offset(i)[kRows] * element_.parts;
}

Value HeldColumns::own_column() const { return column_in(crew_.own(slots_)); }

// Finds by bisection the last slot, of every `step`-th from `first` to `end`, that is not after the column's.
void HeldColumns::for_slot(const Value& column, int first, int end, int step,
                           const std::function<void(int)>& body) const {
  const int middle = first + ceil_div(end - first, step) / 2 * step;
  if (middle == first) return body(first);
  k_.if_else(
      column < middle * crews_, [&] { for_slot(column, first, middle, step, body); },
      [&] { for_slot(column, middle, end, step, body); });
}

// The tests nest, so that at most one branch is taken.
void HeldColumns::for_layers_from(const Value& j, const std::function<void(int)>& body) const {
  const std::function<void(int)> up_from = [&](int first) {
    body(first);
    if (first > 0) k_.if_then(j < first * geometry_.lanes, [&] { up_from(first - Geometry::kLayerRows); });
  };
  up_from(rows_ - Geometry::kLayerRows);
}

void HeldColumns::for_rows_from(const Value& j, const std::function<void(int)>& body) const {
  for_layers_from(j, [&](int first) {
    for (int i = first; i < first + Geometry::kLayerRows; ++i) body(i);
  });
}

// Places past the edges read the last row or column again, so that no load needs a branch.
void HeldColumns::load(const Value& count, const Value&, const Reader& read, int exponent) const {
  Values largest;
  for (int slot = 0; slot < slots_; ++slot) {
    Values sizes;
    for (int i = 0; i < rows_; ++i) {
      const Number x = read(min(row(i), m_ - 1), min(column_in(slot), count - 1));
      set(slot, i, where(row(i) < m_, x, element_.number(k_, 0)));
      sizes.push_back(largest_part(x));
    }
    largest.push_back(reduce(sizes, max));
  }
  const ColumnScale scale(crew_.scattered(largest, max), exponent);
  store_if(is_first_owner() & (own_column() < count), inverse_scale(own_column()), {scale.inverse});
  const Values factors = crew_.gathered(scale.factor, slots_);
  for (int slot = 0; slot < slots_; ++slot) {
    for (int i = 0; i < rows_; ++i) set(slot, i, entry(slot, i) * factors[slot]);
  }
  sync_block(k_);
}

void HeldColumns::store_unscaled(const Value& count, const Matrix& to, const Value& conjugated) const {
  store_unscaled(count, to, conjugated, std::identity());
}

void HeldColumns::store_unscaled(const Value& count, const Matrix& to, const Value& conjugated,
                                 const std::function<Value(const Value&)>& place) const {
  for (int slot = 0; slot < slots_; ++slot) {
    k_.if_then(column_in(slot) < count, [&] {
      const Value its = place(column_in(slot));
      const Value factor = inverse_scale(column_in(slot)).load();
      k_.if_then(its >= 0, [&] {
        for (int i = 0; i < rows_; ++i)
          to.column(its).store_if(row(i) < m_, row(i),
                                  conj_if(k_.constant(Type::kBool, conjugated), entry(slot, i) * factor));
      });
    });
  }
  sync_block(k_);
}

void HeldColumns::fetch(const Reflectors& reflectors, const Value& first, const Value& count) const {
  const int parts = element_.parts;
  // Threads go down a column, and take several columns at a time if they outnumber its rows.
  const int down = std::gcd(height_, k_.threads());
  const Value top = k_.thread() % down;
  k_.loop(k_.thread() / down, count, k_.threads() / down, [&](const Value& column) {
    const Value j = first + column;
    const Vector v = reflectors.h.column(j);
    const Pointer to = vs_ + (column * height_ + top) * parts;
    Pointer from = v.start + top * v.stride;
    for (int row = 0; row < height_; row += down) {
      const Value is_diagonal = j - top == row;
      copy_async(to + row * parts, from,
                 {.bytes = element_.bytes(),
                  .enabled = !is_diagonal,
                  .has_source = (j - top < row) & (m_ - top > row)});
      store_if(is_diagonal, to + row * parts, element_.number(k_, 1).parts);
      from = from + v.stride * down;
    }
  });
  copy_async(taus_ + k_.thread() * parts,
             reflectors.tau.start + (first + k_.thread()) * reflectors.tau.stride,
             {.bytes = element_.bytes(), .enabled = k_.thread() < count});
  commit_copies(k_);
  wait_for_copies(k_, 0);
  sync_block(k_);
}

Number HeldColumns::fetched_tau(const Value& i) const {
  return Vector{taus_, element_.parts, element_.parts}.load(i);
}

// It takes as many reflectors as have been published. That changes no bit.
void HeldColumns::multiply_by_q(const Reflectors& reflectors, const Product& product) const {
  const Variable done(k_, 0);
  k_.while_do([&] { return *done < product.count; },
              [&] {
                Value count = min(product.count - *done, static_cast<int>(geometry_.depth));
                if (product.published) {
                  k_.if_then(k_.thread() == 0, [&] {
                    k_.repeat([&] {
                      const Value seen = load_acquire(*product.published);
                      store_if(seen > *done, arrived_, {seen});
                      return seen <= *done;
                    });
                  });
                }
                sync_block(k_);
                if (product.published) count = min(count, uniform(arrived_.load()) - *done);
                const Value first = where(product.adjoint, *done, product.count - *done - count);
                fetch(reflectors, first, count);
                k_.loop(k_.constant(Type::kI32, 0), count, 1, [&](const Value& turn) {
                  const Value i = where(product.adjoint, turn, count - 1 - turn);
                  reflect(i, conj_if(product.adjoint, fetched_tau(i)), first + i,
                          product.diagonal ? *product.diagonal + first + i : Value(0));
                });
                done.set(*done + count);
              });
}

void HeldColumns::reflect(const Value& i, const Number& tau, const Value& j, const Value& first) const {
  const int parts = element_.parts;
  Values entries;
  for (int r = 0; r < rows_; r += run_)
    std::ranges::copy(own_rows(vs_ + i * (height_ * parts), r).load(run_ * parts),
                      std::back_inserter(entries));
  const std::vector<Number> v = numbers(entries, parts);
  // Each first slot has code of its own, so that the slots' sums go side by side.
  for_slot(first, 0, slots_, first.is_literal() ? slots_ : ceil_div(slots_, 4),
           [&](int slot) { reflect_slots(slot, v, tau, j); });
}

void HeldColumns::reflect_slots(int first_slot, const std::vector<Number>& v, const Number& tau,
                                const Value& j) const {
  const int parts = element_.parts;
  const int slots = slots_ - first_slot;
  const Variables dots(k_, element_.part, slots * parts);
  for_rows_from(j, [&](int i) {
    for (int s = 0; s < slots; ++s)
      dots.set(s * parts, fma(conj(v[i]), entry(first_slot + s, i), {dots.get(s * parts, parts)}).parts);
  });
  std::vector<Number> steps = numbers(crew_.reduce(*dots, std::plus<>()), parts);
  for (Number& step : steps) step = -tau * step;
  for_rows_from(j, [&](int i) {
    for (int s = 0; s < slots; ++s) set(first_slot + s, i, fma(v[i], steps[s], entry(first_slot + s, i)));
  });
}

Norm HeldColumns::norm_of(int first_slot, int slots, const Value& j, const Value& matters) const {
  const auto squares = [&](double factor) {
    // A lone column has a sum for each row of a layer, which shortens their chains.
    const int chains = slots == 1 ? Geometry::kLayerRows : 1;
    const Variables sums(k_, element_.part, slots * chains);
    const Value skipped = j - origin_[kRows];
    const auto add = [&](int first, bool is_masked) {
      for (int i = first; i < first + Geometry::kLayerRows; ++i) {
        for (int s = 0; s < slots; ++s) {
          const int chain = s * chains + i % chains;
          const Value sum = sums.get(chain, 1)[0];
          Value more = sum;
          for (const Value& x : (entry(first_slot + s, i) * factor).parts) more = fma(x, x, more);
          sums.set(chain, {is_masked ? where(skipped <= layout_.offset(i)[kRows], more, sum) : more});
        }
      }
    };
    for_layers_from(j, [&](int first) {
      if (slots == 1 || factor != 1) return add(first, true);
      k_.if_else(
          j <= first * geometry_.lanes, [&] { add(first, false); }, [&] { add(first, true); });
    });
    return crew_.scattered(slots == 1 ? Values{reduce(*sums, std::plus<>())} : *sums, std::plus<>());
  };
  const Variable total(squares(1));
  const Value is_small = *total < Norm::least_plain_sum(element_.part);
  k_.if_then(any_lane(is_small & matters),
             [&] { total.set(where(is_small, squares(Norm::magnification(element_.part)), *total)); });
  return {*total, is_small};
}

void HeldColumns::hand_over(const Value& column, const Value& j, const std::optional<Norm>& known) const {
  const Value is_mine = column % crews_ == origin_[kColumns];
  const auto note = [&](const Value& condition, const Norm& norm) {
    store_if(condition, norm_, {norm.squares, norm.is_small.to(element_.part)});
  };
  k_.if_then(any_lane(is_mine), [&] {
    for_slot(column, 0, slots_, 1, [&](int slot) {
      for (int i = 0; i < rows_; i += run_) {
        store_if(is_mine, own_rows(chosen_, i),
                 parts_.get((slot * rows_ + i) * element_.parts, run_ * element_.parts));
      }
      if (!known) note(is_mine & crew_.is_first(1), norm_of(slot, 1, j, is_mine));
    });
    if (known) note(is_first_owner() & (own_column() == column), *known);
  });
  sync_block(k_);
}

// Goes on as if the column needed a reflection, since v is zero if it does not. Returns whether the thread
// has seen that it does.
Value HeldColumns::form_v(const Value& column, const Value& j, const Vector& h) const {
  const Vector x{chosen_, element_.parts, element_.parts};
  const Values noted = norm_.load(2);
  const Norm norm{noted[0], noted[1] != 0};
  const Value unscale = inverse_scale(column).load();
  const Reflection reflection(x.load(min(j, m_ - 1)) * norm.boost(), norm);
  store_if(k_.thread() == 0, taus_, reflection.tau.parts);
  store_if(k_.thread() == 0, diagonal_, {reflection.beta * unscale});

  Values needs;
  for (int first = 0; first < height_; first += k_.threads()) {
    const Value i = k_.thread() + first;
    const Value exists = first + k_.threads() <= height_ ? Value(true) : i < height_;
    const Number held = x.load_if(exists, i);
    const Number v = held * norm.boost() * reflection.inverse;
    store_if(exists, vs_ + i * element_.parts,
             where(i > j, v, element_.number(k_, (i == j).to(element_.part))).parts);
    h.store_if(i < m_, i, where(i > j, v, held * unscale));
    needs.push_back((i > j) & (held.real() != 0));
    if (held.is_complex()) needs.push_back((i >= j) & (held.parts[1] != 0));
  }
  return reduce(needs, std::bit_or<>());
}

Number HeldColumns::make_reflector(const Value& column, const Value& j, const Reflectors& result,
                                   const std::optional<Norm>& known) const {
  hand_over(column, j, known);
  const Vector h = result.h.column(j);
  const Variable needs(k_, false);
  k_.if_then(height_ < k_.threads() ? k_.thread() < round_up(height_, 32) : Value(true),
             [&] { needs.set(form_v(column, j, h)); });
  const Value reflects = any_in_block(*needs) & (j < m_);
  Number tau = where(reflects, fetched_tau(0), element_.number(k_, 0));
  k_.if_then((k_.thread() == k_.threads() - 1) & (j < m_), [&] {
    result.tau.store(j, tau);
    h.store_if(reflects, j, element_.number(k_, diagonal_.load()));
  });
  return tau;
}

}  // namespace qrjit::templates::general
