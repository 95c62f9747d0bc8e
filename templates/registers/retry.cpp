// The warp regroups into fewer crews (Geometry::in_fp64), which take the wanted matrices in rounds. FP32
// input needs no scaling in FP64.
//
// The smallest matrices are retried often, and go through the usual Factorisation with its steps unrolled. A
// larger one stays in its image, each lane works on one column there, and every loop is rolled. That costs
// the usual path no registers, and the assembler little time.

#include "templates/registers/retry.h"

#include "templates/registers/factorisation.h"
#include "templates/registers/results.h"

namespace qrjit::templates::registers {
namespace {

// Loads of the input that are under way together.
constexpr int kRowsPerFetch = 8;

class RolledRetry {
 public:
  RolledRetry(Kernel& k, const Problem& problem, const Geometry& geometry, const Image& image)
      : k_(k), problem_(problem), geometry_(geometry), image_(image), lane_(k.thread() % geometry.lanes) {}

  // With zeros around it, as far as a loop over the rows can reach.
  void load_input(const NumberMatrix& a) const {
    const int end = geometry_.rows + kRowsPerTurn - 1;
    const int count = std::min(kRowsPerFetch, end);
    k_.loop(k_.constant(Type::kI32, 0), end, count, [&](const Value& first) {
      const NumberTile rows = load(a.from(first, 0), geometry_.layout(count, 1), 1);
      for (int i = 0; i < count; ++i) {
        image_.store_if((lane_ < geometry_.columns) & (first < end - i), first + i, lane_,
                        converted(rows.at(i, 0), geometry_.part));
      }
    });
    sync_warp(k_);
  }

  // Leaves the image as Factorisation::run() does.
  void factor() const {
    const ColumnRecord record(k_, geometry_.part);
    k_.loop(k_.constant(Type::kI32, 0), geometry_.steps, 1, [&](const Value& j) {
      const Number alpha = image_.load(j, j);
      const Number top = image_.load(j, column_at(j));
      const Number dot = dot_with_tail(j);
      const Value tail = shuffle(dot.real(), j, geometry_.lanes);
      const Reflector reflector(alpha.real(),
                                alpha.is_complex() ? fma(alpha.parts[1], alpha.parts[1], tail) : tail);
      record.note(lane_ == j, reflector);
      const Number pivot = reflector.pivot(alpha);
      const Number step = -fma(conj(pivot), top, dot) * reflector.gain(alpha);
      update(j, fma(step, pivot, top), step);
    });
    image_.finish_column(lane_, record, 1);
    sync_warp(k_);
  }

  // Over the reflectors, as LAPACK's org2r does.
  void form_q() const {
    sync_warp(k_);
    image_.store_if((lane_ >= geometry_.steps) & (lane_ < geometry_.q_columns), lane_, lane_, real(1));
    k_.loop(k_.constant(Type::kI32, 0), geometry_.steps, 1, [&](const Value& turn) {
      const Value j = geometry_.steps - 1 - turn;
      const Value sign = sign_of(problem_, geometry_, image_, j);
      const Number tau = image_.tau(j);
      const Number factor = image_.tail_factor(j);
      const Number step = -tau * (conj(factor) * dot_with_tail(j));
      update(j, step, step * factor);
      k_.loop(j + lane_, geometry_.rows, geometry_.lanes, [&](const Value& i) {
        image_.store_if(true, i, j, where(i == j, real(1) + -tau, -tau * factor * image_.load(i, j)) * sign);
      });
      sync_warp(k_);
    });
  }

  // Neighbouring lanes store neighbours in memory.
  void store_rounded(const NumberMatrix& to, const EntryAt& entry) const {
    const bool by_columns = to.contiguous_axis() == kRows;
    const Place<Value>& size = to.of_parts.size;
    const Value length = k_.constant(Type::kI32, size[to.contiguous_axis()]) / to.parts;
    k_.loop(lane_, length, geometry_.lanes, [&](const Value& i) {
      k_.loop(k_.constant(Type::kI32, 0), size[other(to.contiguous_axis())], 1, [&](const Value& line) {
        const Value& row = by_columns ? i : line;
        const Value& column = by_columns ? line : i;
        to.from(row, column).of_parts.start.store(converted(entry(row, column, true), Type::kF32).parts);
      });
    });
  }

 private:
  Number real(double x) const { return Number::from_real(k_.constant(geometry_.part, x), geometry_.parts); }
  Value is_updated(const Value& j) const { return (lane_ > j) & (lane_ < geometry_.columns); }
  // The column that the lane reads in step j. No lane writes column j then.
  Value column_at(const Value& j) const { return where(is_updated(j), lane_, j); }

