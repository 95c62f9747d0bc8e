// Every block of the team gets the Gram matrix and the top, and repeats the elimination.
//
// A panel may end with idle columns, which need no reflection: the one that meets the matrix's last row, and
// zero columns after it or in its place. They would make the Gram matrix singular. So each gets an entry in
// an imagined row of its own, which changes nothing for the columns before it, and its reflection is then
// undone. A panel that is triangular already fails the elimination, and stands as it is.

#include "templates/strip/gram_panel.h"

#include "codegen/tiles/dot.h"
#include "templates/pieces/reflector.h"

namespace qrjit::templates {
namespace {

// Of the smallest FP32 number.
constexpr double kLeastSquare = 0x1p-298;

// Short sums have smaller rounding errors, which can be magnified more. With up to 64 rows in a warp, a panel
// at 16 times the usual growth is still more accurate than the column loop would make it.
double growth_weight(const StripGeometry& geometry) {
  return geometry.slots * kTileRows <= 64 ? 1.0 / 16 : 1;
}

int top_bytes(int width) { return 4 * width * width; }
int tile_bytes(int width) { return 4 * width * kTileRows; }

class GramPanel {
 public:
  GramPanel(const Team& team, const StripGeometry& geometry, const std::optional<TeamReduction>& reduction,
            const Strip& strip)
      : k_(team.k),
        team_(team),
        geometry_(geometry),
        reduction_(reduction),
        strip_(strip),
        width_(geometry.width),
        warp_(k_, 1),
        holds_top_((team.rank == 0) & (team.warp < geometry.width_tiles())) {}

  Value run(const ColumnExchange& exchange, const TileVariable& taus,
            const std::function<void(const Elimination&)>& take_t) const {
    const SharedScope scope(k_, geometry_.t_fragments.offset_bytes);
    const Elimination elimination(k_, Type::kF32, width_);
    const Pointer buffer = warp_.allocate(Type::kF32, width_ * kTileRows);
    const Squares squares = gather_squares();
    const Value c = k_.thread() % width_;
    const Value square = pick(squares.pair(pair_index(c, c)), c % 2);
    const Value last_row = geometry_.sizes.rows - 1 - strip_.index() * width_;
    const Value first_idle = first_lane_with((square == 0) | (c == last_row), width_);
    const Variable succeeds(k_, false);
    k_.if_then(!any_in_block((c > first_idle) & (square != 0)), [&] {
      const Elimination::Verdict verdict = elimination.run(
          {.gram = [&](const Layout& layout) { return gram(squares, first_idle, layout); },
           .top = [&](const Layout& layout) { return load(squares.top, layout).to(Type::kF64); },
           .square = square * growth_weight(geometry_)});
      succeeds.set((verdict.first_failure == width_) & !verdict.may_lack_a_tail);
    });
    const Value reflects = uniform(*succeeds);
    k_.if_then(!reflects, [&] {
      succeeds.set(!has_tails(exchange));
      store_if(k_.thread() < width_, elimination.taus() + c, {k_.constant(Type::kF64, 0)});
      sync_block(k_);
    });
    const Value stands = uniform(*succeeds);
    k_.if_then(stands, [&] {
      k_.if_then(reflects & (first_idle < width_), [&] { undo_reflections(elimination, first_idle); });
      k_.if_else(
          reflects,
          [&] { multiply(elimination, StoredTile(buffer, kTileRows, width_, Format::kSwizzled).t()); },
          [&] { strip_.unscale(); });
      take_t(elimination);
      k_.if_then(holds_top_ & reflects, [&] { take_top(elimination); });
      taus.set(load_vector(elimination.taus(), taus.layout(), kColumns).to(Type::kF32));
    });
    sync_block(k_);
    return stands;
  }

 private:
  struct Squares {
    std::function<Values(const Value& index)> pair;  // Of the Gram matrix.
    StoredTile top;
  };

  // Of the pair that holds an entry on or below the diagonal. Rows come in twos of equal length.
  static Value pair_index(const Value& row, const Value& column) {
    return (row / 2 + row % 2) * (row / 2 + 1) + column / 2;
  }

