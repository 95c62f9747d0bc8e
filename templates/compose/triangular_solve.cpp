// Back substitution, 32 rows at a time, with a row to a lane.
//
// A block takes a few right-hand sides of one matrix. For each tile of rows, from the last up, its warps
// share out the products of the tiles to the right with what is solved already. Then they share out the
// right-hand sides, and solve with the diagonal tile. The solved part also goes to the block's own piece of
// the workspace, padded with zeros and aligned for vector loads.
//
// R' is upper triangular too, if its rows and columns are counted from the last.

#include "templates/compose/triangular_solve.h"

#include <bit>

#include "codegen/tiles/number_tile.h"
#include "templates/compose/scaled_copy.h"
#include "templates/compose/sequence.h"
#include "templates/pieces/embedding.h"
#include "templates/pieces/matrix_view.h"

namespace qrjit::templates {
namespace {

constexpr int kTile = 32;
constexpr int kMaxWarps = 16;
constexpr int kStatusWarps = 4;

using Kind = Argument::Kind;

struct Geometry {
  Geometry(const Problem& problem, const Gpu& gpu)
      : element(value_type(problem.scalar)),
        parts(problem.complex ? 2 : 1),
        sides(static_cast<int>(problem.right_hand_sides)),
        tiles(std::max(static_cast<int>(ceil_div(problem.n, kTile)), 1)),
        warps(std::min<int>(kMaxWarps, static_cast<int>(std::bit_floor(static_cast<unsigned>(tiles))))),
        width(std::min(sides, 64 / (parts * size_bytes(element)))) {
    while (width > 1 && problem.batch * groups() < gpu.sm_count) width = ceil_div(width, 2);
    diagonal = shared.add(element, kTile * kTile * parts);
    partials = shared.add(element, warps > 1 ? warps * width * kTile * parts : 0);
  }

  int groups() const { return ceil_div(sides, width); }
  int64_t solved_rows() const { return warps > 1 ? int64_t{tiles} * kTile : 0; }

  Type element;
  int parts;
  int sides;
  int tiles;
  int warps;  // One only if there is one tile.
  int width;  // Right-hand sides that a block takes together.
  SharedLayout shared;
  SharedArray diagonal;  // [column][row]
  SharedArray partials;  // [warp][right-hand side][row]
};

struct Parameters {
  Parameters(Signature s, const Problem& problem, const Geometry& geometry, const TriangularSolve& solve) {
    const auto matrices = [&](const std::string& name, Kind buffer, const Storage& storage) {
      return s.matrices(name, geometry.element, buffer, in_parts(storage, geometry.parts), 0);
    };
    r = matrices("r", Kind::kInput, packed(problem.m, problem.n));
    y = matrices("y", Kind::kOperand, packed(problem.m, geometry.sides));
    x = matrices("x", Kind::kOutput, problem.h);
    if (solve.scales) exponents = s.pointer("exponents", Type::kI32, {Kind::kTau});
    if (solve.to_rank) ranks = s.pointer("ranks", Type::kI32, {Kind::kStatus});
    solved = s.pointer("solved", geometry.element, {Kind::kWorkspace});
    solved_rows = s.integer("solved_rows", geometry.solved_rows(), Type::kI64);
    n = s.integer("n", problem.n);
    sides = s.integer("sides", geometry.sides);
    tasks = s.integer("tasks", problem.batch * geometry.groups(), Type::kI64);
  }

  MatrixBatch r, y, x;
  Pointer exponents, ranks, solved;
  Value solved_rows, n, sides, tasks;
};

// One block's task.
class Solver {
 public:
  Solver(const Geometry& geometry, const TriangularSolve& solve, const Parameters& p, const Value& matrix)
      : k_(matrix.kernel()),
        geometry_(geometry),
        solve_(solve),
        p_(p),
        parts_(geometry.parts),
        matrix_(matrix),
        order_(solve.to_rank ? uniform((p.ranks + matrix).load()) : p.n),
        tiles_(ceil_div(order_, kTile)),
        lane_(lane_index(k_)),
        warp_(warp_index(k_)) {}

