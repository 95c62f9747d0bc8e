#pragma once

#include <functional>

#include "templates/signature.h"

// Split FP16 keeps about 2^-36 of a column's norm, which is too little for rows that are far lighter than the
// first. So a first kernel marks the matrices whose rows fall that far. Each kernel that uses FP16 skips
// those, and is followed by its full-range twin, which takes only them.
//
// A mark can also show where the rows fall by a step. A kernel that uses FP16 skips such a matrix too. Any
// other applies no more than 32 reflectors at a time there.
namespace qrjit::templates {

// The power of two at which a column's largest entry is put. It keeps twice the norm, which bounds V'c and
// T'V'c, below FP16's 2^16.
int column_exponent(int64_t rows);
// The same for its norm.
inline constexpr int kNormExponent = 13;
// With either exponent e, a row this many octaves below 2^-e of those entries or norms has an error of about
// 35 eps. Lighter rows are marked.
inline constexpr int kSafeOctaves = 7;

// Which matrices a launch takes.
class Selection {
 public:
  Selection(Signature signature, const Problem& problem, int64_t first_matrix);

  Value any_marked() const;
  // The same, with the kernel's wait for the one before.
  Value wait_for_marks() const;
  // These take what that gave, and read nothing more where no matrix is marked.
  Value takes_none(const Value& any_marked) const;
  Value skips(const Value& any_marked, const Value& matrix) const;
  // Zero unless the problem is guarded.
  Value mark(const Value& matrix) const;

 private:
  bool takes_marked_;
  Value guard_;
  Pointer summary_;
  Pointer marks_;
};

// The part of a guarded problem that takes its marked matrices.
Problem twin_of(Problem problem);
// What `make` gives, guarded if the problem asks for that and the schedule is not yet guarded but needs it.
Schedule guard_rows(const Problem& problem, const std::function<Schedule(const Problem&)>& make);

// Puts the marking kernel first, if anything in `schedule` needs it. It reads the input before that can
// change, and clears the workspace's prefix.
Schedule with_row_marks(const Problem& problem, const Gpu& gpu, Schedule schedule);

}  // namespace qrjit::templates
