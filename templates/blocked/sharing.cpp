#include "templates/blocked/sharing.h"

#include "codegen/groups/stream.h"

namespace qrjit::templates {
namespace {

constexpr int kChoiceBits = 10;
constexpr int kMaxChoice = (1 << kChoiceBits) - 1;

// Each lane offers a choice and its cost. Of those that cost about the same, the smallest wins.
Value cheapest(const Value& choice, const Value& cost) {
  Value key = (cost.bits_as(Type::kI32) & ~kMaxChoice) | choice;
  for (int mask = 1; mask < 32; mask *= 2) key = min(key, shuffle_xor(key, mask));
  return uniform(key & kMaxChoice);
}

Value real(const Value& x) { return x.to(Type::kF32); }

}  // namespace

Span share(const Value& count, const Value& part, const Value& parts) {
  const Value least = count / parts;
  const Value larger = count - least * parts;
  const Value begin = least * part + min(part, larger);
  return {begin, begin + least + (part < larger).to(Type::kI32)};
}

void for_row_tiles(const Job& job, const GlobalMatrix& matrix, const Span& tiles, int rows, int buffers,
                   const std::function<void(const Value&, const StoredTile&)>& body,
                   const Kernel::Body& meanwhile) {
  const Group& group = job.group;
  const auto first_row = [&](const Value& i) {
    return (tiles.begin + group.index() + i * group.count()) * rows;
  };
  Stream(group, job.shape.element, rows, job.shape.panel_columns, buffers)
      .run((tiles.size() + group.count() - 1 - group.index()) / group.count(),
           [&](const Value& i) { return matrix.from(first_row(i), 0); },
           [&](const Value& i, const StoredTile& tile) { body(first_row(i), tile); }, meanwhile);
}

Value row_splits(const Value& units, const Value& chunks, const Value& workers, const Value& most,
                 int overhead) {
  const Value rounds = lane_index(units.kernel()) + 1;
  const Value splits = max(min(min(rounds * workers / max(units, 1), kMaxChoice), min(chunks, most)), 1);
  return cheapest(splits,
                  real(ceil_div(units * splits, workers)) * real(ceil_div(chunks, splits) + overhead));
}

// Costs are in products of two tiles, as measured on an H100. The panels' chain takes a time that more blocks
// do not shorten. Without halves a product is slower, and a block of panels half as wide.
Value panel_workers(const Job& job, const Value& rows, const Value& far_columns) {
  constexpr double kFarStart = 60;
  const BlockedShape& shape = job.shape;
  const double chain_per_panel = is_split(shape.format) ? 60 : 45;
  const double work_per_panel = shape.format == Format::kHalves ? 6.5 : 2.3;
  const Value& team = job.parameters.team;
  // Up to 94% of the team, and closer together where they are few.
  const Value workers = max((lane_index(job.k) + 1) * (lane_index(job.k) + 9) * team / 1400, 1);
  const Value chunks = real(ceil_div(rows, shape.width));
  const double chain = chain_per_panel * shape.block_panels;
  const Value panel_work = chunks * (work_per_panel * shape.block_panels * (shape.block_panels + 2));
  const Value far_work =
      chunks * real(ceil_div(far_columns, BlockedShape::kTaskColumns)) * (4 * shape.block_panels);
  const Value cost = max(chain + panel_work * approximate_reciprocal(real(workers)),
                         kFarStart + far_work * approximate_reciprocal(real(max(team - workers, 1))));
  return where(far_columns > 0, cheapest(workers, cost), team);
}

int piece_rows(Type element, int columns) {
  return 32 * BlockedShape::kWarps * 16 / size_bytes(element) / columns;
}

Layout block_layout(const Kernel& k, int rows, int columns) {
  return Layout::runs(rows, columns, k.threads(), std::min(2, rows * columns / k.threads()));
}

// Many loads are in flight together, since their latency is all that this takes.
Tile sum_parts(const StoredTile& first, const Value& stride, const Value& count) {
  constexpr int kTogether = 16;
  Kernel& k = first.kernel();
  const int run = first.size(kRows) * first.size(kColumns) / k.threads();
  const Layout layout = Layout::runs(first.size(kRows), first.size(kColumns), k.threads(), run);
  const TileVariable total(Tile::filled(k, layout, first.element(), 0));
  k.loop(0, count, kTogether, [&](const Value& part) {
    std::vector<Tile> parts;
    for (int i = 0; i < kTogether; ++i)
      parts.push_back(load(first.next(part * stride).next(stride * i), layout,
                           Tile::filled(k, layout, Type::kBool, part + i < count)));
    total.set(*total +
              map_entries(parts, [](const Values& entries) { return reduce(entries, std::plus<>()); }));
  });
  return *total;
}

}  // namespace qrjit::templates