  void solve(const Value& first_side) const {
    k_.loop(k_.constant(Type::kI32, 0), tiles_, 1, [&](const Value& turn) {
      const Value first = (tiles_ - 1 - turn) * kTile;
      const Value row = first + lane_;
      const Value height = min(order_ - first, kTile);
      fetch_diagonal(first, height);
      if (geometry_.warps > 1) multiply_by_solved(first);
      sync_block(k_);
      k_.loop(warp_, geometry_.width, geometry_.warps, [&](const Value& own) {
        const Value side = first_side + own;
        const Value exists = (lane_ < height) & (side < p_.sides);
        const Number y = {load_if(exists, at(p_.y, stored(row), side), parts_)};
        const Number x = substitute(less_partials(y, own), height);
        if (geometry_.warps > 1) solved(row, own).store(where(exists, x, zero()).parts);
        k_.if_then(exists, [&] { at(p_.x, stored(row), side).store(unscaled(x, row, side).parts); });
      });
      sync_block(k_);
    });
  }

 private:
  Number zero() const { return Number::from_real(k_.constant(geometry_.element, 0), parts_); }
  // Indices past the edge stand for the last.
  Value stored(const Value& index) const {
    return solve_.adjoint ? max(order_ - 1 - index, 0) : min(index, order_ - 1);
  }
  Pointer at(const MatrixBatch& batch, const Value& row, const Value& column) const {
    return NumberMatrix{batch.of(matrix_, p_.n, p_.n), parts_}.from(row, column).of_parts.start;
  }
  Number entry(const Value& row, const Value& column) const {
    return solve_.adjoint ? conj({at(p_.r, stored(column), stored(row)).load(parts_)})
                          : Number{at(p_.r, stored(row), stored(column)).load(parts_)};
  }
  Pointer diagonal(const Value& row, const Value& column) const {
    return geometry_.diagonal.in(k_) + (column * kTile + row) * parts_;
  }
  Pointer solved(const Value& row, const Value& own) const {
    return p_.solved + ((k_.block() * geometry_.width + own) * p_.solved_rows + row) * parts_;
  }
  Pointer partial(const Value& warp, const Value& own) const {
    return geometry_.partials.in(k_) + (lane_ + (warp * geometry_.width + own) * kTile) * parts_;
  }

  void fetch_diagonal(const Value& first, const Value& height) const {
    const int together = std::min(8, kTile / geometry_.warps);
    k_.loop(warp_ * together, height, geometry_.warps * together, [&](const Value& column) {
      std::vector<Number> entries;
      for (int i = 0; i < together; ++i) entries.push_back(entry(first + lane_, first + column + i));
      for (int i = 0; i < together; ++i) diagonal(lane_, column + i).store(entries[i].parts);
    });
  }

  // A thread takes 16 reals of its row at a time.
  void multiply_by_solved(const Value& first) const {
    const int depth = kTile / 2 / parts_;
    const Layout column({{depth, kRows, 1}}, {});
    const Layout block({{depth, kRows, 1}, {geometry_.width, kColumns, 1}}, {});
    const NumberTileVariable sums({block.shortened(kRows, 1), [&](int, int) { return zero(); }});
    k_.loop(first + kTile + warp_ * depth, order_, geometry_.warps * depth, [&](const Value& start) {
      const NumberTile row(column, [&](int i, int) { return conj(entry(first + lane_, start + i)); });
      Values x;
      for (int own = 0; own < geometry_.width; ++own)
        std::ranges::copy(solved(start, own).load(depth * parts_), std::back_inserter(x));
      const NumberTile so_far = *sums;
      const NumberTile products = adjoint_times(row, {block, x});
      sums.set({so_far.layout(), [&](int, int own) { return so_far.at(0, own) + products.at(0, own); }});
    });
    const NumberTile all = *sums;
    for (int own = 0; own < geometry_.width; ++own) partial(warp_, own).store(all.at(0, own).parts);
  }

  Number less_partials(Number y, const Value& own) const {
    for (int part = 0; part < parts_ && geometry_.warps > 1; ++part) {
      Values partials;
      for (int warp = 0; warp < geometry_.warps; ++warp)
        partials.push_back((partial(k_.constant(Type::kI32, warp), own) + part).load());
      y.parts[part] = y.parts[part] - reduce(partials, std::plus<>());
    }
    return y;
  }

  Number substitute(const Number& y, const Value& height) const {
    const std::vector<Variable> held(y.parts.begin(), y.parts.end());
    const auto current = [&] {
      Number x;
      for (const Variable& part : held) x.parts.push_back(*part);
      return x;
    };
    k_.loop(0, height, 1, [&](const Value& turn) {
      const Value j = height - 1 - turn;
      const Number own = current();
      Number x = own;
      for (Value& part : x.parts) part = shuffle(part, j) / diagonal(j, j).load();
      const Number next =
          where(lane_ < j, fma(-Number{diagonal(lane_, j).load(parts_)}, x, own), where(lane_ == j, x, own));
      for (int part = 0; part < parts_; ++part) held[part].set(next.parts[part]);
    });
    return current();
  }

