#include "templates/pieces/embedding.h"

namespace qrjit::templates {
namespace {

// `read` gets a place in the stacked form, as an origin and an offset. Along either axis, a layout's origins
// or its offsets are all even.
Tile embed(Kernel& k, const Layout& layout,
           const std::function<Value(const Place<Value>&, const Place<int>&)>& read) {
  const Place<Value> origin = layout.origin(k);
  Values entries;
  for (int i = 0; i < layout.registers(); ++i) {
    const auto [down, across] = layout.offset(i);
    const Value row = (origin[kRows] + down % 2) & 1;
    const Value column = (origin[kColumns] + across % 2) & 1;
    const Value part =
        read({(origin[kRows] & -2) + (row ^ column), origin[kColumns] / 2}, {down & -2, across / 2});
    entries.push_back(where(row < column, -part, part));
  }
  return {layout, entries};
}

}  // namespace

Tile load_embedded(const StoredTile& stacked, const Layout& layout, int parts) {
  if (parts == 1) return load(stacked, layout);
  return embed(stacked.kernel(), layout, [&](const Place<Value>& origin, const Place<int>& offset) {
    return stacked.address(origin, offset).load();
  });
}

Tile load_embedded(const GlobalMatrix& stacked, const Layout& layout, int parts) {
  if (parts == 1) return load(stacked, layout);
  return embed(stacked.start.kernel(), layout, [&](const Place<Value>& origin, const Place<int>& offset) {
    const GlobalMatrix rest = stacked.from(origin[0], origin[1]).from(offset[0], offset[1]);
    return load_if((rest.size[kRows] > 0) & (rest.size[kColumns] > 0), rest.start, 1)[0];
  });
}

Tile stacked(const Tile& embedded, int parts) {
  if (parts == 1) return embedded;
  const int warps = embedded.layout().threads() / 32;
  const Layout layout({{2, kRows, 8},
                       {embedded.size(kColumns) / 8, kColumns, 4},
                       {embedded.size(kRows) / (16 * warps), kRows, 16 * warps}},
                      {{4, kColumns, 1}, {8, kRows, 1}, {warps, kRows, 16}});
  Values entries;
  for (int i = 0; i < layout.registers(); ++i) entries.push_back(embedded.entries()[2 * i]);
  return {layout, entries};
}

Tile with_odd_rows(const Tile& even_rows, int parts) {
  if (parts == 1) return even_rows;
  Values entries = even_rows.entries();
  const int run = even_rows.layout().registers();
  for (int i = 0; i < run; i += 2)
    entries.insert(entries.end(), {-even_rows.entries()[i + 1], even_rows.entries()[i]});
  return {Layout({{run, kColumns, 1}, {2, kRows, 1}},
                 {{even_rows.size(kColumns) / run, kColumns, run}, {even_rows.size(kRows), kRows, 2}}),
          entries};
}

}  // namespace qrjit::templates
