#include "templates/general/system_passes.h"

#include <limits>

#include "templates/compose/sequence.h"
#include "templates/general/passes.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates::general {
namespace {

Value reversed_below(const Value& rank, const Value& index) {
  return where(index < rank, rank - 1 - index, index);
}

Batch factors_of(Signature& signature, const Problem& problem) {
  return {signature, "factors", Element(problem).part, 1, Kind::kTau, vectors(problem.right_hand_sides + 1),
          false};
}

// LAPACK's gels keeps the largest entry a precision away from either end of the range.
Value safe_factor(const Value& largest_key, Type type) {
  const int bias = traits(type).exponent_bias;
  const int limit = bias - traits(type).fraction_bits - 1;
  const Value exponent = (largest_key >> (traits(type).fraction_bits % 32)) - bias;
  return where(exponent > bias, std::numeric_limits<double>::quiet_NaN(),
               power_of_two(max(min(exponent, limit), -limit) - exponent, type));
}

// A block's share of a matrix: a piece of its longer side.
struct Piece {
  Piece(const Value& m, const Value& n, const Value& index, const Value& count)
      : is_tall(m >= n), first(index * ceil_div(max(m, n), count)) {
    const Value length = max(min(ceil_div(max(m, n), count), max(m, n) - first), 0);
    rows = where(is_tall, length, m);
    columns = where(is_tall, n, length);
  }

  Matrix of(Matrix whole) const {
    whole.start = whole.start + first * where(is_tall, whole.row_stride, whole.column_stride);
    return whole;
  }

  Value is_tall, first, rows, columns;
};

// One launch can do both where a block has the whole matrix. Otherwise they meet in a word.
enum ScalingSteps { kMeasures = 1, kCopies = 2 };

// Returns the factor.
Value copy_scaled(const Crew& block, const Piece& piece, const Matrix& whole, const Matrix& to,
                  const Value& conjugates, const Value& steps, const Pointer& word) {
  Kernel& k = steps.kernel();
  const Matrix from = piece.of(whole);
  const auto for_piece = [&](const auto& body) {
    for_places(k, piece.rows, piece.columns, from.is_row_major(), body);
  };
  const Variable largest(load_if(steps == int{kCopies}, word, 1)[0]);
  k.if_then((steps & int{kMeasures}) != 0, [&] {
    for_piece([&](const Tile& row, const Tile& column) {
      for (const Value& part : from.load(row, column).values()) largest.set(max(*largest, size_key(part)));
    });
    largest.set(block.reduce({*largest}, max)[0]);
    raise_to((steps == int{kMeasures}) & (k.thread() == 0), word, *largest);
  });
  const Value factor = safe_factor(*largest, from.start.element());
  k.if_then((steps & int{kCopies}) != 0, [&] {
    for_piece([&](const Tile& row, const Tile& column) {
      piece.of(to).store(row, column, conj_if(conjugates, from.load(row, column)) * factor);
    });
  });
  return factor;
}

// A block takes a piece of A, or of one column of B.
Schedule scaling_launch(const Problem& problem, const Gpu& gpu, const Problem& factored, int64_t pieces,
                        int steps) {
  const Element element(problem);
  const int64_t sides = problem.right_hand_sides;
  const int threads = problem.m * problem.n > 1 << 14 ? 512 : 64;
  return pass_schedule(
      "scale_system", problem, gpu, threads, problem.batch * (sides + 1) * pieces, [=](Signature& signature) {
        return [=, a = Batch(signature, "a", element, Kind::kInput, problem.a, problem.m * problem.n == 0),
                b = Batch(signature, "b", element, Kind::kOperand, problem.c, problem.m == 0),
                h = Batch(signature, "h", element, Kind::kOutput, factored.h),
                y = Batch(signature, "y", element, Kind::kR, packed(factored.m, sides)),
                factors = factors_of(signature, problem), m = signature.integer("m", problem.m, Type::kI64),
                n = signature.integer("n", problem.n, Type::kI64),
                rows = signature.integer("rows", factored.m, Type::kI64),
                parts = signature.integer("parts", sides + 1, Type::kI64),
                count = signature.integer("pieces", pieces, Type::kI64),
                todo = signature.integer("steps", steps),
                words = signature.pointer("words", Type::kI32,
                                          pieces > 1 ? Argument{Kind::kWorkspace} : Argument{})](
                   const Crew& block, const Value& number) {
          Kernel& k = block.kernel();
          const Value task = number / count;
          const Value piece = number % count;
          const Value copies = (todo & int{kCopies}) != 0;
          const Value matrix = task / parts;
          const Value part = task % parts;
          const auto note = [&](const Value& factor) {
            store_if(copies & (piece == 0) & (k.thread() == 0), factors.of(matrix).start + part, {factor});
          };
          const auto copy_a = [&] {
            const Matrix copy = h.of(matrix);
            const Value turns = rows != m;
            const Matrix to{copy.start, where(turns, copy.column_stride, copy.row_stride),
                            where(turns, copy.row_stride, copy.column_stride), copy.parts};
            note(copy_scaled(block, {m, n, piece, count}, a.of(matrix), to, turns, todo, words + task));
          };
          const auto copy_b = [&] {
            const Matrix to = y.of(matrix).from_column(part - 1);
            note(copy_scaled(block, {m, k.constant(Type::kI64, 1), piece, count},
                             b.of(matrix).from_column(part - 1), to, false, todo, words + task));
            k.loop(m + piece * k.threads() + k.thread(), rows, count * k.threads(),
                   [&](const Value& row) { to.store(row, 0, element.number(k, 0)); });
          };
          k.if_else(part == 0, copy_a, copy_b);
        };
      });
}

}  // namespace

