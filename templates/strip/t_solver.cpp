// The warps share the columns of T', and hold them in blocks of eight rows, as a right factor. Each step
// finishes two rows, and adds their multiples to the rows still to come.
//
// That is the recurrence of LAPACK's larft, which leaves T inv(T) close to I. Solving for the columns of T
// leaves inv(T) T so instead, and then Q'C has up to 100 times LAPACK's error in steeply graded rows.

#include "templates/strip/t_solver.h"

namespace qrjit::templates {
namespace {

constexpr int kBlock = 8;

// Both squares are laid out as right factors.
Tile transposed(const Tile& square) {
  const Value own_column = square.layout().origin(square.kernel())[kColumns];
  return map(
      [&](const Value& row) {
        const Value lane = row * 4 + own_column / 2;
        return where(own_column % 2 == 0, shuffle(square.at(0, 0), lane), shuffle(square.at(1, 0), lane));
      },
      row_index(square.kernel(), square.layout()));
}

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

void TSolver::substitute_pair(std::vector<Tile>& blocks, int pair) const {
  const int own = 2 * pair / kBlock;
  const Layout layout = blocks[own].layout();
  const Tile row = row_index(team_.k, layout);
  const std::array rows = {2 * pair, 2 * pair + 1};

  const Value between = multipliers(own).address({0, 0}, {rows[0], rows[1] % kBlock}).load();
  const Tile first = repeat_row(blocks[own], rows[0] % kBlock);
  const std::array finished = {first,
                               map(codegen::fma, between, first, repeat_row(blocks[own], rows[1] % kBlock))};
  for (int block = own; block < std::ssize(blocks); ++block) {
    for (int turn = 0; turn < 2; ++turn) {
      const Tile factors = load_vector(multipliers(block).address({0, 0}, {rows[turn], 0}), layout, kRows);
      const Tile sum = map(codegen::fma, factors, finished[turn], blocks[block]);
      const int done = rows[turn] % kBlock;
      blocks[block] = block == own ? where(row > done, sum, blocks[block]) : sum;
    }
  }
}

// Halves want T times their scale, and it has that from the start.
void TSolver::write(const PanelStore& store, const Value& panel, Direction direction) const {
  const int width = geometry_.width;
  team_.share({width, width}, {width, kBlock}, [&](const Place<Value>& corner, const Place<int>& size) {
    const Layout layout = Layout::right_fragments(kBlock, size[kColumns]);
    const Tile diagonal =
        load_vector(taus_ + corner[kColumns], layout, kColumns) * store.t(panel, direction).scale();
    const Tile distance = column_index(team_.k, layout) + corner[kColumns] - row_index(team_.k, layout);
    std::vector<Tile> blocks;
    for (int row = 0; row < width; row += kBlock) blocks.push_back(where(distance == row, diagonal, 0));
    for (int pair = 0; pair < width / 2; ++pair) substitute_pair(blocks, pair);

    const auto square_of = [&](Direction its, const Value& row, const Value& column) {
      return StoredFactor(store.t(panel, its).tile())
          .slice(kRows, row, kBlock)
          .slice(kColumns, column, kBlock);
    };
    for (int row = 0; row < width; row += kBlock) {
      for (int column = 0; column < size[kColumns]; column += kBlock) {
        const Tile square = blocks[row / kBlock].slice(kColumns, column, kBlock);
        const Value first = corner[kColumns] + column;
        if (direction == Direction::kForward)
          codegen::store(square_of(direction, first, row), transposed(square));
        if (direction == Direction::kBackward || geometry_.t_copies == 2)
          codegen::store(square_of(Direction::kBackward, row, first), square);
      }
    }
  });
}

}  // namespace qrjit::templates
