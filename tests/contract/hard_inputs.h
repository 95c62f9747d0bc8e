// Matrices of the kinds on which fast QR kernels go wrong, in any shape.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tests/contract/harness.h"

namespace qrjit::contract {

// The problem gives the shape, and the type whose range is explored.
Matrix family_input(const Problem& problem, const InputSpec& spec);

int hard_kinds();
Matrix hard_input(const Problem& problem, int kind, uint64_t seed);

// The tail of one column is so small that its square is lost in the rounding of a Gram matrix.
Matrix tiny_tail(const Problem& problem, uint64_t seed);

// In every 32 columns, the first `count` odd ones nearly repeat the one before.
// Each costs a Gram pass, unless the panel is conditioned.
Matrix with_repeats(const Problem& problem, int count, Family family = Family::kDense);

// Singular by their zeros alone, in an order that is not triangular. In the first, the leading `columns` have
// only their last `rows` filled. In the second, each pair of columns has one row.
Matrix with_few_rows(const Problem& problem, int64_t rows, int64_t columns = INT64_MAX);
Matrix singular_pattern(const Problem& problem);
// With one tiny entry, beside which nothing that is left of a column in the first panel is negligible.
Matrix with_speck(Matrix a);

// Column 10 is zero. Column 12 has no tail, and nothing reaches its row before its turn.
Matrix with_zero_tails(const Matrix& a);

// `entry` gets each entry's row, column and value.
Matrix changed(Matrix a, const std::string& name,
               const std::function<double(int64_t, int64_t, double)>& entry);

}  // namespace qrjit::contract
