#include "templates/general/band.h"

#include "templates/pieces/reflector.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates::general {

constexpr int kThreads = Bands::kThreads;

Bands::Bands(const Problem& problem, const Gpu& gpu, const Config& config)
    : element(problem),
      team(config.get("bands")),
      teams(std::min(problem.batch, gpu.sm_count / team)),
      height(round_up(ceil_div(problem.m, team), element.run())),
      bytes(height * problem.n * element.bytes()),
      scratch_bytes(BandTotals::smem_bytes(element, kThreads, kMaxBlocks) +
                    kThreads * (2 * 16 + element.bytes() + size_bytes(element.part) + 4) + 2048),
      resident(scratch_bytes + bytes <= gpu.smem_bytes_per_block),
      team_words(BandTotals::team_words(element, problem.n, team)) {}

BandParameters::BandParameters(Signature& signature, const Problem& problem, const Bands& bands)
    : FactorOperands(signature, problem),
      batch(signature.integer("batch", problem.batch, Type::kI64)),
      m(signature.integer("m", problem.m)),
      n(signature.integer("n", problem.n)),
      team(signature.integer("team", bands.team)),
      height(signature.integer("height", bands.height)),
      team_words(signature.integer("team_words", bands.team_words, Type::kI64)),
      words(signature.pointer("words", Type::kI64, {Kind::kWorkspace})),
      homes(signature.pointer("homes", bands.element.part, {Kind::kWorkspace, bands.zeroed_bytes()})) {}

Band::Band(Kernel& k, const Bands& bands, const BandParameters& p)
    : k_(k),
      p_(p),
      element_(bands.element),
      is_resident_(bands.resident),
      rank_(k.block() % p.team),
      first_(rank_ * p.height),
      c_(k.thread() % p.n),
      group_(k.thread() / p.n),
      groups_(kThreads / p.n),
      totals_(k, element_, p.n, {p.team, rank_, p.words + k.block() / p.team * p.team_words},
              Bands::kMaxBlocks),
      v_(element_.shared(k, kThreads * element_.run(), element_.run())),
      x_(element_.shared(k, kThreads * element_.run(), element_.run())),
      multiples_(element_.shared(k, kThreads)),
      factors_(allocate_shared(k, element_.part, kThreads)),
      places_(allocate_shared(k, Type::kI32, kThreads)),
      entries_{is_resident_ ? SharedArray{bands.scratch_bytes, element_.part}.in(k)
                            : p.homes + k.block().to(Type::kI64) * p.height * p.n * element_.parts,
               p.n.to(is_resident_ ? Type::kI32 : Type::kI64) * v_.stride, v_.stride, element_.parts,
               element_.run()} {}

void Band::for_runs(const Value& first, const Value& end,
                    const std::function<void(const Tile&)>& body) const {
  for_tiles(k_, first + group_, where(group_ < groups_, end, 0), groups_, body);
}

Tile Band::is_below(const Tile& runs, const Value& row) const {
  const int run = element_.run();
  const Tile above = row - first_ - runs * run;
  return Tile::of(own_layout(runs.size(kRows) * run),
                  [&](int i, int) { return above.at(i / run, 0) < i % run; });
}

Value Band::load(const Matrix& a) const {
  for_places(k_, p_.height.to(Type::kI64), p_.n, a.is_row_major(), [&](const Tile& row, const Tile& c) {
    entries_.store(row, c, a.load(first_ + row, c, first_ + row < p_.m));
  });
  sync_block(k_);
  const Vector own = entries_.column(c_);
  const Variable largest(k_.constant(element_.part, 0));
  for_runs(0, runs(), [&](const Tile& runs) {
    largest.set(max(*largest, largest_parts(own.load_runs(runs)).at(0, 0)));
  });
  const ColumnScale scale(totals_.combine({*largest}, groups_, max)[0], kScaleExponent);
  store_if(is_keeper(), factors_ + c_, {scale.factor});
  store_if(is_keeper(), places_ + c_, {k_.constant(Type::kI32, -1)});
  sync_block(k_);
  const Value factor = (factors_ + c_).load();
  for_runs(0, runs(), [&](const Tile& runs) { own.store_runs(runs, own.load_runs(runs) * factor); });
  sync_block(k_);
  return scale.inverse;
}

