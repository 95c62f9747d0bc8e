// Column j of T is (e_j - T V'v_j) tau_j, and so is each block of columns, with a block of T in place of tau.
// Rows do not depend on each other. Finished columns take the place of V'V's.

#include "templates/pieces/t_factor.h"

#include "codegen/core/number.h"
#include "codegen/tiles/dot.h"

namespace qrjit::templates {
namespace {

constexpr int kBlock = 8;

// Each half of a warp replaces a block of the diagonal by T's.
void solve_diagonal_blocks(const Group& group, const StoredTile& products, const Pointer& tau,
                           const Value& reflectors, int parts) {
  const Type type = products.element();
  const Value row = group.kernel().thread() % group.threads() / 2;
  const Value first = row & -kBlock;
  const Value own_tau = load_if(row < reflectors * parts, tau + row, 1)[0].to(type);
  Values t;
  for (int j = 0; j < kBlock; ++j) t.push_back((row % kBlock == j).to(type));
  for (int j = 0; j < kBlock; ++j) {
    if (parts == 1) {
      t[j] = t[j] * shuffle(own_tau, 2 * j, 2 * kBlock);
    } else if (j % 2 == 0) {
      const Number its = {{shuffle(own_tau, 2 * j, 2 * kBlock), shuffle(own_tau, 2 * j + 2, 2 * kBlock)}};
      std::ranges::copy((Number{{t[j], t[j + 1]}} * conj(its)).parts, t.begin() + j);
    }
    for (int i = (j + parts) / 2 * 2; i < kBlock; i += 2) {
      const Values pair = products.address({first, first}, {j, i}).load(2);
      if (i > j) t[i] = fma(-t[j], pair[0], t[i]);
      t[i + 1] = fma(-t[j], pair[1], t[i + 1]);
    }
  }
  sync_warp(group.kernel());
  for (int j = 0; j < kBlock; j += 2) products.address({row, first}, {0, j}).store({t[j], t[j + 1]});
}

}  // namespace

Tile unit_lower(const Tile& top, const Value& first_row, const Value& reflectors, int parts) {
  const Tile row = row_index(top.kernel(), top.layout()) + first_row;
  const Tile column = column_index(top.kernel(), top.layout());
  return where(column < reflectors * parts,
               where(row > (column | (parts - 1)), top, (row == column).to(top.type())), 0);
}

void store_t_factor(const Group& group, const StoredTile& t, const StoredTile& products, const Pointer& tau,
                    const Value& reflectors, int parts) {
  Kernel& k = group.kernel();
  const int width = t.size(kRows);
  group.sync();
  solve_diagonal_blocks(group, products, tau, reflectors, parts);
  group.sync();

  const Layout layout = group.fragments(width, kBlock);
  const auto columns = [&](const Value& first) { return products.slice(kColumns, first, kBlock); };
  k.loop(0, k.constant(Type::kI32, width), kBlock, [&](const Value& j) {
    const TileVariable rest((row_index(k, layout) == column_index(k, layout) + j).to(Type::kF64));
    k.loop(0, j, kBlock, [&](const Value& i) {
      rest.set(dot_onto(*rest, -load(columns(i), layout).to(Type::kF64), columns(j).slice(kRows, i, kBlock)));
    });
    const Tile solved = dot(*rest, columns(j).slice(kRows, j, kBlock), Entries::kUpperBlocks);
    store(t.slice(kColumns, j, kBlock), solved);
    group.sync();
    store(columns(j), solved);
    sync_warp(k);
  });
}

}  // namespace qrjit::templates
