#include "templates/wide/peel.h"

#include "codegen/groups/crew.h"
#include "templates/pieces/elimination.h"
#include "templates/pieces/reflector.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;

// The first column from its second row on.
struct Tail {
  Tail(const MatrixBatch& batch, const Value& matrix, const Value& rows)
      : column(batch.of(matrix, rows + 1, rows).from(1, 0)) {}

  Pointer top() const { return column.from(-1, 0).start; }
  Value load(const Value& i) const { return load_if(i < column.size[kRows], column.from(i, 0).start, 1)[0]; }
  void store(const Value& i, const Value& x) const {
    store_if(i < column.size[kRows], column.from(i, 0).start, {x});
  }

  GlobalMatrix column;
};

// The row above a strip.
GlobalMatrix row_above(const MatrixBatch& batch, const WideParameters& p, const WideTask& task) {
  return batch.of(task.matrix, task.rows, where(task.rows > 0, p.n + 1, 0)).from(0, task.strip * kWidth + 1);
}

void peel(Kernel& k, const WideLaunch& launch, const PeelParameters& p, const Crew& crew,
          const Value& matrix) {
  const Problem& problem = launch.problem;
  const Tail a(p.input, matrix, p.m);
  const Tile row = row_index(k, Layout::runs(1, launch.geometry.held_rows(), k.threads(), 1).t());
  const Tile x = map([&](const Value& i) { return a.load(i); }, row).to(Type::kF64);
  const Value alpha = a.top().load();
  const Value squares = crew.reduce({reduce((x * x).entries(), std::plus<>())}, std::plus<>())[0];
  const Reflector h(alpha.to(Type::kF64), squares);
  const Value tau = where(h.reflects(), h.pivot() * reciprocal(-h.beta()), 0).to(Type::kF32);
  const Value beta = where(h.reflects(), h.beta().to(Type::kF32), alpha);
  const Tile v = (x * where(h.reflects(), reciprocal(h.pivot()), 0)).to(Type::kF32);

  const Value is_first = k.thread() == 0;
  const auto write = [&](const Tail& to, const Value& top, const Tile& below) {
    store_if(is_first, to.top(), {top});
    for_each([&](const Value& i, const Value& entry) { to.store(i, entry); }, row, below);
  };
  const Pointer published = p.peeled(matrix);
  scatter(published, row, v);
  store_if(is_first, published + launch.geometry.held_rows(), {tau, beta});
  const Value sign =
      problem.positive ? where(beta < 0, k.constant(Type::kF32, -1), 1) : k.constant(Type::kF32, 1);
  write(Tail(p.output, matrix, p.output_rows), beta * sign,
        launch.writes_r() ? Tile::filled(k, v.layout(), Type::kF32, 0) : v);
  if (!launch.writes_r()) store_if(is_first, p.tau.of(matrix), {tau});
  if (launch.geometry.q_strips > 0) write(Tail(p.q, matrix, p.m), (1 - tau) * sign, v * -(tau * sign));
}

}  // namespace

PeelParameters::PeelParameters(Signature s, const WideLaunch& launch) : WideParameters(s, launch) {
  if (launch.geometry.q_strips > 0)
    q = s.matrices("q", Type::kF32, Argument::Kind::kOutput, launch.problem.h, launch.first_matrix);
}

// A block holds a matrix's column, in FP64, where no square overflows or underflows.
void peel_first_columns(Kernel& k, const WideLaunch& launch) {
  const PeelParameters p(Signature(k), launch);
  const Crew crew(k, k.threads());
  k.if_then(!p.selection.skips(p.selection.wait_for_marks(), k.block()),
            [&] { peel(k, launch, p, crew, k.block()); });
}

PeeledReflector::PeeledReflector(const WideWorker& worker, const WideTask& task)
    : worker_(worker),
      task_(task),
      holds_row_((worker.team.rank() == 0) & (worker.group.index() == 0)),
      column_(map([](const Value& i) { return pinned(i); }, row_index(worker.k, worker.layout))),
      row_(Tile::filled(worker.k, worker.layout, Type::kF32, 0)) {
  const WideParameters& p = worker.parameters;
  if (!worker.launch.forms_q) {
    const GlobalMatrix above = row_above(p.input, p, task);
    row_ = map(
        [&](const Value& j) {
          return load_if(holds_row_ & (j < above.size[kColumns]), above.from(0, j).start, 1)[0];
        },
        column_);
  }
  const Pointer published = p.peeled(task.matrix);
  tau_and_beta_ = (published + worker.launch.geometry.held_rows()).load(2);
  for (int slot = 0; slot < worker.launch.geometry.slots; ++slot)
    v_.push_back(
        load_vector(published + worker.in_strip(worker.tile_in(slot)) * kWidth, worker.layout, kColumns));
}

void PeeledReflector::apply(const WideStrip& strip, const Tile& scales, const Tile& inverse_scales) const {
  const WideWorker& worker = worker_;
  const Tile row = row_ * scales;
  sync_block(worker.k);
  scatter(worker.team.own(worker.column_room), column_,
          own_dots(tiles_of(strip), v_).to(Type::kF64) + row.to(Type::kF64));
  worker.team.reduce(worker.column_room, std::plus<>());
  const Tile w =
      (gather(worker.column_room.totals, column_) * tau_and_beta_[0].to(Type::kF64)).to(Type::kF32);
  for (size_t slot = 0; slot < strip.size(); ++slot)
    strip[slot].set(map([](const Value& x, const Value& y, const Value& c) { return fma(-x, y, c); }, w,
                        v_[slot], *strip[slot]));

  Tile result = (row - w) * inverse_scales;
  if (worker.launch.problem.positive && !worker.launch.forms_q)
    result = where(tau_and_beta_[1] < 0, -result, result);
  const GlobalMatrix above = row_above(worker.parameters.output, worker.parameters, task_);
  const Value writes = holds_row_ & (worker.layout.origin(worker.k)[kColumns] == 0);
  for_each(
      [&](const Value& j, const Value& entry) {
        store_if(writes & (j < above.size[kColumns]), above.from(0, j).start, {entry});
      },
      column_, result);
}

}  // namespace qrjit::templates
