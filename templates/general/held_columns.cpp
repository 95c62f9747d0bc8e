#include "templates/general/held_columns.h"

#include <numeric>

#include "templates/pieces/scaling.h"

namespace qrjit::templates::general {

constexpr int kLayerRows = Geometry::kLayerRows;

HeldColumns::HeldColumns(Kernel& k, const Geometry& geometry, const StripParameters& parameters)
    : k_(k),
      geometry_(geometry),
      element_(geometry.element),
      m_(parameters.m),
      slots_(geometry.slots),
      run_(element_.run()),
      height_(geometry.lane_rows * geometry.lanes),
      crew_(k, geometry.lanes, Geometry::kMaxHeldSlots * element_.bytes()),
      inverse_scales_(allocate_shared(k, element_.part, capacity())),
      chosen_(element_.shared(k, height_)),
      norm_(allocate_shared(k, element_.part, 2)),
      diagonal_(allocate_shared(k, element_.part, 1)),
      vs_(allocate_shared(k, element_.part, static_cast<int>(geometry.depth) * height_ * element_.parts)),
      taus_(element_.shared(k, static_cast<int>(geometry.depth))),
      arrived_(allocate_shared(k, Type::kI32, 1)) {
  const NumberTile zeros = NumberTile::filled(own_layout(kLayerRows, slots_), element_.number(k, 0));
  for (int first = 0; first < geometry.lane_rows; first += kLayerRows) layers_.emplace_back(zeros);
}

NumberTile HeldColumns::slots_of(int layer, int first, int count) const {
  return (*layers_[layer]).slice(kColumns, first, count);
}

Tile HeldColumns::runs_in(int layer) const {
  const int runs = kLayerRows / run_;
  return Tile::of(own_layout(runs),
                  [&](int i, int) { return crew_.lane() + (layer * runs + i) * crew_.lanes(); });
}

Tile HeldColumns::rows_in(int layer, int slots) const {
  return Tile::of(own_layout(kLayerRows, slots), [&](int i, int) {
    return crew_.lane() * run_ + ((layer * kLayerRows + i - i % run_) * crew_.lanes() + i % run_);
  });
}

Value HeldColumns::own_column() const { return column_in(crew_.own(slots_)); }

// Finds by bisection the last slot, of every `step`-th from `first` to `end`, that is not after the column's.
void HeldColumns::for_slot(const Value& column, int first, int end, int step,
                           const std::function<void(int)>& body) const {
  const int middle = first + ceil_div(end - first, step) / 2 * step;
  if (middle == first) return body(first);
  k_.if_else(
      column < middle * crew_.count(), [&] { for_slot(column, first, middle, step, body); },
      [&] { for_slot(column, middle, end, step, body); });
}

// The tests nest, so that at most one branch is taken.
void HeldColumns::for_layers_from(const Value& j, const std::function<void(int)>& body) const {
  const std::function<void(int)> up_from = [&](int layer) {
    body(layer);
    if (layer > 0) k_.if_then(j < layer * kLayerRows * crew_.lanes(), [&] { up_from(layer - 1); });
  };
  up_from(static_cast<int>(layers_.size()) - 1);
}

// Places past the edges read the last row or column again, so that no load needs a branch.
void HeldColumns::load(const Value& count, const Value&, const Reader& read, int exponent) const {
  const Tile columns = Tile::of(own_layout(kLayerRows, slots_),
                                [&](int, int slot) { return min(column_in(slot), count - 1); });
  std::vector<Tile> sizes;
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    const Tile rows = rows_in(layer, slots_);
    const NumberTile entries =
        where(rows < m_, read(map(min, rows, m_ - 1), columns), element_.number(k_, 0));
    layers_[layer].set(entries);
    sizes.push_back(largest_parts(entries));
  }
  const Tile largest = map_entries(sizes, [](const Values& all) { return reduce(all, max); });
  const ColumnScale scale(crew_.scattered(largest.entries(), max), exponent);
  store_if(is_first_owner() & (own_column() < count), inverse_scale(own_column()), {scale.inverse});
  const Tile factors(largest.layout(), crew_.gathered(scale.factor, slots_));
  for (const NumberTileVariable& layer : layers_) layer.set(*layer * factors);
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
        for (int layer = 0; layer < std::ssize(layers_); ++layer) {
          const NumberTile entries =
              conj_if(k_.constant(Type::kBool, conjugated), slots_of(layer, slot, 1) * factor);
          to.column(its).store(rows_in(layer), entries, rows_in(layer) < m_);
        }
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
    Pointer from = v.address(top);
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
  copy_async(taus_.address(k_.thread()), reflectors.tau.address(first + k_.thread()),
             {.bytes = element_.bytes(), .enabled = k_.thread() < count});
  commit_copies(k_);
  wait_for_copies(k_, 0);
  sync_block(k_);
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
  const Vector fetched = in_runs(vs_ + i * (height_ * element_.parts));
  std::vector<NumberTile> v;
  for (int layer = 0; layer < std::ssize(layers_); ++layer) v.push_back(fetched.load_runs(runs_in(layer)));
  // Each first slot has code of its own, so that the slots' sums go side by side.
  for_slot(first, 0, slots_, first.is_literal() ? slots_ : ceil_div(slots_, 4),
           [&](int slot) { reflect_slots(slot, v, tau, j); });
}

