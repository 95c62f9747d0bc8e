#include "templates/general/passes.h"

#include <bit>

namespace qrjit::templates::general {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMaxBlocks = int64_t{1} << 20;

}  // namespace

Schedule pass_schedule(const std::string& name, const Problem& problem, const Gpu& gpu, int threads,
                       int64_t tasks, const std::function<TaskWork(Signature&)>& definition) {
  const KernelSource source{.name = "general_" + name + "_" + Element(problem).name(),
                            .isa = gpu.isa,
                            .threads = threads,
                            .smem_bytes = Crew::smem_bytes(threads)};
  return launch_of(source, std::min(tasks, kMaxBlocks), [=](Signature& signature) {
    return [work = definition(signature), count = signature.integer("tasks", tasks, Type::kI64)](Kernel& k) {
      const Crew block(k, k.threads());
      k.loop(k.block(), count, k.blocks(), [&](const Value& task) { work(block, task); });
    };
  });
}

Schedule entrywise_schedule(const std::string& name, const Problem& problem, const Gpu& gpu, int64_t rows,
                            int64_t columns, const std::function<EntryWork(Signature&)>& definition) {
  const int64_t entries = problem.batch * rows * columns;
  return pass_schedule(name, problem, gpu, kThreads, ceil_div(entries, kThreads), [=](Signature& signature) {
    return [work = definition(signature), count = signature.integer("entries", entries, Type::kI64),
            height = signature.integer("height", rows, Type::kI64),
            length = signature.integer("length", columns, Type::kI64)](const Crew& block, const Value& task) {
      Kernel& k = block.kernel();
      const Value index = task * kThreads + k.thread();
      k.if_then(index < count, [&] {
        work(k, index / height / length, (index % height).to(Type::kI32),
             (index / height % length).to(Type::kI32));
      });
    };
  });
}

// A warp takes 8 rows of 4 columns at a time, so that it moves whole sectors in either order.
Schedule copy_schedule(const Problem& problem, const Gpu& gpu, int64_t columns, const Storage& from,
                       const Storage& to, bool conjugates) {
  constexpr int kEntries = 8;
  const Element element(problem);
  const int64_t width = std::clamp<int64_t>(std::bit_ceil(static_cast<uint64_t>(columns)), 4, 4 * kEntries);
  const int64_t down = ceil_div(problem.m, kThreads * kEntries / width);
  const int64_t across = ceil_div(columns, width);
  return pass_schedule(
      "copy", problem, gpu, kThreads, problem.batch * down * across, [=](Signature& signature) {
        return [=, sources = Batch(signature, "from", element, Kind::kInput, from),
                targets = Batch(signature, "to", element, Kind::kOutput, to),
                m = signature.integer("m", problem.m), n = signature.integer("n", columns),
                bands = signature.integer("down", down, Type::kI64),
                strips = signature.integer("across", across, Type::kI64),
                shift = signature.integer("shift", std::countr_zero(static_cast<uint64_t>(width / 4))),
                conjugated = signature.integer("conjugates", conjugates ? 1 : 0)](const Crew& block,
                                                                                  const Value& task) {
          Kernel& k = block.kernel();
          const Matrix source = sources.of(task / strips / bands);
          const Matrix target = targets.of(task / strips / bands);
          const Value first_row =
              (task / strips % bands).to(Type::kI32) * (Value(kThreads * kEntries / 4) >> shift) +
              k.thread() / 4;
          const Value first_column = ((task % strips).to(Type::kI32) * 4 << shift) + k.thread() % 4;
          const Tile turn =
              Tile::of(own_layout(kEntries), [&](int i, int) { return k.constant(Type::kI32, i); });
          const Tile band = map([&](const Value& i) { return i >> shift; }, turn);
          const Tile row = first_row + band * (kThreads / 4);
          const Tile column = first_column + (turn & ((Value(1) << shift) - 1)) * 4;
          const Tile is_inside = (row < m) & (column < n);
          target.store(row, column, conj_if(conjugated != 0, source.load(row, column, is_inside)), is_inside);
        };
      });
}

}  // namespace qrjit::templates::general
