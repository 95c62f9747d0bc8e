#pragma once

#include <optional>

#include "templates/signature.h"

// For kernels that give each matrix of a geqrf or a qr to one crew, and take its sizes as arguments.
namespace qrjit::templates {

// A crew's own input and results. Beyond the batch they have no rows.
struct CrewMatrices {
  void store_tau(const Value& is_writer, int j, const Value& value) const;

  GlobalMatrix a;
  GlobalMatrix h;  // Or Q.
  std::optional<GlobalMatrix> r;
  std::optional<Pointer> taus;
};

// One kernel that runs `body` in crews of `lanes`, and its launches. `kernel` lacks only its body.
Schedule crew_schedule(const Problem& problem, KernelSource kernel, int lanes,
                       const std::function<void(Kernel&, const CrewMatrices&)>& body);

}  // namespace qrjit::templates
