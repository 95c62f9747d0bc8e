#pragma once

#include "codegen/tiles/stored_tile.h"
#include "templates/language.h"

namespace qrjit::templates {

// What a blocked kernel is specialised on. Sizes are not: one kernel serves every m and n.
struct BlockedShape {
  static constexpr int kWarps = 8;
  static constexpr int kGroupWarps = 4;
  static constexpr int kGroups = kWarps / kGroupWarps;
  // A warpgroup updates so many columns, and a block twice as many.
  static constexpr int kGroupColumns = 64;
  static constexpr int kTaskColumns = kGroups * kGroupColumns;

  enum class Work {
    kFactor,
    kReflect,        // orgqr or ormqr.
    kReflectStored,  // The orgqr of a qr, whose factorisation has left every panel in the workspace.
  };

  BlockedShape(const Problem& problem, const Gpu& gpu, int panel_columns, int block_panels, Work work);

  bool fits() const;
  // Whether a block has more reflectors than LAPACK applies at once (compose/row_guard.h).
  bool shuns_steps() const { return !is_one_panel && panel_columns * block_panels > 32; }
  int tile_elements() const { return width * width; }
  // The room for a row of a published panel.
  int line_elements() const { return stored_elements(format, width); }
  // A warpgroup's tile for the Gram matrix, in which a warp has 32 rows, and for the product with inv(U).
  int gram_rows() const { return 2048 / width; }
  int product_rows() const { return std::max(64, 16384 / size_bytes(element) / width); }
  // A block's T and V'V tiles.
  int small_tiles() const { return block_panels * (block_panels + 1) / 2; }
  // Of the one for its i-th and j-th panels, i <= j.
  static Value small_tile_number(const Value& i, const Value& j) { return j * (j + 1) / 2 + i; }
  // Job::passes(), Job::passes_before_tsqr(), Job::rounds() and Job::smallest_entry().
  int panel_words() const { return most_rounds > 0 ? 4 : 2; }
  // How many buffers of `elements` each warpgroup can have beside `other_bytes`.
  int buffers(int elements, int other_bytes, int most) const;

  Work work;
  Operation operation;
  Type element;
  Format format;  // Of the published panels.
  // Complex matrices are stacked, and V and T embedded (pieces/embedding.h). Rows and `width` count reals.
  int parts;
  int panel_columns;
  int width;
  int block_panels;
  bool is_one_panel;  // Then nothing is published, and nothing updated.
  bool is_forward;    // Whether panels are applied first to last.
  int most_rounds;    // Of conditioning, for a panel that one pass cannot take.
  int smem_bytes;
  // A warpgroup's tiles of C or of W in shared memory, and the buffers and their tiles for V.
  int update_buffers;
  int bundle_tiles;
  int ring_buffers;
};

// One launch's sizes, and its workspace.
struct BlockedGeometry {
  // The words that each step's two queues need, with a counter that says when the first has ended.
  static constexpr int kStepWords = 160;

  // `keeps_panels`: for a later Work::kReflectStored.
  BlockedGeometry(const Problem& problem, const Gpu& gpu, const Config& config, BlockedShape::Work work,
                  bool keeps_panels = false);

  int64_t zeroed_bytes() const { return round_up(batch * state_words * 4, 256); }
  int64_t workspace_bytes() const { return zeroed_bytes() + teams * team_bytes; }

  BlockedShape shape;
  int64_t batch;
  int64_t rows;
  int team;
  int64_t teams;  // In one launch.
  bool looks_ahead;
  bool starts_with_tsqr;
  int64_t reflectors;
  int64_t panels;
  int64_t blocks;
  int64_t published_panels;  // The first so many.
  int64_t padded_rows;
  int stored_blocks;  // Whose panels the workspace holds in turn. Zero if it holds all.

  // Each matrix has words that start as zero. These are offsets into them.
  int64_t passes_offset;
  int64_t sizes_offset;
  int64_t steps_offset;
  int64_t state_words;

  // Each team has the rest. It starts with the published panels.
  int64_t small_tiles_offset_bytes;
  int64_t grams_offset_bytes;
  std::array<int64_t, 2> sums_offset_bytes{};  // For each queue.
  std::array<int64_t, 2> sums_capacity;        // In tiles of kTaskColumns by `width`.
  int64_t team_bytes;
};

}  // namespace qrjit::templates