  Number unscaled(const Number& x, const Value& row, const Value& side) const {
    if (!solve_.scales) return x;
    const Pointer exponents = p_.exponents + matrix_ * (p_.n.to(Type::kI64) + p_.sides);
    return parts_times_power_of_two(x, (exponents + row).load() - (exponents + p_.n + side).load());
  }

  Kernel& k_;
  const Geometry& geometry_;
  const TriangularSolve& solve_;
  const Parameters& p_;
  int parts_;
  Value matrix_, order_, tiles_, lane_, warp_;
};

void solve_all(Kernel& k, const Problem& problem, const Geometry& geometry, const TriangularSolve& solve) {
  const Parameters p(Signature(k), problem, geometry, solve);
  const Value groups = ceil_div(p.sides, geometry.width).to(Type::kI64);
  k.loop(k.block(), p.tasks, k.blocks(), [&](const Value& task) {
    Solver(geometry, solve, p, task / groups).solve((task % groups).to(Type::kI32) * geometry.width);
  });
}

// A warp takes a matrix. A complex R has a real diagonal.
void find_zeros(Kernel& k, const Problem& problem) {
  const BatchPointer r(k, "r", value_type(problem.scalar), false);
  const BatchPointer status(k, "status", Type::kI32, problem.status_stride == kByTable);
  const Value order = k.parameter("order", Type::kI32);
  const Value step = k.parameter("step", Type::kI64);
  const Value matrix = k.block() * kStatusWarps + warp_index(k);
  k.if_then(matrix < k.parameter("batch", Type::kI32), [&] {
    const Variable first(order);
    k.loop(lane_index(k), order, 32, [&](const Value& i) {
      first.set(where((r.of(matrix) + i * step).load() == 0, min(*first, i), *first));
    });
    for (int mask = 16; mask > 0; mask /= 2) first.set(min(*first, shuffle_xor(*first, mask)));
    k.if_then(lane_index(k) == 0, [&] { status.of(matrix).store(where(*first < order, *first + 1, 0)); });
  });
}

std::string name_of(const std::string& kernel, const Problem& problem) {
  return kernel + (problem.scalar == Scalar::kF32 ? "_f32" : "_f64");
}

}  // namespace

Schedule triangular_solve_schedule(const Problem& problem, const Gpu& gpu, const TriangularSolve& solve) {
  const Geometry geometry(problem, gpu);
  const int64_t blocks =
      std::min<int64_t>(problem.batch * geometry.groups(), int64_t{gpu.sm_count} * (32 / geometry.warps));
  Launch launch{.blocks = static_cast<uint32_t>(blocks)};
  [[maybe_unused]] const Parameters parameters(Signature(launch.arguments), problem, geometry, solve);
  const std::string name = name_of("triangular_solve", problem) + (problem.complex ? "_complex" : "") +
                           (solve.adjoint ? "_adjoint" : "") + (solve.to_rank ? "_to_rank" : "") +
                           (solve.scales ? "_scaled" : "") + "_" + std::to_string(geometry.warps) + "x" +
                           std::to_string(geometry.width) + "_" + storage_letter(problem.h);
  return {.kernels = {{.name = name,
                       .isa = gpu.isa,
                       .threads = 32 * geometry.warps,
                       .smem_bytes = geometry.shared.bytes(),
                       .body = [=](Kernel& k) { solve_all(k, problem, geometry, solve); }}},
          .launches = {launch},
          .workspace_bytes = blocks * geometry.solved_rows() * geometry.width * geometry.parts *
                             size_bytes(geometry.element)};
}

Schedule status_schedule(const Problem& problem, const Gpu& gpu) {
  Launch launch{.blocks = static_cast<uint32_t>(ceil_div(problem.batch, kStatusWarps))};
  const int parts = problem.complex ? 2 : 1;
  BatchPointer::append_arguments(launch.arguments, Kind::kInput, problem.m * problem.n * parts,
                                 value_type(problem.scalar), 0);
  BatchPointer::append_arguments(launch.arguments, Kind::kStatus, problem.status_stride, Type::kI32, 0);
  for (const int64_t integer : {problem.n, (problem.m + 1) * parts, problem.batch})
    launch.arguments.push_back({Kind::kInteger, integer});
  return {.kernels = {{.name = name_of("status", problem) + (problem.status_stride == kByTable ? "_T" : ""),
                       .isa = gpu.isa,
                       .threads = 32 * kStatusWarps,
                       .body = [=](Kernel& k) { find_zeros(k, problem); }}},
          .launches = {launch}};
}

}  // namespace qrjit::templates