Schedule scale_system_schedule(const Problem& problem, const Gpu& gpu, const Problem& factored) {
  constexpr int64_t kPieceEntries = 1 << 15;
  const int64_t pieces =
      std::min(problem.m * problem.n / kPieceEntries, ceil_div(int64_t{4} * gpu.sm_count, problem.batch));
  if (pieces <= 1) return scaling_launch(problem, gpu, factored, 1, kMeasures | kCopies);
  Schedule schedule = scaling_launch(problem, gpu, factored, pieces, kMeasures);
  schedule.launches.push_back(scaling_launch(problem, gpu, factored, pieces, kCopies).launches[0]);
  schedule.zeroed_bytes = schedule.workspace_bytes =
      round_up(4 * problem.batch * (problem.right_hand_sides + 1), 256);
  return schedule;
}

Schedule cut_to_rank_schedule(const Problem& problem, const Gpu& gpu) {
  const Element element(problem);
  const int64_t order = std::min(problem.m, problem.n);
  const int64_t sides = problem.right_hand_sides;
  return entrywise_schedule("cut_to_rank", problem, gpu, problem.n, order + sides, [=](Signature& signature) {
    return [=, r = Batch(signature, "r", element, Kind::kInput, packed(problem.m, problem.n)),
            y = Batch(signature, "y", element, Kind::kOperand, packed(problem.m, sides)),
            turned = Batch(signature, "turned", element, Kind::kOutput, packed(problem.n, order)),
            cut = Batch(signature, "cut", element, Kind::kR, packed(problem.n, sides)),
            ranks = Batch::integers(signature, "ranks", Kind::kStatus, problem.status_stride),
            columns = signature.integer("columns", order)](Kernel& k, const Value& matrix, const Value& row,
                                                           const Value& column) {
      const Value rank = ranks.of(matrix).start.load();
      const Value i = reversed_below(rank, row);
      const auto store = [&](const Vector& to, const Value& is_kept, const std::function<Number()>& entry) {
        k.if_else(
            is_kept, [&] { to.store(row, entry()); }, [&] { to.store(row, element.number(k, 0)); });
      };
      const auto of_r = [&] {
        const Value j = reversed_below(rank, column);
        store(turned.of(matrix).column(column), (column < rank) & (i >= j),
              [&] { return conj(r.of(matrix).load(j, i)); });
      };
      const auto of_y = [&] {
        store(cut.of(matrix).column(column - columns), row < rank,
              [&] { return y.of(matrix).load(i, column - columns); });
      };
      k.if_else(column < columns, of_r, of_y);
    };
  });
}

Schedule restore_schedule(const Problem& problem, const Gpu& gpu, int64_t rows) {
  const Element element(problem);
  const int64_t sides = problem.right_hand_sides;
  const std::string name = problem.pivoting ? "restore_order" : "restore";
  return entrywise_schedule(name, problem, gpu, problem.n, sides, [=](Signature& signature) {
    return [=, from = Batch(signature, "y", element, Kind::kInput, packed(rows, sides)),
            to = Batch(signature, "x", element, Kind::kOutput, problem.h),
            factors = factors_of(signature, problem),
            ranks = Batch::integers(signature, "ranks", Kind::kStatus, problem.status_stride),
            pivots = Batch::integers(signature, "pivots", Kind::kPivots, problem.n)](
               Kernel&, const Value& matrix, const Value& row, const Value& column) {
      const Pointer factor = factors.of(matrix).start;
      const Value place =
          problem.pivoting
              ? (pivots.of(matrix).start + reversed_below(ranks.of(matrix).start.load(), row)).load()
              : row;
      to.of(matrix).store(place, column,
                          from.of(matrix).load(row, column) * (factor.load() / (factor + column + 1).load()));
    };
  });
}

}  // namespace qrjit::templates::general