void HeldColumns::reflect_slots(int first_slot, const std::vector<NumberTile>& v, const Number& tau,
                                const Value& j) const {
  const int slots = slots_ - first_slot;
  const NumberTileVariable dots(NumberTile::filled(own_layout(1, slots), element_.number(k_, 0)));
  for_layers_from(j, [&](int layer) {
    dots.set(add_adjoint_times(*dots, v[layer], slots_of(layer, first_slot, slots)));
  });
  const NumberTile steps = NumberTile(own_layout(1, slots), crew_.reduce((*dots).values(), std::plus<>()))
                               .map([&](const Number& dot) { return -tau * dot; });
  for_layers_from(j, [&](int layer) {
    layers_[layer].set(
        (*layers_[layer]).with_last(add_product(slots_of(layer, first_slot, slots), v[layer], steps)));
  });
}

// Goes up through the layers, and only the last one needs a mask.
Value HeldColumns::squares_of(int first_slot, int slots, const Value& j, double factor) const {
  const TileVariable sums(Tile::filled(k_, own_layout(1, slots), element_.part, 0));
  const std::function<void(int)> up_from = [&](int layer) {
    const NumberTile x = slots_of(layer, first_slot, slots) * factor;
    const auto add_masked = [&] {
      sums.set(add_squared_norms(*sums, where(rows_in(layer) >= j, x, x.zero())));
    };
    if (layer == 0) return add_masked();
    const auto add_and_go_on = [&] {
      sums.set(add_squared_norms(*sums, x));
      up_from(layer - 1);
    };
    k_.if_else(j < layer * kLayerRows * crew_.lanes(), add_and_go_on, add_masked);
  };
  up_from(static_cast<int>(layers_.size()) - 1);
  return crew_.scattered((*sums).entries(), std::plus<>());
}

Norm HeldColumns::norm_of(int first_slot, int slots, const Value& j, const Value& matters) const {
  const Variable total(squares_of(first_slot, slots, j, 1));
  const Value is_small = *total < Norm::least_plain_sum(element_.part);
  k_.if_then(any_lane(is_small & matters), [&] {
    total.set(where(is_small, squares_of(first_slot, slots, j, Norm::magnification(element_.part)), *total));
  });
  return {*total, is_small};
}

void HeldColumns::hand_over(const Value& column, const Value& j, const std::optional<Norm>& known) const {
  const Value is_mine = column % crew_.count() == crew_.index();
  const auto note = [&](const Value& condition, const Norm& norm) {
    store_if(condition, norm_, {norm.squares, norm.is_small.to(element_.part)});
  };
  k_.if_then(any_lane(is_mine), [&] {
    for_slot(column, 0, slots_, 1, [&](int slot) {
      for (int layer = 0; layer < std::ssize(layers_); ++layer)
        in_runs(chosen_.start).store_runs(runs_in(layer), slots_of(layer, slot, 1), is_mine);
      if (!known) note(is_mine & crew_.is_first(1), norm_of(slot, 1, j, is_mine));
    });
    if (known) note(is_first_owner() & (own_column() == column), *known);
  });
  sync_block(k_);
}

// Goes on as if the column needed a reflection, since v is zero if it does not. Returns whether the thread
// has seen that it does.
Value HeldColumns::form_v(const Value& column, const Value& j, const Vector& h) const {
  const Values noted = norm_.load(2);
  const Norm norm{noted[0], noted[1] != 0};
  const Value unscale = inverse_scale(column).load();
  const Reflection reflection(chosen_.load(min(j, m_ - 1)) * norm.boost(), norm);
  taus_.store_if(k_.thread() == 0, 0, reflection.tau);
  store_if(k_.thread() == 0, diagonal_, {reflection.beta * unscale});

  Values needs;
  for (int first = 0; first < height_; first += k_.threads()) {
    const Value i = k_.thread() + first;
    const Value exists = first + k_.threads() <= height_ ? Value(true) : i < height_;
    const Number held = chosen_.load_if(exists, i);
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
