// geqp3 of a tall matrix. Each block of a team holds a band of its rows, in shared memory if they fit and
// otherwise in the workspace, and a thread works down one column.
//
// A step is one pass and one round of totals. The pass applies the last reflector, and sums each column's
// squares and its product with the next pivot column. That pivot is a guess, from the last norms less the
// last row of R. The fresh norms then show whether it was right, and if not the pass is made again.
//
// Thread c of every block keeps column c's records, and all blocks come to the same decisions.

#include "templates/general/band_totals.h"
#include "templates/general/bids.h"
#include "templates/general/factor.h"
#include "templates/general/kernels.h"
#include "templates/pieces/reflector.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates::general {
namespace {

constexpr int kThreads = 512;
constexpr int kMaxBlocks = 256;
// A reflector and the next pivot column are in shared memory for so many rows at a time.
constexpr int kChunkBytes = 16 * kThreads;

struct Bands {
  Bands(const Problem& problem, const Gpu& gpu, const Config& config)
      : element(problem),
        run(16 / element.bytes()),
        team(config.get("bands")),
        teams(std::min(problem.batch, gpu.sm_count / team)),
        height(round_up(ceil_div(problem.m, team), run)),
        bytes(height * problem.n * element.bytes()),
        scratch_bytes(2 * kChunkBytes + BandTotals::smem_bytes(element, kThreads, kMaxBlocks) +
                      kThreads * (element.bytes() + size_bytes(element.part) + 4) + 2048),
        resident(scratch_bytes + bytes <= gpu.smem_bytes_per_block),
        team_words(BandTotals::team_words(element, problem.n, team)) {}

  int64_t zeroed_bytes() const { return round_up(teams * team_words * 8, 256); }

  Element element;
  int run;  // Rows in 16 bytes. A band is [run][column][row of the run].
  int64_t team, teams, height, bytes;
  int scratch_bytes;
  bool resident;
  int64_t team_words;
};

struct Parameters : FactorOperands {
  Parameters(Signature& signature, const Problem& problem, const Bands& bands)
      : FactorOperands(signature, problem),
        batch(signature.integer("batch", problem.batch, Type::kI64)),
        m(signature.integer("m", problem.m)),
        n(signature.integer("n", problem.n)),
        team(signature.integer("team", bands.team)),
        height(signature.integer("height", bands.height)),
        team_words(signature.integer("team_words", bands.team_words, Type::kI64)),
        words(signature.pointer("words", Type::kI64, {Kind::kWorkspace})),
        homes(signature.pointer("homes", bands.element.part, {Kind::kWorkspace, bands.zeroed_bytes()})) {}

  Value batch, m, n, team, height, team_words;
  Pointer words, homes;
};

class Band {
 public:
  Band(Kernel& k, const Bands& bands, const Parameters& p)
      : k_(k),
        p_(p),
        bands_(bands),
        element_(bands.element),
        rank_(k.block() % p.team),
        first_(rank_ * p.height),
        c_(k.thread() % p.n),
        group_(k.thread() / p.n),
        groups_(kThreads / p.n),
        is_keeper_(k.thread() < p.n),
        totals_(k, element_, p.n, {p.team, rank_, p.words + k.block() / p.team * p.team_words}, kMaxBlocks),
        v_(allocate_shared(k, element_.part, kChunkBytes / size_bytes(element_.part))),
        x_(allocate_shared(k, element_.part, kChunkBytes / size_bytes(element_.part))),
        multiples_{allocate_shared(k, element_.part, kThreads * element_.parts), element_.parts,
                   element_.parts},
        factors_(allocate_shared(k, element_.part, kThreads)),
        places_(allocate_shared(k, Type::kI32, kThreads)),
        pivot_(allocate_shared(k, element_.part, 4)),
        entries_(bands.resident ? SharedArray{bands.scratch_bytes, element_.part}.in(k)
                                : p.homes + k.block().to(Type::kI64) * p.height * p.n * element_.parts) {}

