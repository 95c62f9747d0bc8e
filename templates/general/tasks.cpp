// The workspace has the counters, then the strips that are not resident, then what is the kernel's own.

#include "templates/general/tasks.h"

#include "codegen/groups/grid_team.h"

namespace qrjit::templates::general {
namespace {

int64_t zeroed_bytes(const Problem& problem, const Geometry& geometry) {
  return geometry.strips > 1 ? round_up((problem.batch + 1) * StripParameters::kCounterWords * 4, 256) : 0;
}

}  // namespace

int64_t extra_offset_bytes(const Problem& problem, const Geometry& geometry) {
  return zeroed_bytes(problem, geometry) + (geometry.resident ? 0 : geometry.blocks * geometry.strip_bytes());
}

StripParameters::StripParameters(Signature& signature, const Problem& problem, const Geometry& geometry)
    : batch(signature.integer("batch", problem.batch, Type::kI64)),
      m(signature.integer("m", problem.m)),
      n(signature.integer("n", problem.n)),
      width(signature.integer("width", geometry.width)),
      strips(signature.integer("strips", geometry.strips)),
      ld(signature.integer("ld", geometry.ld)),
      depth(signature.integer("depth", geometry.depth)),
      zeroed(signature.pointer("counters", Type::kI32, {Kind::kWorkspace})),
      homes(signature.pointer("homes", Type::kI32, {Kind::kWorkspace, zeroed_bytes(problem, geometry)})),
      strip_words(signature.integer("strip_words", geometry.strip_bytes() / 4, Type::kI64)) {}

void StripParameters::for_each_task(Kernel& k, const Value& in_order,
                                    const std::function<void(const Value& task)>& work) const {
  const Variable task(k.block().to(Type::kI64));
  k.repeat([&] {
    k.if_then(in_order, [&] { task.set(arrival_rank(zeroed)); });
    const Value exists = *task < batch * strips;
    k.if_then(exists, [&] { work(*task); });
    task.set(*task + k.blocks());
    return exists;
  });
}

Schedule strip_schedule(const std::string& name, const Problem& problem, const Gpu& gpu,
                        const Geometry& geometry, const Definition& definition, int64_t extra_bytes) {
  if (geometry.strips > 1 && problem.batch * geometry.strips > INT32_MAX - geometry.blocks)
    throw Infeasible("the batch has more strips than a counter holds");
  std::string home = geometry.resident ? "" : "_far";
  if (geometry.held)
    home = "_held" + std::to_string(geometry.lane_rows) + "x" + std::to_string(geometry.slots);
  Schedule schedule = launch_of({.name = "general_" + name + "_" + geometry.element.name() + "_l" +
                                         std::to_string(geometry.lanes) + home,
                                 .isa = gpu.isa,
                                 .threads = geometry.threads(),
                                 .smem_bytes = geometry.smem_bytes,
                                 .blocks_per_sm = geometry.held ? geometry.blocks_per_sm : 1},
                                geometry.blocks, definition);
  for (Launch& launch : schedule.launches) launch.cooperative = geometry.cooperative;
  schedule.zeroed_bytes = zeroed_bytes(problem, geometry);
  schedule.workspace_bytes = extra_offset_bytes(problem, geometry) + extra_bytes;
  return schedule;
}

}  // namespace qrjit::templates::general
