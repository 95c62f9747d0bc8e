#include "templates/wide/worker.h"

#include "templates/compose/row_marks.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;
// A warp moves so many lines of a buffer at a time.
constexpr int kLines = 16;

// It has less of the Gram matrix to make than others.
constexpr int kDrawingWarp = 5;

WideTask agreed(const WideTask& task) {
  return {uniform(task.matrix), uniform(task.strip), uniform(task.rows)};
}

GlobalMatrix lines_of(const GlobalMatrix& tile, const Value& first) {
  return tile.contiguous_axis == kRows ? tile.from(0, first) : tile.from(first, 0);
}

StoredTile buffer_of(const MatrixBatch& batch, const Pointer& memory, int lines) {
  const StoredTile tile(memory, lines, kWidth, Format::kSwizzled);
  return batch.contiguous_axis == kRows ? tile.t() : tile;
}

}  // namespace

WideParameters::WideParameters(Signature s, const WideLaunch& launch)
    : selection(s, launch.problem, launch.first_matrix),
      tile_elements(launch.geometry.published_tile_elements()) {
  using Kind = Argument::Kind;
  const Problem& problem = launch.problem;
  const WideGeometry& geometry = launch.geometry;
  const int64_t first = launch.first_matrix;
  input = s.matrices("a", Type::kF32, Kind::kInput, problem.a, first);
  output = launch.writes_r() ? s.matrices("r", Type::kF32, Kind::kR, problem.r, first)
                             : s.matrices("h", Type::kF32, Kind::kOutput, problem.h, first);
  if (problem.operation == Operation::kGeqrf || problem.positive)
    tau = s.vectors("tau", Type::kF32, Kind::kTau, problem.tau_stride, first);
  batch = s.integer("batch", launch.batch);
  // No strip of Q waits for another, so all those of a matrix run together and share its V in the L2 cache.
  window = s.integer("window", geometry.window(launch.batch, launch.forms_q ? launch.strips() : 1));
  strips = s.integer("strips", launch.strips());
  const auto size = [&](const char* name, int64_t whole) { return s.integer(name, whole - geometry.peeled); };
  m = size("m", problem.m);
  n = size("n", launch.forms_q ? problem.q_columns() : problem.n);
  output_rows = size("output_rows", launch.writes_r() ? problem.r_rows() : problem.m);
  reflectors = size("reflectors", reflector_count(problem));
  published_panels = s.integer("published_panels", geometry.published_panels);
  published_tiles = s.integer("published_tiles", geometry.published_tiles());
  counters = s.pointer("counters", Type::kI32, {Kind::kWorkspace, launch.counters_offset_bytes});
  teams = s.pointer("teams", Type::kI32, {Kind::kWorkspace, launch.teams_offset_bytes});
  panels = s.pointer("panels", Type::kF32, {Kind::kWorkspace, launch.panels_offset_bytes});
}

void WideTaskVariable::set(const WideTask& task) const {
  matrix.set(task.matrix);
  strip.set(task.strip);
  rows.set(task.rows);
}

WideWorker::WideWorker(Kernel& kernel, const WideLaunch& its_launch)
    : k(kernel),
      launch(its_launch),
      parameters(Signature(k), launch),
      group(k, WideGeometry::kGroupWarps),
      layout(group.fragments(kWidth, kWidth)),
      feed(group, launch.geometry.feed_depth()),
      team(group, launch.geometry.team, mailroom()),
      column_room(team.allocate(Type::kF64, kWidth)),
      inverse_scales(allocate_shared(k, Type::kF32, kWidth)),
      buffers_(allocate_shared(k, Type::kF32, 0)),
      any_marked_(parameters.selection.wait_for_marks()) {}

void WideWorker::run(const Work& work) const {
  k.if_then(!parameters.selection.takes_none(any_marked_), [&] { take_tasks(work); });
}

// The first turn has nothing to write out, and the last nothing to fetch.
void WideWorker::take_tasks(const Work& work) const {
  announce(draw());
  team.sync();
  const WideTaskVariable done(k);
  const WideTaskVariable next(k);
  next.set(announced());
  k.while_do(
      [&] {
        const WideTask task = agreed(*next);
        swap(*done, task);
        done.set(task);
        return uniform(task.matrix < parameters.batch);
      },
      [&] {
        const Variable published(parameters.published_panels);
        if (!launch.forms_q) feed.in_first_warp([&] { published.set(published_panels(*done.matrix)); });
        wait_for_copies(k, 0);
        next.set(work(*done, *published));
        done.matrix.set(uniform(*done.matrix));  // Otherwise ptxas keeps a second copy through the updates.
      });
  wait_for_copies(k, 0);
  team.sync();
}

// Each block of a team adds one to the count for each panel.
Value WideWorker::published_panels(const Value& matrix) const {
  const Value arrived = uniform(load_acquire(arrivals(matrix)));
  fence_async_proxy(k, Space::kGlobal);
  return arrived / team.blocks();
}

Value WideWorker::draws() const { return (team.rank() == 0) & (warp_index(k) == kDrawingWarp); }