  void factor(const Value& matrix) const {
    const Value inverse_scale = load(p_.a.of(matrix));
    const Bidder bidder(is_keeper_, k_.thread(), k_.thread(), p_.leading, matrix);
    const Variable is_small(k_, false);
    const Variable step(k_, 0);
    const Variable guess(k_, 0);
    const Pending pending(k_, element_);
    keep(element_.number(k_, 0), k_.constant(element_.part, 1));
    k_.repeat([&] {
      const Value j = *step;
      const Values sums = pass(j, *guess, pending);
      pending.column.set(-1);
      k_.if_then(j < p_.n, [&] {
        const Totals totals = total(sums, j, *is_small);
        const Norm& norm = totals.norm;
        const Value underflows =
            bidder.is_waiting() & (!norm.is_small) & (norm.squares < Norm::least_plain_sum(element_.part));
        is_small.set(norm.is_small | underflows);
        announce(totals, *guess);
        const Value is_repeated = any_in_block(underflows);
        const Bid best = bidder.bid(norm, inverse_scale).best_in_block();
        k_.if_else(
            is_repeated | (best.column() != *guess),
            [&] {
              keep(element_.number(k_, 0), Norm{norm.squares, *is_small}.boost());
              guess.set(best.column());
            },
            [&] {
              bidder.give_place(j, best);
              const Norm left = reflect(totals, j, *guess, pending, p_.tau.of(matrix).column(0));
              guess.set(bidder.bid(left, inverse_scale).best_in_block().column());
              step.set(j + 1);
            });
      });
      return j < p_.n;
    });
    store(p_.h.of(matrix), p_.pivots.of(matrix).start, inverse_scale);
  }

 private:
  // The reflector that the next pass finishes and applies, if its column is not negative.
  struct Pending {
    Pending(Kernel& k, const Element& element) : column(k, -1), scalars(k, element.part, 2 + element.parts) {}

    Variable column;
    Variables scalars;  // Its boost, beta and inverse.
  };

  // Of a keeper's column from row j down, all boosted.
  struct Totals {
    Number dot;  // With the pivot column, below row j.
    Value tail;
    Number head;
    Norm norm;
  };

  Value runs() const { return p_.height / bands_.run; }
  Pointer at(const Value& run, const Value& column) const {
    const Value index = bands_.resident ? run * p_.n : run.to(Type::kI64) * p_.n;
    return entries_ + (index + column) * (bands_.run * element_.parts);
  }
  Vector run_of(const Value& row, const Value& column) const {
    return {at(row / bands_.run, column), element_.parts, element_.parts};
  }
  std::vector<Number> load_run(const Pointer& from) const {
    return numbers(from.load(bands_.run * element_.parts), element_.parts);
  }
  // The thread's runs among those from `first` to `end`.
  void for_runs(const Value& first, const Value& end, const std::function<void(const Values&)>& body) const {
    in_runs(k_, first + group_, where(group_ < groups_, end, 0), groups_, body);
  }

  // Returns the inverse of a keeper's scale.
  Value load(const Matrix& a) const {
    for_each_entry(
        k_, p_.height.to(Type::kI64), p_.n, a.is_row_major(),
        [&](const Value& row, const Value& c) {
          return a.column(c).load_if(first_ + row < p_.m, first_ + row);
        },
        [&](const Value& row, const Value& c, const Number& x) {
          run_of(row, c).store(row % bands_.run, x);
        });
    sync_block(k_);
    const Variable largest(k_.constant(element_.part, 0));
    for_runs(0, runs(), [&](const Values& some) {
      for (const Value& run : some)
        largest.set(max(*largest, largest_magnitude(at(run, c_).load(bands_.run * element_.parts))));
    });
    const ColumnScale scale(totals_.combine({*largest}, groups_, max)[0], kScaleExponent);
    store_if(is_keeper_, factors_ + c_, {scale.factor});
    store_if(is_keeper_, places_ + c_, {k_.constant(Type::kI32, -1)});
    sync_block(k_);
    const Value factor = (factors_ + c_).load();
    for_runs(0, runs(), [&](const Values& some) {
      std::vector<Values> held;
      for (const Value& run : some) held.push_back(at(run, c_).load(bands_.run * element_.parts));
      for (size_t i = 0; i < some.size(); ++i) at(some[i], c_).store((Number{held[i]} * factor).parts);
    });
    sync_block(k_);
    return scale.inverse;
  }