  void store_own_gram(const Pointer& pairs) const {
    std::vector<TileVariable> bands;
    for (int first = 0; first < width_; first += 16)
      bands.emplace_back(Tile::filled(k_, warp_.fragments(16, first + 16), Type::kF64, 0));
    for (int slot = 0; slot < geometry_.slots; ++slot) {
      k_.if_then(strip_.is_in_panel(slot), [&] {
        const Tile a = to_fragments(*strip_.slot(slot)).to(Type::kF64);
        for (int first = 0; first < width_; first += 16) {
          const TileVariable& band = bands[first / 16];
          band.set(dot_onto(*band, a.slice(kRows, first, 16), a.slice(kRows, 0, first + 16).t()));
        }
      });
    }
    for (int first = 0; first < width_; first += 16) {
      const Tile band = *bands[first / 16];
      const Place<Value> origin = band.layout().origin(k_);
      for (int i = 0; i < band.layout().registers(); i += 2) {
        const Place<int> offset = band.layout().offset(i);
        if (offset[kColumns] > first + offset[kRows]) continue;
        const Value row = origin[kRows] + (first + offset[kRows]);
        store_if(offset[kColumns] < first + offset[kRows] ? Value(true) : origin[kColumns] <= origin[kRows],
                 pairs + pair_index(row, origin[kColumns]) * 2 + offset[kColumns],
                 {band.entries()[i], band.entries()[i + 1]});
      }
    }
  }

  Squares gather_squares() const {
    const SharedScope scope(k_, geometry_.t_fragments.offset_bytes);
    const int pairs = gram_pairs(width_);
    const Pointer partials = allocate_shared(k_, Type::kF64, 2 * pairs * geometry_.warps);
    const Pointer top = allocate_shared(k_, Type::kF32, width_ * width_);

    sync_block(k_);
    k_.if_then(holds_top_, [&] {
      const StoredTile columns(top, width_, width_, Format::kSwizzled);
      store(columns.t().slice(kRows, team_.warp * kTileRows, kTileRows), *strip_.slot(0));
    });
    if (reduction_) {
      sync_block(k_);
      reduction_->announce(top, width_ * width_ / 4);
    }
    store_own_gram(partials + team_.warp * (2 * pairs));
    if (reduction_) {
      // The mailbox is about to be used again.
      const Pointer heard = reduction_->hear(width_ * width_ / 4);
      k_.loop(k_.thread() * 4, width_ * width_, k_.threads() * 4,
              [&](const Value& i) { (top + i).store((heard + i).load(4)); });
    }
    sync_block(k_);

    std::function<Values(const Value&)> total = [=, this](const Value& pair) {
      return combine_vectors(partials + pair * 2, geometry_.warps, 2 * pairs, 2, std::plus<>());
    };
    const Pointer sums = allocate_shared(k_, Type::kF64, reduction_ ? 0 : 2 * pairs);
    const TeamReduction::Round round = {pairs, Type::kF64};
    k_.loop(k_.thread(), pairs, k_.threads(), [&](const Value& pair) {
      reduction_ ? reduction_->offer(round, pair, total(pair)) : (sums + pair * 2).store(total(pair));
    });
    if (reduction_) {
      total = reduction_->collect(round, std::plus<>());
    } else {
      sync_block(k_);
      total = [=](const Value& pair) { return (sums + pair * 2).load(2); };
    }
    return {total, StoredTile(top, width_, width_, Format::kSwizzled).t()};
  }

  Value has_tails(const ColumnExchange& exchange) const {
    Value has_own = false;
    for (int slot = 0; slot < geometry_.slots; ++slot) {
      const Tile tails = where(Diagonal::of(geometry_, strip_, slot).below, *strip_.slot(slot), 0);
      has_own = (strip_.is_in_panel(slot) & any_nonzero(tails.entries())) | has_own;
    }
    const Tile flags = Tile::filled(k_, strip_.row_layout(), Type::kF32, has_own.to(Type::kF32));
    return any_lane(exchange.largest(flags).entries()[0] != 0);
  }

  // With the imagined rows. An entry there is as large as the rest of its column, and not zero.
  Tile gram(const Squares& squares, const Value& first_idle, const Layout& layout) const {
    const Place<Value> origin = layout.origin(k_);
    Values entries;
    for (int i = 0; i < layout.registers(); i += 2) {
      const auto [row, column] = layout.offset(i);
      // Above the diagonal any numbers will do.
      Values pair = column > row
                        ? Values(2, k_.constant(Type::kF64, 0))
                        : squares.pair(pair_index(origin[kRows] + row, origin[kColumns]) + column / 2);
      for (int half = 0; half < 2 && column == row; ++half) {
        const Value is_idle =
            (origin[kRows] == origin[kColumns] + half) & (origin[kRows] >= first_idle - row);
        pair[half] = where(is_idle, fma(pair[half], 2, kLeastSquare), pair[half]);
      }
      entries.insert(entries.end(), pair.begin(), pair.end());
    }
    return {layout, entries};
  }

