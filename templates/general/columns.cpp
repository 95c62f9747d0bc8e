#include "templates/general/columns.h"

#include "codegen/groups/grid_team.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates::general {
namespace {

Values add(const Values& a, const Values& b) {
  if (a.empty()) return b;
  Values sums;
  for (size_t i = 0; i < a.size(); ++i) sums.push_back(a[i] + b[i]);
  return sums;
}

Values square_terms(const Number& x) {
  const Squares squares = Squares::of(x);
  return {squares.plain, squares.magnified};
}

// The first row from `row` on that this lane has.
Value own_row(const Crew& crew, const Value& row) { return row + ((crew.lane() - row) & (crew.lanes() - 1)); }

}  // namespace

Squares Squares::of(const Number& x) {
  return {squared_magnitude(x), squared_magnitude(x * Norm::magnification(x.real().type()))};
}

Norm Squares::norm() const {
  const Value is_small = plain < Norm::least_plain_sum(plain.type());
  return {where(is_small, magnified, plain), is_small};
}

Columns::Columns(Kernel& k, const Geometry& geometry, const StripParameters& parameters)
    : k_(k), geometry_(geometry), parameters_(parameters), crew_(k, geometry.lanes), block_(k, k.threads()) {
  const Element& element = geometry.element;
  const Pointer home = geometry.resident ? SharedArray{Geometry::kScratchBytes, Type::kI32}.in(k)
                                         : parameters.homes + k.block() * parameters.strip_words;
  const Value width = indexable(parameters.width);
  keys_ = home.as(integer_like(element.part));
  inverse_scales_ = (home + width * 2).as(element.part);
  places_ = home + width * 4;
  entries_ = {(home + ceil_div(width * (Geometry::kRecordBytes / 4), 4) * 4).as(element.part), element.parts,
              indexable(parameters.ld) * element.parts, element.parts};
  if (!geometry.resident) entries_.row_stride = int64_t{element.parts};
}

void Columns::for_each_column(const Targets& targets, const ColumnWork& work) const {
  k_.loop(k_.constant(Type::kI32, targets.first), targets.end, crew_.count(), [&](const Value& first) {
    const Value slot = first + crew_.index();
    work(slot, where((slot < targets.end) & (slot >= targets.first_changed), rows(), 0));
  });
}

// A strip in the workspace may have any height.
Values Columns::sum(const Crew& crew, const Value& first, const Value& end, int count,
                    const std::function<Values(const Values& rows)>& terms) const {
  const CarriedSums sums(k_, geometry_.element.part, count, !geometry_.resident);
  in_runs(k_, own_row(crew, first), end, crew.lanes(), [&](const Values& run) { sums.add(terms(run)); });
  return crew.reduce(*sums, std::plus<>());
}

Squares Columns::squares(const Crew& crew, const Vector& x, const Value& first, const Value& end) const {
  const Values sums = sum(crew, first, end, 2, [&](const Values& run) {
    Values terms;
    for (const Value& row : run) terms = add(terms, square_terms(x.load(row)));
    return terms;
  });
  return {sums[0], sums[1]};
}

void Columns::load(const Value& count, const Value& by_rows, const Reader& read, int exponent) const {
  for_each_entry(k_, indexable(rows()), indexable(count), by_rows, read,
                 [&](const Value& row, const Value& slot, const Number& x) { entries_.store(row, slot, x); });
  sync_block(k_);
  for_each_column({0, count}, [&](const Value& slot, const Value& end) {
    const Vector x = column(slot);
    const Variable largest(k_.constant(geometry_.element.part, 0));
    k_.loop(crew_.lane(), end, crew_.lanes(),
            [&](const Value& row) { largest.set(max(*largest, largest_part(x.load(row)))); });
    const ColumnScale scale(crew_.reduce({*largest}, max)[0], exponent);
    k_.loop(crew_.lane(), end, crew_.lanes(),
            [&](const Value& row) { x.store(row, x.load(row) * scale.factor); });
    store_if((crew_.lane() == 0) & (slot < count), inverse_scale(slot), {scale.inverse});
  });
  sync_block(k_);
}

void Columns::store(const Value& first, const Value& count, const Value& by_rows, const Writer& write) const {
  for_each_entry(
      k_, indexable(rows()), indexable(count), by_rows,
      [&](const Value& row, const Value& i) { return entries_.load(row, first + i); },
      [&](const Value& row, const Value& i, const Number& x) { write(row, first + i, x); });
  sync_block(k_);
}

void Columns::store_unscaled(const Value& count, const Matrix& to, const Value& conjugated) const {
  store(0, count, to.is_row_major(), [&](const Value& row, const Value& slot, const Number& x) {
    to.store(row, slot, conj_if(conjugated, x * inverse_scale(slot).load()));
  });
}