// Only R carries its column's scale.
void Band::store(const Matrix& h, const Pointer& order, const Value& inverse_scale) const {
  store_if(is_keeper(), factors_ + c_, {inverse_scale});
  store_if(is_keeper() & is_first(), order + (places_ + c_).load(), {c_});
  sync_block(k_);
  const Value rows = max(min(p_.height, p_.m - first_), 0);
  for_places(k_, rows.to(Type::kI64), p_.n, h.is_row_major(), [&](const Tile& row, const Tile& c) {
    const Tile place = gather(places_, c);
    h.store(first_ + row, place,
            entries_.load(row, c) * where(first_ + row <= place, gather(factors_, c), 1));
  });
  sync_block(k_);
}

void Band::keep(const Number& multiple, const Value& boost) const {
  multiples_.store_if(is_keeper(), c_, multiple);
  store_if(is_keeper(), factors_ + c_, {boost});
}

// Makes the thread's run of v_ and of x_, and returns whether the latter is not zero. Row j - 1 is v's first.
Value Band::prepare(const Value& chunk, const Value& j, const Value& guess, const Pending& pending) const {
  const Tile own(own_layout(1), {k_.thread()});
  const Tile run = own + chunk;
  const Number zero = element_.number(k_, 0);
  const Value is_pending = *pending.column >= 0;
  const Value pivot = min(guess, p_.n - 1);
  const Vector last = entries_.column(max(*pending.column, 0));
  const NumberTile h = last.load_runs(run);
  const NumberTile x = entries_.column(pivot).load_runs(run);

  const NumberTile tail = h * *pending.boost * Number{*pending.inverse};
  const auto over_tail = [&](const NumberTile& above, const Value& head) {
    return where(is_below(run, j - 1), tail, where(is_below(run, j - 2), element_.number(k_, head), above));
  };
  const NumberTile v = over_tail(NumberTile::filled(h.layout(), zero), 1).map([&](const Number& entry) {
    return where(is_pending, entry, zero);
  });
  const NumberTile next =
      where(is_below(run, j), add_product(x, v, multiples_.load(pivot)) * (factors_ + pivot).load(), zero);
  last.store_runs(run, over_tail(h, *pending.beta), is_pending);
  v_.store_runs(own, v);
  x_.store_runs(own, next);
  return any_nonzero(next.values());
}

Values Band::pass(const Value& j, const Value& guess, const Pending& pending) const {
  sync_block(k_);
  const Vector own = entries_.column(c_);
  const Number multiple = multiples_.load(c_);
  const Value boost = (factors_ + c_).load();
  const Value is_waiting = (places_ + c_).load() < 0;
  const CarriedSums sums(k_, element_.part, element_.parts + 1, !is_resident_);
  const Variable has_tail(k_, false);
  k_.loop(k_.constant(Type::kI32, 0), runs(), kThreads, [&](const Value& chunk) {
    const Value end = min(chunk + kThreads, runs());
    k_.if_then(chunk > 0, [&] { sync_block(k_); });
    const Variable is_nonzero(k_, false);
    k_.if_then(chunk + k_.thread() < end, [&] { is_nonzero.set(prepare(chunk, j, guess, pending)); });
    has_tail.set(any_in_block(*is_nonzero) | *has_tail);
    for_runs(chunk, where(is_waiting, end, 0), [&](const Tile& runs) {
      const NumberTile old = own.load_runs(runs);
      const NumberTile updated = add_product(old, v_.load_runs(runs - chunk), multiple);
      const NumberTile tail = updated * where(is_below(runs, j), boost, 0);
      Values terms = adjoint_times(x_.load_runs(runs - chunk), tail).values();
      terms.push_back(squared_norms(tail).at(0, 0));
      own.store_runs(runs, updated);
      sums.add(terms);
    });
  });
  Values all = *sums;
  all.back() =
      where(*has_tail & (c_ == guess), all.back() + Reflector::tail_marker(element_.part), all.back());
  return all;
}

Band::Sums Band::total(const Values& parts, const Value& j) const {
  const Values all =
      totals_.sum_and_tell(parts, groups_, j / p_.height, [&] { return entries_.load(j - first_, c_); });
  const auto tail = all.begin() + element_.parts;
  return {{Values(all.begin(), tail)}, *tail, {Values(tail + 1, all.end())}};
}

}  // namespace qrjit::templates::general
