#pragma once

#include "templates/pieces/variables.h"

// Values that pass between resident blocks as tagged words (codegen/primitives/memory.h), `stride` apart.
namespace qrjit::templates::general {

void send(const Pointer& to, const Value& stride, const Value& tag, const Values& values);

// Whole warps wait together, so that they reach the next barrier together. A lane that does not `listen` gets
// values that mean nothing.
Values receive(const Value& listens, const Pointer& first, const Value& index, const Value& stride,
               const Value& tag, Type type, int count);

}  // namespace qrjit::templates::general
