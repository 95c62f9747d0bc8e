// Back substitution, 32 rows at a time, with a row to a lane.
//
// A block takes a few right-hand sides of one matrix. For each tile of rows, from the last up, its warps
// share out the products of the tiles to the right with what is solved already. Then they share out the
// right-hand sides, and solve with the diagonal tile. The solved part also goes to the block's own piece of
// the workspace, padded with zeros and aligned for vector loads.

#include "templates/compose/triangular_solve.h"

#include <bit>

#include "templates/compose/scaled_copy.h"
#include "templates/compose/sequence.h"
#include "templates/pieces/matrix_view.h"

namespace qrjit::templates {
namespace {

constexpr int kTile = 32;
constexpr int kMaxWarps = 16;
constexpr int kStatusWarps = 4;

struct Geometry {
  Geometry(const Problem& problem, const Gpu& gpu)
      : element(value_type(problem.scalar)),
        order(static_cast<int>(problem.n)),
        sides(static_cast<int>(problem.right_hand_sides)),
        tiles(ceil_div(order, kTile)),
        warps(std::min<int>(kMaxWarps, static_cast<int>(std::bit_floor(static_cast<unsigned>(tiles))))),
        width(std::min(sides, 64 / size_bytes(element))) {
    while (width > 1 && problem.batch * groups() < gpu.sm_count) width = ceil_div(width, 2);
    diagonal = shared.add(element, kTile * std::min(kTile, order));
    partials = shared.add(element, tiles > 1 ? warps * width * kTile : 0);
  }

  int groups() const { return ceil_div(sides, width); }
  int64_t solved_elements() const { return tiles > 1 ? int64_t{tiles} * kTile * width : 0; }

  Type element;
  int order;
  int sides;
  int tiles;
  int warps;
  int width;  // Right-hand sides that a block takes together.
  SharedLayout shared;
  SharedArray diagonal;  // [column][row]
  SharedArray partials;  // [warp][right-hand side][row]
};

class Solver {
 public:
  Solver(Kernel& k, const Problem& problem, const Geometry& geometry)
      : k_(k),
        geometry_(geometry),
        r_(k, "r", {geometry.order, geometry.order, geometry.element}),
        y_(k, "y",
           matrix_shape(problem.n, geometry.sides, problem.scalar, packed(problem.m, geometry.sides))),
        x_(k, "x", matrix_shape(problem.n, geometry.sides, problem.scalar, problem.h)),
        exponents_(pointer_parameter(k, "exponents", Type::kI32)),
        solved_(pointer_parameter(k, "solved", geometry.element) + k.block() * geometry.solved_elements()),
        lane_(lane_index(k)),
        warp_(warp_index(k)) {}

  void solve(const Value& matrix, const Value& first_side) const {
    const MatrixView r = r_.matrix(matrix);
    k_.loop(0, geometry_.tiles, 1, [&](const Value& turn) {
      const Value tile = geometry_.tiles - 1 - turn;
      const Value row = tile * kTile + lane_;
      const Value height = min(geometry_.order - tile * kTile, kTile);
      for (int first = 0; first < std::min(kTile, geometry_.order); first += geometry_.warps) {
        const Value column = warp_ + first;
        (geometry_.diagonal.in(k_) + column * kTile + lane_)
            .store(r.at(inside(row), inside(tile * kTile + column)).load());
      }
      if (geometry_.tiles > 1) multiply_by_solved(r, tile);
      sync_block(k_);
      k_.loop(warp_, geometry_.width, geometry_.warps, [&](const Value& own) {
        const Value side = min(first_side + own, geometry_.sides - 1);
        const Value x =
            substitute(less_partials(y_.matrix(matrix).at(inside(row), side).load(), own), height);
        if (geometry_.tiles > 1) solved(row, own).store(where(lane_ < height, x, 0));
        k_.if_then((lane_ < height) & (side == first_side + own), [&] {
          const Pointer exponents = exponents_ + matrix * (int64_t{geometry_.order} + geometry_.sides);
          const Value exponent = (exponents + row).load() - (exponents + geometry_.order + side).load();
          x_.matrix(matrix).at(row, side).store(times_power_of_two(x, exponent));
        });
      });
      sync_block(k_);
    });
  }

 private:
  Value inside(const Value& index) const { return min(index, geometry_.order - 1); }
  Pointer solved(const Value& row, const Value& own) const {
    return solved_ + own * k_.constant(Type::kI32, geometry_.tiles * kTile) + row;
  }
  Pointer partial(const Value& warp, const Value& own) const {
    return geometry_.partials.in(k_) + lane_ +
           (k_.constant(Type::kI32, warp) * geometry_.width + own) * kTile;
  }

