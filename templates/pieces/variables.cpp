#include "templates/pieces/variables.h"

namespace qrjit::templates {

Values Variables::get(int first, int count) const {
  Values values;
  for (int i = first; i < first + count; ++i) values.push_back(*all_[i]);
  return values;
}

void Variables::set(int first, const Values& values) const {
  for (size_t i = 0; i < values.size(); ++i) all_[first + i].set(values[i]);
}

void CarriedSums::add(const Values& terms) const {
  const Values sums = *sums_;
  for (int i = 0; i < std::ssize(terms); ++i) {
    const Value term = terms[i] - excesses_.get(i, 1)[0];
    const Value total = sums[i] + term;
    if (are_long_) excesses_.set(i, {(total - sums[i]) - term});
    sums_.set(i, {total});
  }
}

}  // namespace qrjit::templates
