#include "templates/pieces/reflector.h"

#include <limits>

namespace qrjit::templates {

Reflector::Reflector(const Value& alpha, const Value& tail_squares) {
  const Value squares = fma(alpha, alpha, tail_squares);
  // This is the serial heart of the factorisation. Both approximations start as early as they can, and Newton
  // steps bring them to within an ulp.
  const Value inverse_norm = approximate_rsqrt(squares);
  Value norm = squares * inverse_norm;
  Value inverse = approximate_reciprocal(fma(norm, abs(alpha), squares));
  for (int step = 0; step < (alpha.type() == Type::kF32 ? 1 : 2); ++step) {
    norm = fma(fma(-norm, norm, squares), inverse_norm * 0.5, norm);
    inverse = fma(fma(-fma(norm, abs(alpha), squares), inverse, 1), inverse, inverse);
  }
  const Value has_tail = tail_squares != 0;
  too_small_ = has_tail & (squares < 1 / boost(alpha.type()));
  reflects_ = has_tail & !too_small_;
  beta_ = -copysign(norm, alpha);
  pivot_ = where(reflects_, alpha - beta_, 0);
  inverse_length_ = where(reflects_, inverse, 0);
}

Value Reflector::coefficient(const Value& top, const Value& dot) const {
  return fma(pivot_, top, dot) * inverse_length_;
}

Number Reflector::pivot(const Number& alpha) const {
  Number pivot = alpha;
  pivot.parts[0] = pivot_;
  return pivot;
}

Number Reflector::gain(const Number& alpha) const {
  if (!alpha.is_complex()) return {{inverse_length_}};
  const Number whole = pivot(alpha);
  return conj(whole) * where(reflects_, quick_divide(-1, beta_ * squared_magnitude(whole)), 0);
}

// Two boosts lift the smallest subnormal's square above 1 / boost, and one cannot make a square overflow.
double Reflector::boost(Type type) { return type == Type::kF32 ? 0x1p60 : 0x1p500; }

double Reflector::tail_marker(Type type) {
  return type == Type::kF32 ? std::numeric_limits<float>::denorm_min()
                            : std::numeric_limits<double>::denorm_min();
}

Value Reflector::tail_marker(const Values& tail) {
  const Type type = tail.at(0).type();
  return where(any_nonzero(tail), tail[0].kernel().constant(type, tail_marker(type)), 0);
}

Value any_nonzero(const Values& values) {
  Values bits;
  for (const Value& value : values) bits.push_back(value.bits_as(integer_like(value.type())));
  return (reduce(bits, std::bit_or<>()) << 1) != 0;
}

Values unit_lower_run(Values run, const Value& below_diagonal) {
  for (int i = 0; i < std::ssize(run); ++i) {
    run[i] = where(below_diagonal > -i, run[i], (below_diagonal == -i).to(run[i].type()));
  }
  return run;
}

ColumnRecord::ColumnRecord(Kernel& k, Type type)
    : beta_(k.constant(type, 1)), pivot_(k.constant(type, 0)), unboost_(k.constant(type, 1)) {}

void ColumnRecord::note(const Value& is_my_column, const Reflector& reflector) const {
  beta_.set(where(is_my_column, reflector.beta(), *beta_));
  pivot_.set(where(is_my_column, reflector.pivot(), *pivot_));
}

Value ColumnRecord::note_boost(const Value& boosted) const {
  const Value unboost = *unboost_;
  const double boost = Reflector::boost(unboost.type());
  unboost_.set(where(boosted, unboost * (1 / boost), unboost));
  return where(boosted, unboost.kernel().constant(unboost.type(), boost), 1);
}

Value ColumnRecord::tau() const { return where(*pivot_ != 0, quick_divide(*pivot_, -*beta_), 0); }

Value ColumnRecord::tail_factor() const { return where(*pivot_ != 0, quick_divide(1, *pivot_), 1); }

Value ColumnRecord::diagonal(const Value& held) const {
  return where(*pivot_ != 0, *beta_ * *unboost_, held);
}

Number ColumnRecord::tau(const Number& held) const {
  if (!held.is_complex()) return {{tau()}};
  return {{tau(), where(*pivot_ != 0, quick_divide(held.parts[1], -*beta_), 0)}};
}

Number ColumnRecord::tail_factor(const Number& held) const {
  if (!held.is_complex()) return {{tail_factor()}};
  const Number pivot{{*pivot_, held.parts[1]}};
  return where(*pivot_ != 0, conj(pivot) * quick_divide(1, squared_magnitude(pivot)),
               Number::from_real(held.real().kernel().constant(held.real().type(), 1), 2));
}

}  // namespace qrjit::templates
