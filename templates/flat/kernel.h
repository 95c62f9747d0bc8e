// Householder QR of many matrices that have a few long rows.
//
// A crew has one matrix. Every lane factors the leading square for itself, so nothing is exchanged. The lanes
// then take the other columns in turn, and apply the reflectors to them.
#pragma once

#include "templates/pieces/crew_batch.h"

namespace qrjit::templates {

struct FlatGeometry {
  static constexpr int kThreads = 128;

  FlatGeometry(const Problem& problem, const Config& config);

  Type element;
  int lanes;
  int rows;              // One, or an even number, so that a column is whole runs.
  int columns_per_turn;  // That a lane has under way together.
};

void factor_flat(Kernel& k, const FlatGeometry& geometry, const CrewMatrices& mine);

}  // namespace qrjit::templates
