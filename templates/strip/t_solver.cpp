// The warps share T's columns, and hold them in blocks of eight rows, already as a right factor. Each step
// finishes two rows, and adds their multiples to the rows still to come.

#include "templates/strip/t_solver.h"

namespace qrjit::templates {
namespace {

constexpr int kBlock = 8;

}  // namespace

TSolver::TSolver(const Team& team, const StripGeometry& geometry, const Tile& taus)
    : team_(team), geometry_(geometry), taus_(geometry.taus.in(team.k)) {
  team.k.if_then((team.warp == 0) & (taus.layout().origin(team.k)[kRows] == 0),
                 [&] { scatter(taus_, column_index(team.k, taus.layout()), taus); });
}

StoredTile TSolver::multipliers(const Value& block) const {
  return StoredTile(geometry_.w_fragments.in(team_.k), geometry_.width, kBlock).next(block);
}

void TSolver::take(const Place<Value>& corner, const Tile& piece) const {
  store(multipliers(corner[kColumns] / kBlock).slice(kRows, corner[kRows], piece.size(kRows)),
        -piece * load_vector(taus_ + corner[kColumns], piece.layout(), kColumns));
}

void TSolver::substitute_pair(std::vector<Tile>& blocks, int pair, Direction direction) const {
  const bool upwards = direction == Direction::kForward;
  const int own = 2 * pair / kBlock;
  const Layout layout = blocks[own].layout();
  const Tile row = row_index(team_.k, layout);
  const std::array rows = {2 * pair + (upwards ? 1 : 0), 2 * pair + (upwards ? 0 : 1)};

  const Value between = multipliers(own).address({0, 0}, {rows[0], rows[1] % kBlock}).load();
  const Tile first = repeat_row(blocks[own], rows[0] % kBlock);
  const std::array finished = {first,
                               map(codegen::fma, between, first, repeat_row(blocks[own], rows[1] % kBlock))};
  for (int block = own; block >= 0 && block < std::ssize(blocks); block += upwards ? -1 : 1) {
    for (int turn = 0; turn < 2; ++turn) {
      const Tile factors = load_vector(multipliers(block).address({0, 0}, {rows[turn], 0}), layout, kRows);
      const Tile sum = map(codegen::fma, factors, finished[turn], blocks[block]);
      const int done = rows[turn] % kBlock;
      blocks[block] = block == own ? where(upwards ? row < done : row > done, sum, blocks[block]) : sum;
    }
  }
}

// Halves want T times their scale, and it has that from the start.
void TSolver::write(const StoredFactor& to, Direction direction) const {
  const int width = geometry_.width;
  team_.share({width, width}, {width, kBlock}, [&](const Place<Value>& corner, const Place<int>& size) {
    const Layout layout = Layout::right_fragments(kBlock, size[kColumns]);
    const Tile diagonal = load_vector(taus_ + corner[kColumns], layout, kColumns) * to.scale();
    const Tile distance = column_index(team_.k, layout) + corner[kColumns] - row_index(team_.k, layout);
    std::vector<Tile> blocks;
    for (int row = 0; row < width; row += kBlock) blocks.push_back(where(distance == row, diagonal, 0));

    for (int turn = 0; turn < width / 2; ++turn)
      substitute_pair(blocks, direction == Direction::kForward ? width / 2 - 1 - turn : turn, direction);

    const StoredFactor own(to.tile().slice(kColumns, corner[kColumns], size[kColumns]));
    for (int row = 0; row < width; row += kBlock) store(own.slice(kRows, row, kBlock), blocks[row / kBlock]);
  });
}

}  // namespace qrjit::templates
