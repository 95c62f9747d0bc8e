// A size class lets one kernel serve many shapes. Its plan is that of the class's largest matrix, but the
// kernels take the true sizes as parameters. Entries beyond those read as zero, which changes no reflector.
//
// A configuration names its class with the parameters `rows` and `columns`. Without them it is exact.
#pragma once

#include <optional>

#include "templates/signature.h"

namespace qrjit::templates {

// The least of 1, 2, 4, 8, 12, 16, 24, 32, 48, ... that is at least `size`.
int64_t class_size(int64_t size);
// Batch sizes that round to the same one get the same choices.
int64_t class_batch(int64_t batch);

// The class that `config` names, if any. Throws codegen::Infeasible if `problem` is not in it.
std::optional<SizeClass> class_of(const Config& config, const Problem& problem);
Config with_class(Config config, const std::optional<SizeClass>& size_class);

// The exact problem that a class's choices are made for. An exact problem is its own.
Problem largest_of_class(const Problem& problem);

// A kernel parameter in a size class, and otherwise a literal.
Value declare_size(Signature& signature, bool is_classed, const std::string& name, int64_t size,
                   Type type = Type::kI32);
// These ask what is known of such a size while generating.
bool is_known_multiple(const Value& size, int factor);
bool is_known_at_least(const Value& size, int64_t least);

}  // namespace qrjit::templates
