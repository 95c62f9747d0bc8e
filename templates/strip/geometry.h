#pragma once

#include "codegen/groups/column_exchange.h"
#include "codegen/tiles/stored_tile.h"
#include "templates/size_class.h"

namespace qrjit::templates {

// A tile is 16 rows of a strip, and a group is 8 of its columns.
inline constexpr int kTileRows = 16;
inline constexpr int kGroupColumns = 8;

// What is left of a thread's 255 registers for the strip. The updates need the rest.
inline constexpr int kMaxStripRegisters = 144;

// The lanes of a quad hold a peeled row each.
inline constexpr int kMaxPeeled = 4;

// How a matrix is cut into tasks. With `peel`, it is the matrix without so many rows and columns.
struct StripCounts {
  StripCounts(const Problem& problem, const Config& config, bool after_qr);

  int rows;
  int reflectors;
  int row_tiles;
  int strips;
  int panels;
  int published_panels;  // Those that some strip needs.
  int tasks;
};

// What a kernel knows of those: literals, or the parameters of a size class.
struct StripSizes {
  Value rows, reflectors, row_tiles, panels, published_panels, tasks, store_words;
};

// Everything about the strip kernel that is fixed when it is generated, and the counts of the matrix itself.
// The kernel of a size class must not depend on those, so kernels read `sizes` and `largest` instead.
struct StripGeometry : StripCounts {
  // `after_qr`: the problem is an orgqr whose panels the factorisation of a qr has left in the store.
  StripGeometry(const Problem& problem, const Gpu& gpu, const Config& config, bool after_qr = false);

  // Declares a size class's parameters.
  StripGeometry with_sizes(Signature signature) const;

  int threads() const { return 32 * warps; }
  int team_warps() const { return warps * team.size; }
  // Tiles that a panel's diagonal block spans; also the 16-column steps across a strip.
  int width_tiles() const { return width / kTileRows; }
  int groups() const { return width / kGroupColumns; }
  // The slots that can hold a part of the diagonal block.
  int diagonal_slots() const { return std::min(slots, ceil_div(width_tiles(), team_warps())); }
  // A tile of V, or T, takes one word of the element's size an entry.
  int tile_words() const { return kTileRows * width; }
  int t_words() const { return width * width; }
  // Where a panel's copies of T, followed by its tiles of V, lie in the matrix's part of the workspace.
  template <class Index>
  Index panel_offset_words(const Index& panel, const Index& tiles) const {
    return panel * (t_copies * t_words() + tiles * tile_words()) -
           panel * (panel - 1) * (width_tiles() * tile_words() / 2);
  }
  // Whether two panels make one of LAPACK's. See BlockUpdate.
  bool has_narrow_panels() const { return width == kTileRows; }
  bool publishes() const { return largest.published_panels > 0; }
  bool has_products() const { return publishes() || uses_gram; }
  // Whether a Gram panel trades a little time for less code. Such strips are the twins of `wide`, which are
  // always compiled and seldom used.
  bool is_compact() const { return uses_gram && format != Format::kHalves && slots > 4; }
  // Whether tasks wait for panels that other tasks of the same launch publish.
  bool tracks_progress() const { return largest.tasks > 1 && !inherits_panels; }
  int64_t store_words() const { return panel_offset_words<int64_t>(published_panels, row_tiles); }

  bool is_classed;
  StripCounts largest;  // Of the size class, or of the matrix if there is none.
  StripSizes sizes;
  Type element;
  // Of the tensor cores' factors. Halves run at twice TF32's rate, and are accurate relative to each column's
  // norm.
  Format format;
  bool factors;
  bool inherits_panels;
  bool uses_gram;    // See try_gram_panel().
  int t_copies;      // Two where the panels serve both directions.
  int peeled;        // See peel.h.
  bool peels_apart;  // See PeeledBatch.
  int width;         // Of a strip and a panel.
  int warps;         // In a block.

  int slots;  // Tiles that one warp holds.
  // A factorisation's team starts to fetch its next strip before its panel, which hides the fetch. Otherwise
  // it publishes the panel first, so as not to hold up the teams that wait for it.
  bool stages_early = false;
  int spilled_registers = 0;  // An estimate.
  int blocks_per_sm = 0;      // That fit.
  int resident_teams = 0;     // That are launched at most. Zero if a team does not fit.
  int sm_count;
  int64_t cache_bytes;  // The share of the L2 cache that V can count on.

  TeamMemory team;

  SharedArray tiles;
  SharedArray inverse_scales;
  SharedArray any_marked;  // Selection::any_marked(), for which the updates have no register to spare.
  SharedArray t_fragments;
  SharedArray product_partials;
  SharedArray w_fragments;
  SharedArray y_fragments;
  SharedArray taus;
  SharedArray peeled_rows;
  ColumnExchange::Layout column_exchange;
  TeamReduction::Layout product_reduction;
};

}  // namespace qrjit::templates