  void store(const Matrix& h, const Pointer& order, const Value& inverse_scale) const {
    store_if(is_keeper_, factors_ + c_, {inverse_scale});
    store_if(is_keeper_ & (rank_ == 0), order + (places_ + c_).load(), {c_});
    sync_block(k_);
    for_each_entry(
        k_, max(min(p_.height, p_.m - first_), 0).to(Type::kI64), p_.n, h.is_row_major(),
        [&](const Value& row, const Value& c) { return run_of(row, c).load(row % bands_.run); },
        [&](const Value& row, const Value& c, const Number& x) {
          const Value place = (places_ + c).load();
          h.store(first_ + row, place, x * where(first_ + row <= place, (factors_ + c).load(), 1));
        });
    sync_block(k_);
  }

  // For the next pass: the multiple of v to add to a keeper's column, and its boost.
  void keep(const Number& multiple, const Value& boost) const {
    multiples_.store_if(is_keeper_, c_, multiple);
    store_if(is_keeper_, factors_ + c_, {boost});
  }

  // Puts a run of v and one of the next pivot column's tail in shared memory. Returns whether that is not
  // zero.
  Value prepare(const Value& run, const Value& j, const Value& guess, const Pending& pending) const {
    const Values scalars = *pending.scalars;
    const Number inverse{pending.scalars.get(2, element_.parts)};
    const Value is_pending = *pending.column >= 0;
    const Value pivot = min(guess, p_.n - 1);
    const Pointer last = at(run, max(*pending.column, 0));
    std::vector<Number> h = load_run(last);
    std::vector<Number> x = load_run(at(run, pivot));
    std::vector<Number> v;
    const Number zero = element_.number(k_, 0);
    for (int i = 0; i < bands_.run; ++i) {
      const Value below = first_ + run * bands_.run + i - j;
      const Number entry = h[i] * scalars[0] * inverse;
      v.push_back(where(
          is_pending, where(below >= 0, entry, element_.number(k_, (below == -1).to(element_.part))), zero));
      h[i] = where(below >= 0, entry, where(below == -1, element_.number(k_, scalars[1]), h[i]));
      x[i] = where(below > 0, fma(v[i], multiples_.load(pivot), x[i]) * (factors_ + pivot).load(), zero);
    }
    store_if(is_pending, last, parts_of(h));
    (v_ + k_.thread() * (bands_.run * element_.parts)).store(parts_of(v));
    (x_ + k_.thread() * (bands_.run * element_.parts)).store(parts_of(x));
    return any_nonzero(parts_of(x));
  }

  // Returns the thread's part of its column's product with the pivot's, and of its squares, below row j.
  Values pass(const Value& j, const Value& guess, const Pending& pending) const {
    const int parts = element_.parts;
    sync_block(k_);
    const Number multiple = multiples_.load(c_);
    const Value boost = (factors_ + c_).load();
    const Value is_waiting = (places_ + c_).load() < 0;
    const CarriedSums sums(k_, element_.part, parts + 1, !bands_.resident);
    const Variable has_tail(k_, false);
    k_.loop(k_.constant(Type::kI32, 0), runs(), kThreads, [&](const Value& chunk) {
      const Value end = min(chunk + kThreads, runs());
      k_.if_then(chunk > 0, [&] { sync_block(k_); });
      const Variable is_nonzero(k_, false);
      k_.if_then(chunk + k_.thread() < end,
                 [&] { is_nonzero.set(prepare(chunk + k_.thread(), j, guess, pending)); });
      has_tail.set(any_in_block(*is_nonzero) | *has_tail);
      for_runs(chunk, where(is_waiting, end, 0), [&](const Values& some) {
        std::vector<std::vector<Number>> held;
        for (const Value& run : some) held.push_back(load_run(at(run, c_)));
        Number dot = element_.number(k_, 0);
        Value squares = dot.real();
        for (size_t r = 0; r < some.size(); ++r) {
          const Value offset = (some[r] - chunk) * (bands_.run * parts);
          const std::vector<Number> v = load_run(v_ + offset);
          const std::vector<Number> x = load_run(x_ + offset);
          const Value above = j - first_ - some[r] * bands_.run;
          for (int i = 0; i < bands_.run; ++i) {
            held[r][i] = fma(v[i], multiple, held[r][i]);
            const Number y = held[r][i] * where(above < i, boost, 0);
            dot = fma(conj(x[i]), y, dot);
            for (const Value& part : y.parts) squares = fma(part, part, squares);
          }
        }
        for (size_t r = 0; r < some.size(); ++r) at(some[r], c_).store(parts_of(held[r]));
        dot.parts.push_back(squares);
        sums.add(dot.parts);
      });
    });
    Values all = *sums;
    all.back() =
        where(*has_tail & (c_ == guess), all.back() + Reflector::tail_marker(element_.part), all.back());
    return all;
  }

