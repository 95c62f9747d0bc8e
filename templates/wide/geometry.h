#pragma once

#include "codegen/groups/step_sums.h"
#include "templates/language.h"

namespace qrjit::templates {

// A matrix is cut into square tiles. A column of them is a strip, whose tiles are dealt in turn to the blocks
// of a team, and within a block to its two warpgroups.
struct WideGeometry {
  static constexpr int kWidth = 64;
  static constexpr int kTileElements = kWidth * kWidth;
  static constexpr int kGroupWarps = 4;
  static constexpr int kGroups = 2;
  static constexpr int kMaxSlots = 4;
  static constexpr int kMaxCluster = 16;
  // The counters of tickets, of each matrix's published panels and of each mailroom have a sector each.
  static constexpr int kCounterWords = 8;
  // The largest reduction is the Gram matrix's.
  static constexpr int kBoxWords = 21 * 256;
  // The numbers that a step of the column loop sums.
  static constexpr int kStepSums = kWidth + 4;
  // A team's own global memory: the top of its panel, its next task, the panel's SmallestEntry, any
  // mailroom's boxes, the triangle that Conditioning keeps, and the column loop's tagged words.
  static constexpr int kTaskWord = kTileElements;
  static constexpr int kSmallestEntryWord = kTaskWord + 8;
  static constexpr int kFirstBoxWord = kTaskWord + 32;

  // For a geqrf, or the two kernels of a qr.
  WideGeometry(const Problem& problem, const Gpu& gpu, const Config& config);

  // Where a panel's T, and then its tiles of V, lie among a matrix's published tiles.
  template <class Index>
  static Index first_tile_of(const Index& panel, const Index& row_tiles) {
    return panel * (row_tiles + 1) - panel * (panel - 1) / 2;
  }
  // A peeled reflector comes before them, with its tau and beta.
  int peeled_tiles() const { return peeled * ceil_div(held_rows() + 2, kTileElements); }
  int published_tile_elements() const { return stored_elements(format, kTileElements); }
  int64_t published_tiles() const { return peeled_tiles() + first_tile_of(published_panels, row_tiles); }
  int held_rows() const { return team * kGroups * slots * kWidth; }
  int triangle_word() const { return kFirstBoxWord + (is_cooperative ? (team + 1) * kBoxWords : 0); }
  int tagged_word() const { return triangle_word() + 2 * kTileElements; }
  int team_words() const {
    return tagged_word() + (is_cooperative ? round_up(StepSums::tagged_words(team, kStepSums), 32) : 0);
  }
  // How many matrices take turns at the tickets, for `depth` strips of each to be under way together.
  int64_t window(int64_t batch, int64_t depth = 1) const;

  bool is_full_range() const { return format == Format::kThirds; }
  // The buffers of a warpgroup's Feed.
  int feed_depth() const;
  // Whether they have room for a panel's T and V. Otherwise an update fetches V for each of its products.
  bool holds_panel() const { return slots < feed_depth(); }

  Format format;  // Of the published tiles.
  int team;
  bool is_cooperative;  // Whether a team is too large for a cluster.
  int peeled;           // 1 if the first column is (peel.h). What follows is without it and the first row.
  int64_t row_tiles;
  int64_t strips;
  int64_t q_strips;  // Zero unless it is a qr that has a Q.
  int64_t panels;
  int64_t published_panels;
  int slots;  // Tiles that a warpgroup holds.
  int teams;  // That run together.
};

}  // namespace qrjit::templates
