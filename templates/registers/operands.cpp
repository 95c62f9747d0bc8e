#include "templates/registers/operands.h"

#include <bit>

namespace qrjit::templates::registers {
namespace {

using Kind = Argument::Kind;

constexpr int kSectorBytes = 32;

int64_t in_parts(int64_t stride, int parts) { return stride == kByTable ? stride : stride * parts; }

}  // namespace

Number converted(Number x, Type type) {
  for (Value& part : x.parts) part = part.to(type);
  return x;
}

NumberMatrix NumberBatch::of(const Value& matrix, const Value& rows, const Value& columns) const {
  const bool by_rows = of_parts.contiguous_axis == kColumns;
  return {of_parts.of(matrix, by_rows ? rows : rows * parts, by_rows ? columns * parts : columns), parts};
}

Parameters::Parameters(Signature signature, const Problem& problem, int64_t first, int64_t count)
    : sizes(signature, problem), batch(signature.integer("batch", count)) {
  const Type part = value_type(problem.scalar);
  const int parts = problem.complex ? 2 : 1;
  const auto matrices = [&](const char* name, Kind buffer, const Storage& storage) {
    const Storage of_parts{storage.order, storage.ld * parts, in_parts(storage.batch_stride, parts)};
    return NumberBatch{signature.matrices(name, part, buffer, of_parts, first), parts};
  };
  const auto packed = [&](const std::string& name, Type element, Kind buffer) {
    return PackedArray{signature.pointer(name, element, {buffer}),
                       signature.integer(name + "_first", first, Type::kI64)};
  };

  a = matrices("a", Kind::kInput, problem.a);
  h = matrices("h", Kind::kOutput, problem.h);
  const bool solves = problem.operation == Operation::kLeastSquares;
  if (solves || problem.operation == Operation::kOrmqr) c = matrices("c", Kind::kOperand, problem.c);
  if (solves) {
    status = signature.vectors("status", Type::kI32, Kind::kStatus, problem.status_stride, first);
    residuals = packed("residuals", part, Kind::kResiduals);
  } else if (problem.operation == Operation::kQr) {
    r = matrices("r", Kind::kR, problem.r);
  } else {
    tau = signature.vectors("tau", part, Kind::kTau, in_parts(problem.tau_stride, parts), first);
  }
  if (!problem.pivoting) return;
  pivots = packed("pivots", Type::kI32, Kind::kPivots);
  leading = packed("leading", Type::kI32, Kind::kLeading);
}

Assignment::Assignment(const Geometry& geometry, const Value& batch) {
  Kernel& k = batch.kernel();
  const Value crew = k.block() * geometry.crews_per_block() + k.thread() / geometry.lanes;
  matrix = min(crew / geometry.crews, batch - 1);
  in_batch = crew / geometry.crews < batch;
  first_column = crew % geometry.crews * geometry.lanes;
}

Assignment Assignment::only_if(const Value& condition) const {
  Assignment result = *this;
  result.in_batch = in_batch & condition;
  return result;
}

void with_column_runs(const NumberMatrix& matrix, int rows, const std::function<void(int run)>& body) {
  matrix.contiguous_axis() == kRows ? matrix.with_widest_runs(rows, body) : body(1);
}

NumberTile load_columns(const NumberMatrix& from, const Geometry& geometry, int slots) {
  const Layout layout = geometry.layout(geometry.rows, slots);
  Number zero = Number::from_real(from.of_parts.ld.kernel().constant(geometry.part, 0), geometry.parts);
  const NumberTileVariable columns({layout, [&](int, int) { return zero; }});
  with_column_runs(from, geometry.rows, [&](int run) {
    const NumberTile loaded = load(from, geometry.layout(geometry.rows, slots, from.contiguous_axis()), run);
    columns.set(
        {layout, [&](int row, int column) { return converted(loaded.at(row, column), geometry.part); }});
  });
  return *columns;
}

void store_columns(const NumberMatrix& to, const Geometry& geometry, const NumberTile& tile) {
  const Layout layout =
      geometry.layout(tile.size(kRows), tile.size(kColumns) / geometry.lanes, to.contiguous_axis());
  with_column_runs(to, tile.size(kRows), [&](int run) {
    store(to,
          {layout,
           [&](int row, int column) { return converted(tile.at(row, column), to.of_parts.start.element()); }},
          run);
  });
}

void store_coalesced(const NumberMatrix& to, const Geometry& geometry, const Place<int>& size,
                     const EntryAt& entry) {
  Kernel& k = to.of_parts.ld.kernel();
  const Axis along = to.contiguous_axis();
  const Type part = to.of_parts.start.element();
  to.with_widest_runs(size[along], [&](int run) {
    // As many lanes share a line as divide it, but enough for a sector.
    const int runs = size[along] / run;
    const int per_sector =
        std::min<int>(kSectorBytes / (run * to.parts * size_bytes(part)), std::bit_ceil<unsigned>(runs));
    const int across = std::min(std::max(runs & -runs, per_sector), geometry.lanes);
    const int down = geometry.lanes / across;
    const Layout layout({{run, along, 1},
                         {ceil_div(runs, across), along, across * run},
                         {ceil_div(size[other(along)], down), other(along), down}},
                        {{across, along, run}, {down, other(along), 1}});
    const Place<Value> origin = layout.origin(k);
    store(to,
          {layout,
           [&](int row, int column) {
             const Value is_inside =
                 (origin[kRows] < size[kRows] - row) & (origin[kColumns] < size[kColumns] - column);
             return converted(entry(origin[kRows] + row, origin[kColumns] + column, is_inside), part);
           }},
          run);
  });
}

}  // namespace qrjit::templates::registers