  // A reflection turns alpha into beta, with tau = 1 - alpha / beta.
  void undo_reflections(const Elimination& elimination, const Value& first) const {
    const Value j = k_.thread();
    sync_block(k_);
    k_.if_then((j >= first) & (j < width_), [&] {
      const Pointer tau = elimination.taus() + j;
      const Pointer diagonal = elimination.triangle().address({j, j});
      diagonal.store(fma(-tau.load(), diagonal.load(), diagonal.load()));
      tau.store(k_.constant(Type::kF64, 0));
    });
    sync_block(k_);
  }

  // V' = inv(U)' A'. A tile passes through `buffer` to become the right factor.
  void multiply(const Elimination& elimination, const StoredTile& buffer) const {
    std::vector<Tile> bands;
    for (int first = 0; first < width_; first += 16) {
      const Layout layout = warp_.fragments(16, first + 16);
      const Tile band =
          load(elimination.packed().t().slice(kRows, first, 16).slice(kColumns, 0, first + 16), layout);
      bands.push_back(where(column_index(k_, layout) <= row_index(k_, layout) + first, band, 0));
    }
    const Tile inverse_scales = strip_.inverse_scales();
    const auto finish = [&](const TileVariable& tile, const Value& is_in_panel) {
      k_.if_else(
          is_in_panel,
          [&] {
            sync_warp(k_);
            store(buffer, to_fragments(*tile));
            sync_warp(k_);
            Values v;
            for (const Tile& band : bands) {
              const Values part =
                  dot(band, buffer.slice(kRows, 0, band.size(kColumns))).to(Type::kF32).entries();
              v.insert(v.end(), part.begin(), part.end());
            }
            tile.set(from_fragments({warp_.fragments(width_, kTileRows), v}));
          },
          [&] { tile.set(scale_columns(*tile, inverse_scales)); });
    };
    if (!geometry_.is_compact()) {
      for (int slot = 0; slot < geometry_.slots; ++slot) finish(strip_.slot(slot), strip_.is_in_panel(slot));
      return;
    }
    strip_.loop_over_slots([&](const Value& slot, const Value& is_in_panel) {
      const TileVariable tile(*strip_.slot(0));
      strip_.with_slot(slot, [&](int held) { tile.set(*strip_.slot(held)); });
      finish(tile, is_in_panel);
      strip_.with_slot(slot, [&](int held) { strip_.slot(held).set(*tile); });
    });
  }

  void take_top(const Elimination& elimination) const {
    const Tile inverse_scales = strip_.inverse_scales();
    const Place<Value> origin = strip_.origin();
    strip_.slot(0).set(Tile::of(strip_.slot(0).layout(), [&](int row, int column) {
      const Place<int> offset = {row, column};
      const Value is_below = origin[kRows] - origin[kColumns] > offset[kColumns] - offset[kRows];
      const Pointer entry = where(is_below, elimination.packed().address(origin, offset),
                                  elimination.triangle().address(origin, offset));
      return entry.load().to(Type::kF32) * where(is_below, 1, inverse_scales.at(0, column));
    }));
  }

  Kernel& k_;
  const Team& team_;
  const StripGeometry& geometry_;
  const std::optional<TeamReduction>& reduction_;
  const Strip& strip_;
  int width_;
  Group warp_;
  Value holds_top_;
};

}  // namespace

int gram_panel_smem_bytes(int width, int warps) {
  return std::max(round_up(16 * gram_pairs(width) * warps, 128) + top_bytes(width) + 16 * gram_pairs(width),
                  Elimination::smem_bytes(width) + warps * tile_bytes(width));
}

Value try_gram_panel(const Team& team, const StripGeometry& geometry,
                     const std::optional<TeamReduction>& reduction, const ColumnExchange& exchange,
                     const Strip& strip, const TileVariable& taus,
                     const std::function<void(const Elimination&)>& take_t) {
  return GramPanel(team, geometry, reduction, strip).run(exchange, taus, take_t);
}

}  // namespace qrjit::templates
