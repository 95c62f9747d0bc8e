#include "codegen/groups/group.h"

#include "codegen/core/error.h"
#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

// A kernel is given every barrier up to the highest that it names, and all if a register names one. An SM has
// few, so that would limit its blocks.
constexpr int kNamedBarrier = 1;
constexpr int kTellingBarrier = 2;
constexpr int kFirstGroupBarrier = 3;

}  // namespace

Group::Group(Kernel& k, int warps)
    : k_(k),
      warps_(warps),
      index_(warps == k.warps() ? k.constant(Type::kI32, 0) : uniform(k.thread() / (32 * warps))) {
  if (k.warps() % warps != 0) throw InternalError("groups must divide their block");
}

void Group::sync() const {
  if (warps_ == 1) return sync_warp(k_);
  if (count() == 1) return sync_block(k_);
  for (int i = 0; i < count(); ++i) {
    k_.assembly(
        "@$0 bar.sync " + std::to_string(kFirstGroupBarrier + i) + ", " + std::to_string(threads()) + ";", {},
        {index_ == i});
  }
}

void Group::only(int index, const Kernel::Body& role) const { k_.if_then(index_ == index, role); }

Pointer Group::allocate(Type element, int count) const {
  return allocate_shared(k_, element, count * this->count()) + index_ * count;
}

Tile Group::reduce(const Tile& tile, const Combine& combine) const {
  const int rows = tile.size(kRows);
  const int columns = tile.size(kColumns);
  const StoredTile first(allocate_shared(k_, tile.type(), count() * rows * columns), rows, columns,
                         Format::kSwizzled);
  store(first.next(index_), tile);
  sync_block(k_);
  const int run = std::min(16 / size_bytes(tile.type()), rows * columns / k_.threads());
  std::vector<Tile> parts;
  for (int i = 0; i < count(); ++i)
    parts.push_back(load(first.next(i), Layout::runs(rows, columns, k_.threads(), run)));
  return map_entries(parts, [&](const Values& entries) { return codegen::reduce(entries, combine); });
}

// An aligned barrier would promise that all threads are at one instruction.
void NamedBarrier::sync() const {
  k_.intrinsic("llvm.nvvm.barrier.cta.sync.count", {}, {kNamedBarrier, threads_});
}

void NamedBarrier::tell() const {
  if (k_.isa() != Isa::kHopper) return sync();
  k_.intrinsic("llvm.nvvm.barrier.cta.arrive.count", {}, {kTellingBarrier, threads_});
}

void NamedBarrier::listen() const {
  if (k_.isa() != Isa::kHopper) return sync();
  k_.intrinsic("llvm.nvvm.barrier.cta.sync.count", {}, {kTellingBarrier, threads_});
}

}  // namespace qrjit::codegen