  Totals total(const Values& sums, const Value& j, const Value& is_small) const {
    const int parts = element_.parts;
    const Values all = totals_.sum_and_tell(sums, groups_, j / p_.height,
                                            [&] { return run_of(j - first_, c_).load(j % bands_.run); });
    const Value& tail = all[parts];
    const Number head = Number{Values(all.end() - parts, all.end())} * Norm{tail, is_small}.boost();
    return {
        {Values(all.begin(), all.begin() + parts)}, tail, head, {tail + squared_magnitude(head), is_small}};
  }

  // The pivot's keeper tells the block.
  void announce(const Totals& totals, const Value& guess) const {
    const Value flags = (totals.tail != 0).to(Type::kI32) + totals.norm.is_small.to(Type::kI32) * 2;
    store_if(k_.thread() == guess, pivot_,
             {totals.head.real(), totals.head.parts.back(), totals.norm.squares, flags.to(element_.part)});
  }

  // Returns what a keeper's norm should be from row j + 1 down.
  Norm reflect(const Totals& totals, const Value& j, const Value& pivot, const Pending& pending,
               const Vector& taus) const {
    const Values told = pivot_.load(4);
    const Number alpha{Values(told.begin(), told.begin() + element_.parts)};
    const Norm norm{told[2], told[3] >= 2};
    const Value has_tail = (told[3] == 1) | (told[3] == 3);
    const Value reflects = alpha.is_complex() ? has_tail | (told[1] != 0) : has_tail;
    const Reflection reflection(alpha, norm);
    const Number tau = where(reflects, reflection.tau, element_.number(k_, 0));
    taus.store_if((k_.thread() == 0) & (rank_ == 0), j, tau);
    store_if(k_.thread() == pivot, places_ + pivot, {j});
    pending.column.set(where(reflects, pivot, -1));
    pending.scalars.set(0, {norm.boost(), reflection.beta});
    pending.scalars.set(2, reflection.inverse.parts);

    const Number multiple = -conj(tau) * fma(conj(reflection.inverse), totals.dot, totals.head);
    keep(multiple * totals.norm.unboost(), totals.norm.boost());
    const Number r = fma(multiple, element_.number(k_, 1), totals.head);
    return {totals.norm.squares - squared_magnitude(r), totals.norm.is_small};
  }

  Kernel& k_;
  const Parameters& p_;
  const Bands& bands_;
  Element element_;
  Value rank_, first_, c_, group_, groups_, is_keeper_;
  BandTotals totals_;
  Pointer v_, x_;
  Vector multiples_;
  Pointer factors_;
  Pointer places_;  // Negative until a column has one.
  Pointer pivot_;
  Pointer entries_;
};

}  // namespace

std::vector<Config> banded_configs(const Problem& problem, const Gpu& gpu) {
  constexpr int64_t kLeastRows = 32;
  if (!problem.pivoting || problem.n < 1 || problem.n > kThreads || problem.m < 2 * problem.n ||
      problem.m > Geometry::kMaxSize)
    return {};
  const int64_t most = std::min<int64_t>({gpu.sm_count, kMaxBlocks, problem.m / kLeastRows});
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
      .threads = kThreads,
      .smem_bytes = bands.resident ? gpu.smem_bytes_per_block : bands.scratch_bytes};
  Schedule schedule = launch_of(source, bands.teams * bands.team, [=](Signature& signature) {
    return [=, p = Parameters(signature, problem, bands)](Kernel& k) {
      const Band band(k, bands, p);
      k.loop(k.block() / p.team, p.batch, k.blocks() / p.team,
             [&](const Value& matrix) { band.factor(matrix); });
    };
  });
  schedule.launches[0].cooperative = bands.team > 1;
  schedule.zeroed_bytes = bands.zeroed_bytes();
  schedule.workspace_bytes =
      schedule.zeroed_bytes + (bands.resident ? 0 : bands.teams * bands.team * bands.bytes);
  return schedule;
}

}  // namespace qrjit::templates::general
