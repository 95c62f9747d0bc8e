// A model in cycles of a Hopper GPU, with constants read from profiles or fitted to sweeps. It ranks
// configurations, and sets how far a launch's starts are spread.

#include "templates/strip/cost.h"

#include <cmath>

namespace qrjit::templates {
namespace {

constexpr double kBytesPerCycle = 1400;
constexpr double kCacheBytes = 30e6;
constexpr int kSmsPerGroup = 16;

// A piece of one warp's work: how long it takes alone, and how long it keeps the warp's scheduler busy.
struct Effort {
  Effort operator+(const Effort& other) const { return {latency + other.latency, issue + other.issue}; }
  Effort operator*(double times) const { return {latency * times, issue * times}; }
  double cycles(double warps_per_scheduler) const { return std::hypot(latency, issue * warps_per_scheduler); }

  double latency = 0;
  double issue = 0;
};

// Of one exchange within a team.
double exchange_cycles(const StripGeometry& geometry) {
  const int size = geometry.team.size;
  if (size == 1) return 0;
  if (geometry.team.transport == Transport::kCluster) return 360 + 60 * size;
  return size <= 16 ? 2000 : (4300 + 8 * size) * (1 + 0.02 * geometry.spilled_registers);
}

// A cluster lies within one group of SMs, and what is left of each group stays idle. One group is usually
// short, so that an H100 runs only seven clusters of 16 blocks.
int running_teams(const StripGeometry& geometry) {
  const int size = geometry.team.size;
  if (size <= 2 || geometry.team.transport != Transport::kCluster) return geometry.resident_teams;
  const int groups = std::max(1, geometry.sm_count / kSmsPerGroup);
  const auto teams_on = [&](int sms) { return sms * geometry.blocks_per_sm / size; };
  return std::clamp(
      (groups - 1) * teams_on(kSmsPerGroup) + teams_on(kSmsPerGroup - (groups > 1 && size >= 8 ? 2 : 0)), 0,
      geometry.resident_teams);
}

// Three lower bounds on the time, in cycles.
struct Bounds {
  double throughput;
  double latency;
  double memory;
};

Bounds bounds(const StripGeometry& geometry, int64_t batch, int64_t window) {
  // orgqr and ormqr only publish their panels, all at once, and may apply each to every strip.
  const bool factors = geometry.factors;
  const double panels = geometry.panels;
  const double skipped = factors                    ? panels * (panels + 1) / 2
                         : geometry.inherits_panels ? panels * (panels - 1) / 2
                                                    : 0;
  const double updates = geometry.strips * panels - skipped;
  const double published = geometry.inherits_panels ? 0 : geometry.published_panels;
  const double words = size_bytes(geometry.element) / 4.0;
  const double tensor_cost = geometry.format == Format::kHalves ? 1 : 3;
  const double wide = geometry.width / 32.0;
  const auto slots_at = [&](double panel) {
    const double tiles = geometry.row_tiles - panel * geometry.width_tiles();
    return std::min<double>(geometry.slots, tiles / geometry.team_warps() + 0.5);
  };
  const double panel_slots = slots_at((panels - 1) / 2);
  const double update_slots = slots_at((panels - 1) / (geometry.strips < 2 * panels ? 3 : 2));

  const Effort exchange{exchange_cycles(geometry), 0};
  const Effort tile = Effort{400, 59} * (wide * words) + Effort{200, 260} * (wide * wide * tensor_cost);
  // The updates have the fewest registers to spare, so spills land there.
  const Effort update = (Effort{560, 60} + Effort{1300, 270} * wide + tile * update_slots + exchange * 2) *
                        (1 + 0.1 * geometry.spilled_registers);
  // With two warps on each scheduler, the barrier waits for the later one.
  const double barrier = geometry.warps > 4 ? 98 : 0;
  const Effort column =
      (Effort{260 + barrier, 65} + Effort{57, 52} * (panel_slots * (0.4 + 0.6 * wide))) * words + exchange;
  // A warp that is alone in its block also solves for all of T.
  const Effort solving = Effort{3800, 2200} * (geometry.warps == 1 ? wide * wide : 0);
  const Effort publish =
      Effort{1400, 160} + Effort{1100, 430} * wide + solving + tile * (0.6 * panel_slots) + exchange * 2;
  const Effort by_gram = Effort{6000, 2800} * (0.42 + 0.58 * wide) +
                         Effort{1600, 1300} * (panel_slots * wide * wide) + exchange * 3 +
                         Effort{geometry.team.size > 1 ? 870.0 : 0.0, 0};
  const Effort by_columns = column * (factors ? geometry.reflectors / panels : 0);
  // The elimination also gives T.
  const Effort publish_v = Effort{800, 100} + tile * (0.3 * panel_slots);
  const Effort panel = geometry.uses_gram ? by_gram + publish_v * (published / panels)
                                          : by_columns + publish * (published / panels);
  const Effort peeling =
      (Effort{1200, 120} + Effort{60, 51} * (geometry.slots * wide * words) + exchange) * geometry.peeled;
  const bool is_aligned = (geometry.rows + geometry.peeled) * size_bytes(geometry.element) % 16 == 0;
  const Effort slot_moves = is_aligned ? Effort{280, 140} : Effort{900, 590};
  const Effort moves =
      peeling + Effort{1100, 220} + slot_moves * (geometry.slots * wide * words) + exchange * 2;

  const auto matrices = static_cast<double>(batch);
  const double teams = std::min<double>(running_teams(geometry), matrices * geometry.tasks);
  const double sm_share = geometry.warps / 4.0;
  const double crowd = std::max(1.0, sm_share * std::ceil(teams * geometry.team.size / geometry.sm_count));
  const Effort work = update * updates + panel * panels + moves * geometry.tasks;
  // Where single strips have their SMs to themselves, a last round that is nearly empty is no quicker.
  const double rounds = geometry.tasks == 1 && crowd <= std::max(1.0, sm_share) ? std::ceil(matrices / teams)
                                                                                : matrices / teams;
  const double throughput = work.cycles(crowd) * rounds;

  // Teams that wait for a panel leave their schedulers to the one that makes it.
  const Effort chain =
      (factors ? (panel + update + Effort{940, 0}) * (panels - 1) + panel : panel + update * panels) + moves;
  const double windows = std::ceil(matrices / static_cast<double>(window));
  const double alone = chain.cycles(std::max(1.0, sm_share)) * windows;
  const double crowded = chain.cycles(crowd) * windows;
  // Windows follow each other only where tasks wait for panels. An SM's blocks are out of step, so they
  // do not always compete.
  const double latency = geometry.inherits_panels
                             ? alone / windows
                             : alone + (crowded - alone) * std::min(1.0, 0.67 * throughput / alone);

  const double strip_bytes = 4 * words * geometry.width * kTileRows * geometry.team_warps();
  const double live_bytes = 4 * words * static_cast<double>(geometry.store_words() * window);
  const double misses = live_bytes / (live_bytes + kCacheBytes);
  const double bytes =
      strip_bytes * (2.0 * geometry.strips * geometry.slots + misses * updates * update_slots);
  return {throughput, latency, bytes * matrices / kBytesPerCycle};
}

}  // namespace

double strip_microseconds(const StripGeometry& geometry, int64_t batch, int64_t window) {
  const Bounds all = bounds(geometry, batch, window);
  const auto fourth = [](double x) { return x * x * x * x; };
  // Single strips have no counters to clear and draw from.
  const double start = geometry.tasks == 1 ? 0.51 : 3.4;
  // The constants are fitted to FP32, and FP64 takes less than its words suggest.
  const double share = geometry.element == Type::kF64 ? 0.85 : 1;
  return start + share * std::pow(fourth(all.throughput) + fourth(all.latency) + fourth(all.memory), 0.25) /
                     kCyclesPerMicrosecond;
}

}  // namespace qrjit::templates
