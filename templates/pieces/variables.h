#pragma once

#include "codegen/core/number.h"
#include "templates/language.h"

namespace qrjit::templates {

class Variables {
 public:
  explicit Variables(const Values& initial) : all_(initial.begin(), initial.end()) {}
  // Zeros.
  Variables(Kernel& k, Type type, int count) : Variables(Values(count, k.constant(type, 0))) {}

  Values operator*() const { return get(0, static_cast<int>(all_.size())); }
  Values get(int first, int count) const;
  void set(int first, const Values& values) const;

 private:
  std::vector<Variable> all_;
};

// Running sums. Those that may be long carry their rounding errors along (Kahan).
class CarriedSums {
 public:
  CarriedSums(const Values& initial, bool are_long)
      : sums_(initial),
        excesses_(initial.at(0).kernel(), initial[0].type(), static_cast<int>(initial.size())),
        are_long_(are_long) {}
  // From zero.
  CarriedSums(Kernel& k, Type type, int count, bool are_long)
      : CarriedSums(Values(count, k.constant(type, 0)), are_long) {}

  void add(const Values& terms) const;
  Values operator*() const { return *sums_; }

 private:
  Variables sums_;
  Variables excesses_;
  bool are_long_;
};

}  // namespace qrjit::templates
