#include "templates/narrow/kernels.h"

#include "codegen/tiles/dot.h"
#include "templates/pieces/t_factor.h"

namespace qrjit::templates {
namespace {

StoredTile v_products(const NarrowGeometry& geometry, const NarrowParameters& p, const Value& block) {
  return {p.parts + block.to(Type::kI64) * geometry.part_elements(), geometry.reflectors,
          geometry.reflectors};
}

StoredTile c_products(const NarrowGeometry& geometry, const NarrowParameters& p, const Value& block) {
  return {v_products(geometry, p, block).next(1).address({0, 0}), geometry.reflectors, geometry.columns};
}

// Runs `body` on the first of each run of rows that falls to the warp.
void for_rows(Kernel& k, const NarrowGeometry& geometry, const NarrowParameters& p,
              const std::function<void(const Value& matrix, const Value& row)>& body) {
  const Value matrix = k.block() / p.team;
  k.loop((k.block() - matrix * p.team) * k.warps() + warp_index(k), ceil_div(p.m, geometry.rows),
         p.team * k.warps(), [&](const Value& run) { body(matrix, run * geometry.rows); });
}

Tile load_v(const NarrowParameters& p, const Value& matrix, const Value& row, const Layout& layout) {
  const Tile h = load(p.a.of(matrix, p.m, p.reflectors).from(row, 0), layout);
  const Tile depth = row_index(h.kernel(), layout) - column_index(h.kernel(), layout);
  return where(depth > -row, h, (depth == -row).to(h.type()));
}

// Stores the sum of the warps' tiles.
void store_sum(const Group& warp, const StoredTile& to, const Tile& tile) {
  const SharedScope scope(warp.kernel());
  store(to, warp.reduce(tile, std::plus<>()));
  sync_block(warp.kernel());
}

}  // namespace

NarrowParameters::NarrowParameters(Signature signature, const Problem& problem,
                                   const NarrowGeometry& geometry)
    : m(signature.integer("m", problem.m)),
      n(signature.integer("n", problem.n)),
      reflectors(signature.integer("reflectors", problem.reflectors)),
      team(signature.integer("team", geometry.team)),
      a(signature.matrices("a", geometry.element, Argument::Kind::kInput, problem.a, 0)),
      c(signature.matrices("c", geometry.element, Argument::Kind::kOperand, problem.c, 0)),
      h(signature.matrices("h", geometry.element, Argument::Kind::kOutput, problem.h, 0)),
      tau(signature.vectors("tau", geometry.element, Argument::Kind::kTau, problem.tau_stride, 0)),
      parts(signature.pointer("parts", Type::kF64, {Argument::Kind::kWorkspace})) {}

void sum_narrow_parts(Kernel& k, const NarrowGeometry& geometry, const NarrowParameters& p) {
  const Group warp(k, 1);
  const TileVariable vv(
      Tile::filled(k, warp.fragments(geometry.reflectors, geometry.reflectors), Type::kF64, 0));
  const TileVariable vc(
      Tile::filled(k, warp.fragments(geometry.reflectors, geometry.columns), Type::kF64, 0));
  for_rows(k, geometry, p, [&](const Value& matrix, const Value& row) {
    const Tile v =
        load_v(p, matrix, row, warp.fragments(geometry.reflectors, geometry.rows).t()).to(Type::kF64);
    const Tile c =
        load(p.c.of(matrix, p.m, p.n).from(row, 0), Layout::right_fragments(geometry.rows, geometry.columns));
    // FP64 input has no digits to spare for one long sum.
    const auto add = [&](const TileVariable& sum, const Tile& left, const Tile& right) {
      sum.set(geometry.element == Type::kF64 ? *sum + dot(left.t(), right) : dot_onto(*sum, left.t(), right));
    };
    add(vc, v, c);
    // T needs only the upper triangle.
    for (int first = 0; first < geometry.reflectors; first += 16) {
      const int rest = geometry.reflectors - first;
      add(vv.slice(kRows, first, 16).slice(kColumns, first, rest), v.slice(kColumns, first, 16),
          v.slice(kColumns, first, rest));
    }
  });
  store_sum(warp, v_products(geometry, p, k.block()), *vv);
  store_sum(warp, c_products(geometry, p, k.block()), *vc);
}

void solve_narrow(Kernel& k, const NarrowGeometry& geometry, const NarrowParameters& p) {
  const Group warp(k, 1);
  const Value first = k.block() * p.team;
  const auto add_parts = [&](const auto& part, int columns) {
    const StoredTile total = StoredTile::shared(k, Type::kF64, geometry.reflectors, columns);
    const TileVariable sum(Tile::filled(k, warp.fragments(geometry.reflectors, columns), Type::kF64, 0));
    k.loop(first + warp.index(), first + p.team, k.warps(),
           [&](const Value& block) { sum.set(*sum + load(part(geometry, p, block), sum.layout())); });
    store_sum(warp, total, *sum);
    return total;
  };
  const StoredTile vv = add_parts(v_products, geometry.reflectors);
  const StoredTile vc = add_parts(c_products, geometry.columns);

  const StoredTile t = StoredTile::shared(k, Type::kF64, geometry.reflectors, geometry.reflectors);
  const Group group(k, geometry.reflectors / 16);
  group.only(0, [&] {
    store_t_factor(group, t, vv, p.tau.of(k.block()), p.reflectors);
    group.sync();
    const Tile left =
        load(geometry.transpose ? t.t() : t, group.fragments(geometry.reflectors, geometry.reflectors));
    store(c_products(geometry, p, first), dot(left, vc));
  });
}

void subtract_narrow(Kernel& k, const NarrowGeometry& geometry, const NarrowParameters& p) {
  const Group warp(k, 1);
  const Tile y = load(c_products(geometry, p, k.block() / p.team * p.team),
                      Layout::right_fragments(geometry.reflectors, geometry.columns));
  for_rows(k, geometry, p, [&](const Value& matrix, const Value& row) {
    const Tile v = load_v(p, matrix, row, warp.fragments(geometry.rows, geometry.reflectors));
    const Tile c =
        load(p.c.of(matrix, p.m, p.n).from(row, 0), warp.fragments(geometry.rows, geometry.columns));
    store(p.h.of(matrix, p.m, p.n).from(row, 0), dot_add(c.to(Type::kF64), -1, v.to(Type::kF64), y));
  });
}

}  // namespace qrjit::templates