Value WideWorker::draw() const {
  const Variable ticket(k, 0);
  k.if_then(draws() & (lane_index(k) == 0), [&] { ticket.set(fetch_add(parameters.counters, 1)); });
  return *ticket;
}

void WideWorker::announce(const Value& ticket) const {
  k.if_then(draws(), [&] {
    const WideTask task = task_of(ticket);
    store_if(lane_index(k) == 0, team_words() + WideGeometry::kTaskWord,
             {task.matrix, task.strip, task.rows, task.rows});
  });
}

WideTask WideWorker::announced() const {
  const Values words = (team_words() + WideGeometry::kTaskWord).load(4);
  return {words[0], words[1], words[2]};
}

// The matrices of a window take turns, strip by strip. Q's last strips have the most to do, and go first.
WideTask WideWorker::task_of(const Value& drawn) const {
  const WideParameters& p = parameters;
  const Value ticket = uniform(drawn);
  const Value first = ticket / (p.window * p.strips) * p.window;
  const Value size = max(min(p.batch - first, p.window), 1);
  const Value turn = (ticket - first * p.strips) / size;
  const Value matrix = min(first + ticket - first * p.strips - turn * size, p.batch - 1);
  const Value is_left = ticket < p.batch * p.strips;
  return {where(is_left, matrix, p.batch), launch.forms_q ? p.strips - 1 - turn : turn,
          where(is_left & !p.selection.skips(any_marked_, matrix), p.m, 0)};
}

GlobalMatrix WideWorker::strip_of(const MatrixBatch& batch, const WideTask& task) const {
  const int peeled = launch.geometry.peeled;
  return batch.of(task.matrix, task.rows + peeled, parameters.n + peeled)
      .from(peeled, task.strip * kWidth + peeled);
}

GlobalMatrix WideWorker::input_of(const WideTask& task) const {
  return strip_of(parameters.input, {min(task.matrix, parameters.batch - 1), task.strip, task.rows});
}

// Larger teams wait for few of their strips, and were measured to lose by it.
void WideWorker::prefetch_strip(const WideTask& task) const {
  if (team.blocks() > 1) return;
  const GlobalMatrix strip = input_of(task);
  for (int tile = 0; tile < tiles(); ++tile)
    prefetch(strip.from(in_strip(k.constant(Type::kI32, tile)) * kWidth, 0), kWidth, kWidth);
}

StoredTile WideWorker::arrived(const Value& tile) const {
  return buffer_of(parameters.input, buffers_, kWidth).next(tile);
}

StoredTile WideWorker::leaving(const Value& tile) const {
  return buffer_of(parameters.output, buffers_, kWidth).next(tile);
}

// A warp writes out a few lines of a buffer, and starts to fetch the next strip's in their place.
void WideWorker::swap(const WideTask& done, const WideTask& next) const {
  constexpr int kParts = kWidth / kLines;
  const WideParameters& p = parameters;
  const GlobalMatrix from = input_of(next);
  const GlobalMatrix to = strip_of(p.output, {done.matrix, done.strip, min(done.rows, p.output_rows)});
  k.loop(warp_index(k), tiles() * kParts, k.warps(), [&](const Value& part) {
    const auto its_lines = [&](const GlobalMatrix& strip) {
      return lines_of(strip.from(in_strip(part / kParts) * kWidth, 0), part % kParts * kLines);
    };
    k.if_then(done.rows > 0,
              [&] { copy(its_lines(to), buffer_of(p.output, buffers_, kLines).next(part), 32); });
    sync_warp(k);
    if (!launch.forms_q) copy_async(buffer_of(p.input, buffers_, kLines).next(part), its_lines(from), 32);
  });
  commit_copies(k);
}

Value WideWorker::is_near_step(const Value& mark, const Value& panel) const {
  const int peeled = launch.geometry.peeled;
  const Value first = panel * kWidth + peeled;
  return templates::is_near_step(mark, first, first + kWidth, parameters.reflectors + peeled);
}

Pointer WideWorker::team_words() const {
  return parameters.teams + k.block() / launch.geometry.team * launch.geometry.team_words();
}

std::optional<Mailroom> WideWorker::mailroom() const {
  if (!launch.geometry.is_cooperative) return std::nullopt;
  const Value counter = parameters.batch + 1 + k.block() / launch.geometry.team;
  return Mailroom(launch.geometry.team, parameters.counters + counter * WideGeometry::kCounterWords,
                  team_words() + WideGeometry::kFirstBoxWord);
}

Pointer WideWorker::arrivals(const Value& matrix) const {
  return parameters.counters + (matrix + 1) * WideGeometry::kCounterWords;
}

StoredTile WideWorker::published(const WideTask& task, const Value& panel, const Value& tile_of_strip) const {
  return StoredTile(parameters.panels, kWidth, kWidth, launch.geometry.format)
      .next(task.matrix * parameters.published_tiles + WideGeometry::first_tile_of(panel, row_tiles()) +
            (tile_of_strip - panel + (1 + launch.geometry.peeled_tiles())));
}

}  // namespace qrjit::templates
