#include "tests/contract/passes.h"

#include <gtest/gtest.h>

#include "runtime/planning/config_text.h"
#include "templates/blocked/geometry.h"
#include "tests/contract/job.h"

namespace qrjit::contract {

Passes passes_for(const Plan& plan, const Matrix& a) {
  Job job(plan.problem());
  job.set_input(0, a);
  const Stream stream(device());
  const Workspace workspace(plan.workspace_bytes(), stream);
  Arguments arguments = job.upload(stream);
  arguments.workspace = workspace.data();
  arguments.workspace_bytes = plan.workspace_bytes();
  plan.execute(arguments, stream.handle());

  const templates::BlockedGeometry geometry({.batch = 1, .m = a.m, .n = a.n}, {.sm_count = 1},
                                            runtime::parse_config(plan.info().config),
                                            templates::BlockedShape::Work::kFactor);
  Passes passes{};
  device().copy(passes.data(), static_cast<int32_t*>(workspace.data()) + geometry.passes_offset,
                sizeof(passes), stream.handle());
  job.download(stream);
  EXPECT_EQ(job.failure(), "") << a.name;
  return passes;
}

}  // namespace qrjit::contract
