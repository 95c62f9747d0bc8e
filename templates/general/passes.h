// How the small kernels around the factorisations are launched, and the one that every operation needs.
#pragma once

#include "codegen/groups/crew.h"
#include "templates/general/operands.h"

namespace qrjit::templates::general {

// Copies a matrix of `columns` columns from kInput to kOutput, which may be the same if their orders are.
Schedule copy_schedule(const Problem& problem, const Gpu& gpu, int64_t columns, const Storage& from,
                       const Storage& to, bool conjugates);

// A launch whose blocks of `threads` share out `tasks`.
using TaskWork = std::function<void(const Crew& block, const Value& task)>;
Schedule pass_schedule(const std::string& name, const Problem& problem, const Gpu& gpu, int threads,
                       int64_t tasks, const std::function<TaskWork(Signature&)>& definition);

// A launch with a thread for each entry of a batch of rows x columns.
using EntryWork = std::function<void(Kernel&, const Value& matrix, const Value& row, const Value& column)>;
Schedule entrywise_schedule(const std::string& name, const Problem& problem, const Gpu& gpu, int64_t rows,
                            int64_t columns, const std::function<EntryWork(Signature&)>& definition);

}  // namespace qrjit::templates::general