  // `body` gets some rows of reflector j's tail, the same rows of the lane's column, and the first's number.
  void for_tail(const Value& j,
                const std::function<void(const NumberTile&, const NumberTile&, const Value&)>& body) const {
    k_.loop(j + 1, geometry_.rows, kRowsPerTurn, [&](const Value& first) {
      const auto rows_of = [&](const Value& column) {
        return NumberTile(Geometry::column(kRowsPerTurn),
                          [&](int i, int) { return image_.load(first + i, column); });
      };
      body(rows_of(j), rows_of(column_at(j)), first);
    });
  }

  Number dot_with_tail(const Value& j) const {
    const NumberTileVariable dot({Geometry::column(1), [&](int, int) { return real(0); }});
    for_tail(j, [&](const NumberTile& tail, const NumberTile& own, const Value&) {
      dot.set(add_adjoint_times(*dot, tail, own));
    });
    return (*dot).at(0, 0);
  }

  // Each column after j gets `top` in row j, and gains `multiple` times the tail.
  void update(const Value& j, const Number& top, const Number& multiple) const {
    image_.store_if(is_updated(j), j, lane_, top);
    for_tail(j, [&](const NumberTile& tail, const NumberTile& own, const Value& first) {
      for (int i = 0; i < kRowsPerTurn; ++i)
        image_.store_if(is_updated(j), first + i, lane_, fma(multiple, tail.at(i, 0), own.at(i, 0)));
    });
    sync_warp(k_);
  }

  Kernel& k_;
  const Problem& problem_;
  const Geometry& geometry_;
  const Image& image_;
  Value lane_;
};

// Gives each of the `wide` crews one of the warp's crews that still wait, by its first lane, or -1.
Value deal(const Geometry& geometry, const Geometry& wide, const Variable& waits) {
  Kernel& k = (*waits).kernel();
  const Variable dealt(k, -1);
  k.loop(k.constant(Type::kI32, 0), 32 / wide.lanes, 1, [&](const Value& taker) {
    const Value first = first_lane_with(*waits, -1);
    dealt.set(where(lane_index(k) / wide.lanes == taker, first, *dealt));
    waits.set(*waits & (lane_index(k) >= first + geometry.lanes));
  });
  return *dealt;
}

void retry_in_image(const Problem& problem, const Geometry& wide, const Image& image, const Parameters& p,
                    const NumberMatrix& input, const Assignment& mine) {
  Kernel& k = mine.matrix.kernel();
  const RolledRetry retry(k, problem, wide, image);
  retry.load_input(input);
  retry.factor();
  k.if_then(mine.in_batch, [&] {
    if (problem.operation == Operation::kQr)
      return retry.store_rounded(p.r.of(mine.matrix, p.sizes.r_rows, p.sizes.n),
                                 entries_of_r(problem, wide, image));
    retry.store_rounded(p.h.of(mine.matrix, p.sizes.m, p.sizes.n), entries_of_h(wide, image));
    store_taus(wide, image, p, mine.matrix);
  });
  if (wide.q_columns == 0) return;
  retry.form_q();
  k.if_then(mine.in_batch, [&] {
    retry.store_rounded(
        p.h.of(mine.matrix, p.sizes.m, p.sizes.q_columns),
        [&](const Value& row, const Value& column, const Value&) { return image.load(row, column); });
  });
}

void retry_in_registers(const Problem& problem, const Geometry& wide, const Image& image, const Parameters& p,
                        const NumberMatrix& input, const Assignment& mine) {
  Kernel& k = mine.matrix.kernel();
  const Scales ones(Tile::filled(k, wide.layout(1, 1), wide.part, 1));
  Factorisation(k, wide, image, ones, ones.inverses).run(load_columns(input, wide, 1));
  store_results(problem, wide, image, p, mine);
}

}  // namespace

void retry_in_fp64(const Problem& problem, const Geometry& geometry, const Image& image, const Parameters& p,
                   const Assignment& wanted) {
  Kernel& k = wanted.in_batch.kernel();
  const Geometry wide = geometry.in_fp64();
  const auto retry = wide.is_unrolled() ? retry_in_registers : retry_in_image;
  const Variable waits(wanted.in_batch);
  k.while_do([&] { return any_lane(*waits); },
             [&] {
               const Image wide_image(image, wide);
               const Value source = deal(geometry, wide, waits);
               Assignment mine = wanted;
               mine.matrix = shuffle(wanted.matrix, max(source, 0));
               mine.in_batch = source >= 0;
               // An idle crew reads nothing, since its matrix may have been overwritten.
               const Value rows = where(mine.in_batch, k.constant(Type::kI32, p.sizes.m), 0);
               sync_warp(k);
               retry(problem, wide, wide_image, p, p.a.of(mine.matrix, rows, p.sizes.n), mine);
             });
}

}  // namespace qrjit::templates::registers
