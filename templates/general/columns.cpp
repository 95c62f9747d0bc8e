#include "templates/general/columns.h"

#include "codegen/groups/grid_team.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates::general {
namespace {

// Of rows from j on, only a lane's first can be row j.
Tile is_row(const Tile& rows, const Value& j) {
  return Tile::of(rows.layout(), [&](int i, int) {
    return i == 0 ? rows.at(0, 0) == j : rows.kernel().constant(Type::kBool, false);
  });
}

}  // namespace

Squares Squares::of(const NumberTile& column) {
  const Value plain = squared_norms(column).at(0, 0);
  return {plain, squared_norms(column * Norm::magnification(plain.type())).at(0, 0)};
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

Squares Columns::squares(const Crew& crew, const Value& first, const Value& end,
                         const std::function<NumberTile(const Tile&)>& entries) const {
  const CarriedSums own = sums(2);
  crew.for_rows(first, end, [&](const Tile& rows) {
    const Squares some = Squares::of(entries(rows));
    own.add({some.plain, some.magnified});
  });
  const Values all = crew.reduce(*own, std::plus<>());
  return {all[0], all[1]};
}

void Columns::load(const Value& count, const Value& by_rows, const Reader& read, int exponent) const {
  for_places(k_, indexable(rows()), indexable(count), by_rows,
             [&](const Tile& row, const Tile& slot) { entries_.store(row, slot, read(row, slot)); });
  sync_block(k_);
  for_each_column({0, count}, [&](const Value& slot, const Value& end) {
    const Vector x = column(slot);
    const Variable largest(k_.constant(geometry_.element.part, 0));
    crew_.for_rows(
        0, end, [&](const Tile& rows) { largest.set(max(*largest, largest_parts(x.load(rows)).at(0, 0))); });
    const ColumnScale scale(crew_.reduce({*largest}, max)[0], exponent);
    crew_.for_rows(0, end, [&](const Tile& rows) { x.store(rows, x.load(rows) * scale.factor); });
    store_if((crew_.lane() == 0) & (slot < count), inverse_scale(slot), {scale.inverse});
  });
  sync_block(k_);
}

void Columns::store(const Value& first, const Value& count, const Value& by_rows, const Writer& write) const {
  for_places(k_, indexable(rows()), indexable(count), by_rows,
             [&](const Tile& row, const Tile& i) { write(row, i + first, entries_.load(row, i + first)); });
  sync_block(k_);
}

void Columns::store_unscaled(const Value& count, const Matrix& to, const Value& conjugated) const {
  store(0, count, to.is_row_major(), [&](const Tile& row, const Tile& slot, const NumberTile& x) {
    to.store(row, slot, conj_if(conjugated, x * inverse_scales(slot)));
  });
}

Number Columns::make_reflector(const Value& slot, const Value& j) const {
  const Vector x = column(slot);
  const Number alpha = x.load(j);
  const Squares head = Squares::of(NumberTile::filled(own_layout(1), alpha));
  const Squares tail = squares(block_, j + 1, rows(), [&](const Tile& rows) { return x.load(rows); });
  if (k_.warps() == 1) sync_block(k_);
  const Norm whole = Squares{head.plain + tail.plain, head.magnified + tail.magnified}.norm();
  const Reflection reflection(alpha * whole.boost(), whole);
  const Value reflects = (tail.magnified != 0) | (alpha.is_complex() ? alpha.parts[1] != 0 : Value(false));
  k_.if_then(reflects, [&] {
    block_.for_rows(j, rows(), [&](const Tile& rows) {
      const NumberTile v = x.load(rows) * whole.boost() * reflection.inverse;
      x.store(rows, where(is_row(rows, j), geometry_.element.number(k_, reflection.beta), v));
    });
  });
  sync_block(k_);
  return where(reflects, reflection.tau, geometry_.element.number(k_, 0));
}

void Columns::reflect(const Vector& v, const Number& tau, const Value& j, const Targets& targets) const {
  const Element& element = geometry_.element;
  const auto v_at = [&](const Tile& rows) {
    return where(is_row(rows, j), element.number(k_, 1), v.load(rows));
  };
  for_each_column(targets, [&](const Value& slot, const Value& end) {
    const Vector x = column(slot);
    const CarriedSums dot = sums(element.parts);
    crew_.for_rows(j, end,
                   [&](const Tile& rows) { dot.add(adjoint_times(v_at(rows), x.load(rows)).values()); });
    const Number step = -(tau * Number{crew_.reduce(*dot, std::plus<>())});
    // Returns what is left below row j.
    const auto update = [&](const Tile& rows) {
      const NumberTile updated = add_product(x.load(rows), v_at(rows), step);
      x.store(rows, updated);
      return where(is_row(rows, j), updated.zero(), updated);
    };
    if (!targets.note) return crew_.for_rows(j, end, update);
    const Squares below = squares(crew_, j, end, update);
    k_.if_then((crew_.lane() == 0) & (slot < targets.end), [&] { targets.note(slot, below); });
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
    const Squares whole = squares(crew_, 0, end, [&](const Tile& rows) { return column(slot).load(rows); });
    k_.if_then((crew_.lane() == 0) & (slot < count), [&] { note(slot, whole); });
  });
  sync_block(k_);
}

Matrix Columns::fetch(const Matrix& h, const Value& first, const Value& count) const {
  Matrix source = h.from_column(first);
  if (!geometry_.resident) return source;
  Matrix copy = entries_.from_column(parameters_.width);
  for_places(k_, rows() - first, count, h.is_row_major(), [&](const Tile& row, const Tile& i) {
    copy.store(row + first, i, source.load(row + first, i));
  });
  sync_block(k_);
  return copy;
}

}  // namespace qrjit::templates::general