  void multiply_by_solved(const MatrixView& r, const Value& tile) const {
    std::vector<Variable> sums;
    for (int own = 0; own < geometry_.width; ++own) sums.emplace_back(k_.constant(geometry_.element, 0));
    k_.loop(tile + 1 + warp_, geometry_.tiles, geometry_.warps, [&](const Value& other) {
      Values row;
      for (int i = 0; i < kTile; ++i)
        row.push_back(r.at(tile * kTile + lane_, inside(other * kTile + i)).load());
      for (int own = 0; own < geometry_.width; ++own) {
        Value sum = k_.constant(geometry_.element, 0);
        for (int i = 0; i < kTile; i += 4) {
          const Values x = solved(other * kTile + i, own).load(4);
          for (int step = 0; step < 4; ++step) sum = fma(row[i + step], x[step], sum);
        }
        sums[own].set(*sums[own] + sum);
      }
    });
    for (int own = 0; own < geometry_.width; ++own) partial(warp_, own).store(*sums[own]);
  }

  Value less_partials(const Value& y, const Value& own) const {
    if (geometry_.tiles == 1) return y;
    Values partials;
    for (int warp = 0; warp < geometry_.warps; ++warp) partials.push_back(partial(warp, own).load());
    return y - reduce(partials, std::plus<>());
  }

  Value substitute(const Value& y, const Value& height) const {
    const Variable entry(y);
    k_.loop(0, height, 1, [&](const Value& turn) {
      const Value j = height - 1 - turn;
      const Pointer column = geometry_.diagonal.in(k_) + j * kTile;
      const Value x = shuffle(*entry, j) / (column + j).load();
      entry.set(where(lane_ < j, fma(-(column + lane_).load(), x, *entry), where(lane_ == j, x, *entry)));
    });
    return *entry;
  }

  Kernel& k_;
  const Geometry& geometry_;
  MatrixView r_;
  MatrixView y_;
  MatrixView x_;
  Pointer exponents_;
  Pointer solved_;
  Value lane_;
  Value warp_;
};

void solve_all(Kernel& k, const Problem& problem, const Geometry& geometry) {
  const Solver solver(k, problem, geometry);
  k.loop(k.block(), k.parameter("tasks", Type::kI64), k.blocks(), [&](const Value& task) {
    solver.solve(task / geometry.groups(), (task % geometry.groups()).to(Type::kI32) * geometry.width);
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

Schedule triangular_solve_schedule(const Problem& problem, const Gpu& gpu) {
  const Geometry geometry(problem, gpu);
  const int64_t tasks = problem.batch * geometry.groups();
  const int64_t blocks = std::min<int64_t>(tasks, int64_t{gpu.sm_count} * (32 / geometry.warps));
  Launch launch{.blocks = static_cast<uint32_t>(blocks)};
  const auto pass = [&](Argument::Kind buffer, const Storage& storage) {
    MatrixView::append_arguments(launch.arguments, buffer, storage, geometry.element, 0);
  };
  pass(Argument::Kind::kInput, packed(problem.m, problem.n));
  pass(Argument::Kind::kOperand, packed(problem.m, geometry.sides));
  pass(Argument::Kind::kOutput, problem.h);
  launch.arguments.push_back({Argument::Kind::kTau});
  launch.arguments.push_back({Argument::Kind::kWorkspace});
  launch.arguments.push_back({Argument::Kind::kInteger, tasks});
  return {.kernels = {{.name = name_of("triangular_solve", problem) + "_" + std::to_string(problem.n) + "x" +
                               std::to_string(geometry.sides) + "_w" + std::to_string(geometry.width) + "_" +
                               storage_letter(problem.h),
                       .isa = gpu.isa,
                       .threads = 32 * geometry.warps,
                       .smem_bytes = geometry.shared.bytes(),
                       .body = [=](Kernel& k) { solve_all(k, problem, geometry); }}},
          .launches = {launch},
          .workspace_bytes = blocks * geometry.solved_elements() * size_bytes(geometry.element)};
}

Schedule status_schedule(const Problem& problem, const Gpu& gpu) {
  Launch launch{.blocks = static_cast<uint32_t>(ceil_div(problem.batch, kStatusWarps))};
  const int parts = problem.complex ? 2 : 1;
  BatchPointer::append_arguments(launch.arguments, Argument::Kind::kInput, problem.m * problem.n * parts,
                                 value_type(problem.scalar), 0);
  BatchPointer::append_arguments(launch.arguments, Argument::Kind::kStatus, problem.status_stride, Type::kI32,
                                 0);
  for (const int64_t integer : {problem.n, (problem.m + 1) * parts, problem.batch})
    launch.arguments.push_back({Argument::Kind::kInteger, integer});
  return {.kernels = {{.name = name_of("status", problem) + (problem.status_stride == kByTable ? "_T" : ""),
                       .isa = gpu.isa,
                       .threads = 32 * kStatusWarps,
                       .body = [=](Kernel& k) { find_zeros(k, problem); }}},
          .launches = {launch}};
}

}  // namespace qrjit::templates
