// geqp3 of a tall matrix. Each block of a team holds a band of its rows (band.h).
//
// A step is one pass and one round of totals. The pass applies the last reflector, and sums each column's
// squares and its product with the next pivot column. That pivot is a guess, from the last norms less the
// last row of R. The fresh norms then show whether it was right, and if not the pass is made again.
//
// Thread c of every block keeps column c's records, and all blocks come to the same decisions.

#include "templates/general/band.h"
#include "templates/general/bids.h"
#include "templates/general/kernels.h"

namespace qrjit::templates::general {
namespace {

class BandFactorisation {
 public:
  BandFactorisation(Kernel& k, const Bands& bands, const BandParameters& p)
      : k_(k),
        p_(p),
        element_(bands.element),
        band_(k, bands, p),
        pivot_(allocate_shared(k, element_.part, 4)) {}

  void run(const Value& matrix) const {
    const Value inverse_scale = band_.load(p_.a.of(matrix));
    const Bidder bidder(band_.is_keeper(), k_.thread(), k_.thread(), p_.leading, matrix);
    const Variable is_small(k_, false);
    const Variable step(k_, 0);
    const Variable guess(k_, 0);
    const Pending pending(k_, element_);
    band_.keep(element_.number(k_, 0), k_.constant(element_.part, 1));
    k_.repeat([&] {
      const Value j = *step;
      const Values parts = band_.pass(j, *guess, pending);
      pending.column.set(-1);
      k_.if_then(j < p_.n, [&] {
        const Column column(band_.total(parts, j), *is_small);
        const Norm& norm = column.norm;
        const Value underflows =
            bidder.is_waiting() & (!norm.is_small) & (norm.squares < Norm::least_plain_sum(element_.part));
        is_small.set(norm.is_small | underflows);
        announce(column, *guess);
        const Value is_repeated = any_in_block(underflows);
        const Bid best = bidder.bid(norm, inverse_scale).best_in_block();
        k_.if_else(
            is_repeated | (best.column() != *guess),
            [&] {
              band_.keep(element_.number(k_, 0), Norm{norm.squares, *is_small}.boost());
              guess.set(best.column());
            },
            [&] {
              bidder.give_place(j, best);
              const Norm left = reflect(column, j, *guess, pending, p_.tau.of(matrix).column(0));
              guess.set(bidder.bid(left, inverse_scale).best_in_block().column());
              step.set(j + 1);
            });
      });
      return j < p_.n;
    });
    band_.store(p_.h.of(matrix), p_.pivots.of(matrix).start, inverse_scale);
  }

 private:
  // A keeper's, from row j down, all boosted.
  struct Column : Band::Sums {
    Column(const Band::Sums& sums, const Value& is_small) : Sums(sums), norm{tail, is_small} {
      head = head * norm.boost();
      norm.squares = tail + squared_magnitude(head);
    }

    Norm norm;
  };

  // The pivot's keeper tells the block.
  void announce(const Column& column, const Value& guess) const {
    const Value flags = (column.tail != 0).to(Type::kI32) + column.norm.is_small.to(Type::kI32) * 2;
    store_if(k_.thread() == guess, pivot_,
             {column.head.real(), column.head.parts.back(), column.norm.squares, flags.to(element_.part)});
  }

  // Returns what a keeper's norm should be from row j + 1 down.
  Norm reflect(const Column& column, const Value& j, const Value& pivot, const Pending& pending,
               const Vector& taus) const {
    const Values told = pivot_.load(4);
    const Number alpha{Values(told.begin(), told.begin() + element_.parts)};
    const Norm norm{told[2], told[3] >= 2};
    const Value has_tail = (told[3] == 1) | (told[3] == 3);
    const Value reflects = alpha.is_complex() ? has_tail | (told[1] != 0) : has_tail;
    const Reflection reflection(alpha, norm);
    const Number tau = where(reflects, reflection.tau, element_.number(k_, 0));
    taus.store_if((k_.thread() == 0) & band_.is_first(), j, tau);
    band_.give_place(pivot, j);
    pending.column.set(where(reflects, pivot, -1));
    pending.boost.set(norm.boost());
    pending.beta.set(reflection.beta);
    pending.inverse.set(0, reflection.inverse.parts);

    const Number multiple = -conj(tau) * fma(conj(reflection.inverse), column.dot, column.head);
    band_.keep(multiple * column.norm.unboost(), column.norm.boost());
    const Number r = fma(multiple, element_.number(k_, 1), column.head);
    return {column.norm.squares - squared_magnitude(r), column.norm.is_small};
  }

  Kernel& k_;
  const BandParameters& p_;
  Element element_;
  Band band_;
  Pointer pivot_;
};

}  // namespace

std::vector<Config> banded_configs(const Problem& problem, const Gpu& gpu) {
  constexpr int64_t kLeastRows = 32;
  if (!problem.pivoting || problem.n < 1 || problem.n > Bands::kThreads || problem.m < 2 * problem.n ||
      problem.m > Geometry::kMaxSize)
    return {};
  const int64_t most = std::min<int64_t>({gpu.sm_count, Bands::kMaxBlocks, problem.m / kLeastRows});
  std::vector<Config> configs;
  for (int64_t bands = most; bands > 0; bands /= 2)
    configs.push_back({"general", {{"bands", static_cast<int>(bands)}}});
  return configs;
}

double banded_estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  const Bands bands(problem, gpu, config);
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double bytes_per_microsecond =
      bands.resident ? 8e4 : std::min(2.5e4, 1.8e6 / real(bands.teams * bands.team));
  const double pass = real(bands.bytes) / bytes_per_microsecond;
  const double step = 1.5 + (bands.team > 1 ? 2.5 : 0) + pass;
  return 5 +
         real(ceil_div(problem.batch, bands.teams)) * (real(problem.n + 2) * step + real(bands.bytes) / 5e3);
}

Schedule banded_schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const Bands bands(problem, gpu, config);
  const KernelSource source{
      .name = "general_geqp3_" + bands.element.name() + (bands.resident ? "_bands" : "_bands_far"),
      .isa = gpu.isa,
      .threads = Bands::kThreads,
      .smem_bytes = bands.resident ? gpu.smem_bytes_per_block : bands.scratch_bytes};
  Schedule schedule = launch_of(source, bands.teams * bands.team, [=](Signature& signature) {
    return [=, p = BandParameters(signature, problem, bands)](Kernel& k) {
      const BandFactorisation factorisation(k, bands, p);
      k.loop(k.block() / p.team, p.batch, k.blocks() / p.team,
             [&](const Value& matrix) { factorisation.run(matrix); });
    };
  });
  schedule.launches[0].cooperative = bands.team > 1;
  schedule.zeroed_bytes = bands.zeroed_bytes();
  schedule.workspace_bytes =
      schedule.zeroed_bytes + (bands.resident ? 0 : bands.teams * bands.team * bands.bytes);
  return schedule;
}

}  // namespace qrjit::templates::general
