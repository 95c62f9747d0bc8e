#pragma once

#include <optional>

#include "templates/signature.h"

// For kernels that give each matrix of a geqrf or a qr to one crew, and take its sizes as arguments.
namespace qrjit::templates {

// A column's largest entry is put at 2 to this power, so that the products of light rows stay normal.
inline constexpr int kCrewExponent = 16;

// A crew's own input and results. Beyond the batch they have no rows.
struct CrewMatrices {
  void store_tau(const Value& is_writer, int j, const Value& value) const;

  GlobalMatrix a;
  GlobalMatrix h;  // Or Q.
  std::optional<GlobalMatrix> r;
  std::optional<Pointer> taus;
};

struct CrewKernel {
  std::string template_name;
  std::string variant;  // For its name: all that its code depends on, beside the problem and the lanes.
  int lanes = 0;
  int threads = 0;
  int smem_bytes = 0;
  std::function<void(Kernel&, const CrewMatrices&)> body;
};

// The kernel and its launches. It is the same in every range.
Schedule crew_schedule(const Problem& problem, Isa isa, const CrewKernel& kernel);

}  // namespace qrjit::templates
