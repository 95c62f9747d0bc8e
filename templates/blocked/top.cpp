// This code runs once for a panel, and waits for the instruction cache. So it goes through its squares in
// loops.

#include "templates/blocked/top.h"

#include "codegen/tiles/dot.h"
#include "templates/blocked/sharing.h"
#include "templates/pieces/embedding.h"
#include "templates/pieces/t_factor.h"

namespace qrjit::templates {
namespace {

constexpr int kBand = 16;

}  // namespace

// A panel is published with zeros above it, up to its block's first row.
PanelTop::PanelTop(const Job& job, const Value& index, const GlobalMatrix& source)
    : k_(job.k),
      job_(job),
      width_(job.shape.width),
      parts_(job.shape.parts),
      index_(index),
      group_(k_, width_ / 16),
      v_(square()) {
  const SharedScope scope(k_);
  const int columns = job.shape.panel_columns;
  const StoredTile given =
      source.buffer_at(allocate_shared(k_, job.shape.element, width_ * columns), width_, columns);
  copy_entries_async(given, source.from(index * width_, index * columns));
  commit_copies(k_);

  const Layout layout = block_layout(k_, kBand, width_);
  const auto publish = [&](const Value& row, const Tile& band) {
    if (!job.shape.is_one_panel) store(job.v(index, index * width_ + row, kBand), band);
  };
  k_.loop(index % job.shape.block_panels * -width_, 0, kBand,
          [&](const Value& row) { publish(row, Tile::filled(k_, layout, job.shape.element, 0)); });
  wait_for_copies(k_, 0);
  sync_block(k_);
  k_.loop(0, k_.constant(Type::kI32, width_), kBand, [&](const Value& row) {
    const Tile band = unit_lower(load_embedded(given.slice(kRows, row, kBand), layout, parts_), row,
                                 job.reflectors_in(index), parts_);
    store(v_.slice(kRows, row, kBand), band);
    publish(row, band);
  });
}

// With the Gram matrix G and the multiplier M, V'V = (G'M)'M + v'v. One loop makes those three products.
StoredTile PanelTop::products_of_v(bool has_multiplier) const {
  const Layout whole = block_layout(k_, width_, width_);
  const StoredTile gram = square();
  const StoredTile multiplier = has_multiplier ? square() : v_;
  const StoredTile halfway = has_multiplier ? square() : v_;
  store(gram, load_embedded(job_.gram(1), whole, parts_));
  if (has_multiplier) store(multiplier, load(job_.multiplier(), whole));
  sync_block(k_);

  const Layout layout = group_.fragments(width_, kBand);
  k_.loop(has_multiplier ? 0 : 2, k_.constant(Type::kI32, 3), 1, [&](const Value& turn) {
    const auto in_turn = [&](const std::array<StoredTile, 3>& squares) {
      Values starts;
      for (const StoredTile& tile : squares) starts.push_back(tile.address({0, 0}).address());
      return StoredTile({pick(starts, turn), Type::kF64}, width_, width_, Format::kSwizzled);
    };
    const StoredTile left = in_turn({gram, halfway, v_}).t();
    const StoredTile right = in_turn({multiplier, multiplier, v_});
    k_.loop(group_.index() * kBand, width_, group_.count() * kBand, [&](const Value& column) {
      const TileVariable sum(Tile::filled(k_, layout, Type::kF64, 0));
      k_.loop(0, where(turn == 2, width_, column + kBand), kBand, [&](const Value& inner) {
        sum.set(dot_onto(*sum, load(left.slice(kColumns, inner, kBand), layout),
                         right.slice(kRows, inner, kBand).slice(kColumns, column, kBand)));
      });
      const StoredTile result = in_turn({halfway, gram, gram}).slice(kColumns, column, kBand);
      k_.if_then(turn == 2, [&] { sum.set(*sum + load(result, layout)); });
      store(result, *sum);
    });
    sync_block(k_);
  });
  return gram;
}

void PanelTop::store_t(const StoredTile& t, const StoredTile& products) const {
  store_t_factor(group_, t, products, job_.tau(index_), job_.reflectors_in(index_), parts_);
}

void PanelTop::publish_t(bool has_multiplier) const {
  const StoredTile products = products_of_v(has_multiplier);
  const Value place = index_ % job_.shape.block_panels;
  group_.only(0, [&] { store_t(job_.small_tile(index_ / job_.shape.block_panels, place, place), products); });
}

// Q = I - V T V', cut to the top's columns, is I + V M with M = -T v'.
void PanelTop::form_q() const {
  const StoredTile products = products_of_v(false);
  const StoredTile t = square();
  group_.only(0, [&] {
    store_t(t, products);
    group_.sync();
    const Layout layout = group_.fragments(width_, width_);
    const Tile signs = job_.with_signs(Tile::filled(k_, layout, Type::kF64, 1), 0);
    const Tile multiplier = -dot(load(t, layout), v_.t(), Entries::kUpperBlocks) * signs;
    store(job_.multiplier(), multiplier);
    store(t, multiplier);
    group_.sync();
    const Tile identity = where(row_index(k_, layout) == column_index(k_, layout), signs, 0);
    store(job_.h(), stacked(identity + dot(load(v_, layout), t, Entries::kUpperBlocks), parts_));
  });
}

}  // namespace qrjit::templates
