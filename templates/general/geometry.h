#pragma once

#include "templates/general/operands.h"

namespace qrjit::templates::general {

// How a geqrf, orgqr or ormqr is cut into strips, and where those lie.
struct Geometry {
  // Shared memory for the crews' sums and for drawing tasks.
  static constexpr int kScratchBytes = 1152;
  // For each column: its pivoting key, its scale, its place and its first place.
  static constexpr int kRecordBytes = 24;

  // Of a strip in registers: the rows of a lane that are skipped together.
  static constexpr int kLayerRows = 4;
  static constexpr int kMaxHeldSlots = 8;
  // Indices are 32 bits wide.
  static constexpr int64_t kMaxSize = (int64_t{1} << 31) - 8192;

  Geometry(const Problem& problem, const Gpu& gpu, const Config& config);

  int64_t strip_bytes() const;
  int threads() const { return 32 * warps; }

  Element element;
  int warps;
  int lanes;       // In a crew.
  int64_t width;   // Columns in a strip.
  int64_t strips;  // Of a matrix.
  int64_t ld;
  int64_t depth = 0;  // Reflectors that are fetched together, into columns of the strip's own.
  bool resident;      // Whether a strip lies in shared memory, and not in the workspace.
  bool cooperative;   // With pivoting, the strips of a matrix are all under way together.
  int smem_bytes = kScratchBytes;
  int blocks_per_sm;
  int64_t blocks;

  bool held;  // Whether a strip lies in registers. It then counts as resident.
  int lane_rows = 0;
  int slots = 0;  // Columns of a crew.

 private:
  void lay_out_in_memory(const Problem& problem, const Gpu& gpu);
  void lay_out_in_registers(const Problem& problem, const Gpu& gpu);
};

// For a geqrf, orgqr or ormqr.
std::vector<Config> strip_configs(const Problem& problem, const Gpu& gpu);

}  // namespace qrjit::templates::general