Number Columns::make_reflector(const Value& slot, const Value& j) const {
  const Vector x = column(slot);
  const Number head = x.load(j);
  const Squares tail = squares(block_, x, j + 1, rows());
  if (k_.warps() == 1) sync_block(k_);
  const Values both = add(square_terms(head), {tail.plain, tail.magnified});
  const Norm whole = Squares{both[0], both[1]}.norm();
  const Reflection reflection(head * whole.boost(), whole);
  const Value reflects = (tail.magnified != 0) | (head.is_complex() ? head.parts[1] != 0 : Value(false));
  k_.if_then(reflects, [&] {
    const Number diagonal = geometry_.element.number(k_, reflection.beta);
    in_runs(k_, own_row(block_, j), rows(), block_.lanes(), [&](const Values& run) {
      std::vector<Number> v;
      for (const Value& row : run) v.push_back(x.load(row) * whole.boost() * reflection.inverse);
      v[0] = where(run[0] == j, diagonal, v[0]);
      for (size_t i = 0; i < run.size(); ++i) x.store(run[i], v[i]);
    });
  });
  sync_block(k_);
  return where(reflects, reflection.tau, geometry_.element.number(k_, 0));
}

void Columns::reflect(const Vector& v, const Number& tau, const Value& j, const Targets& targets) const {
  const Element& element = geometry_.element;
  // Only a run's first row can be row j.
  const auto v_in = [&](const Values& run, size_t i) {
    return i == 0 ? where(run[0] == j, element.number(k_, 1), v.load(run[0])) : v.load(run[i]);
  };
  for_each_column(targets, [&](const Value& slot, const Value& end) {
    const Vector x = column(slot);
    const Number dot{sum(crew_, j, end, element.parts, [&](const Values& run) {
      Number terms = conj(v_in(run, 0)) * x.load(run[0]);
      for (size_t i = 1; i < run.size(); ++i) terms = fma(conj(v_in(run, i)), x.load(run[i]), terms);
      return terms.parts;
    })};
    const Number step = -(tau * dot);
    const auto update = [&](const Values& run) {
      std::vector<Number> updated;
      for (size_t i = 0; i < run.size(); ++i) updated.push_back(fma(v_in(run, i), step, x.load(run[i])));
      for (size_t i = 0; i < run.size(); ++i) x.store(run[i], updated[i]);
      return updated;
    };
    if (!targets.note) return in_runs(k_, own_row(crew_, j), end, crew_.lanes(), update);

    const Values below = sum(crew_, j, end, 2, [&](const Values& run) {
      std::vector<Number> updated = update(run);
      updated[0] = where(run[0] == j, element.number(k_, 0), updated[0]);
      Values terms;
      for (const Number& entry : updated) terms = add(terms, square_terms(entry));
      return terms;
    });
    k_.if_then((crew_.lane() == 0) & (slot < targets.end), [&] { targets.note(slot, {below[0], below[1]}); });
  });
}

void Columns::multiply_by_q(const Reflectors& reflectors, const Product& product) const {
  k_.loop(k_.constant(Type::kI32, 0), product.count, depth(), [&](const Value& done) {
    const Value count = min(product.count - done, depth());
    const Value first = where(product.adjoint, done, product.count - done - count);
    if (product.published) wait_for_count(*product.published, first + count);
    const Matrix v = fetch(reflectors.h, first, count);
    k_.loop(k_.constant(Type::kI32, 0), count, 1, [&](const Value& turn) {
      const Value i = where(product.adjoint, turn, count - 1 - turn);
      const Value j = first + i;
      reflect(v.column(i), conj_if(product.adjoint, reflectors.tau.load(j)), j,
              {0, product.columns, product.diagonal ? *product.diagonal + j : Value(0)});
    });
    sync_block(k_);
  });
}

void Columns::measure(const Value& count, const Note& note) const {
  for_each_column({0, count}, [&](const Value& slot, const Value& end) {
    const Squares whole = squares(crew_, column(slot), 0, end);
    k_.if_then((crew_.lane() == 0) & (slot < count), [&] { note(slot, whole); });
  });
  sync_block(k_);
}

Matrix Columns::fetch(const Matrix& h, const Value& first, const Value& count) const {
  Matrix source = h.from_column(first);
  if (!geometry_.resident) return source;
  Matrix copy = entries_.from_column(parameters_.width);
  for_each_entry(
      k_, rows() - first, count, h.is_row_major(),
      [&](const Value& row, const Value& i) { return source.load(first + row, i); },
      [&](const Value& row, const Value& i, const Number& x) { copy.store(first + row, i, x); });
  sync_block(k_);
  return copy;
}

}  // namespace qrjit::templates::general
