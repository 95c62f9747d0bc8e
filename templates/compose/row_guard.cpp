#include "templates/compose/row_guard.h"

#include <bit>

#include "codegen/primitives/overlap.h"
#include "templates/compose/row_marks.h"
#include "templates/compose/sequence.h"

namespace qrjit::templates {
namespace {

using Kind = Argument::Kind;

enum Guard { kNone, kSelects, kWatches };

Guard guard_of(const Problem& problem) {
  if (problem.rows == Rows::kWatched) return kWatches;
  return problem.rows == Rows::kUnmarked || problem.rows == Rows::kMarked ? kSelects : kNone;
}

bool reads_marks(const Schedule& schedule) {
  return std::ranges::any_of(schedule.launches, [](const Launch& launch) {
    return std::ranges::count(launch.arguments, Kind::kRowMarks, &Argument::kind) > 0;
  });
}

}  // namespace

int column_exponent(int64_t rows) {
  return 13 - ceil_div(static_cast<int>(std::bit_width(static_cast<uint64_t>(rows - 1))), 2);
}

Selection::Selection(Signature s, const Problem& problem, int64_t first_matrix)
    : takes_marked_(problem.full_range), guard_(s.integer("guard", guard_of(problem))) {
  const auto at = [&](int64_t word) {
    return guard_of(problem) != kNone ? Argument{Kind::kRowMarks, 4 * word} : Argument{};
  };
  summary_ = s.pointer("marked", Type::kI32, at(0));
  marks_ = s.pointer("marks", Type::kI32, at(kMarkingBlocks + first_matrix));
}

Value Selection::any_marked() const {
  Values words;
  for (int first = 0; first < kMarkingBlocks; first += 128) {
    const Values four =
        load_if(guard_ == int{kSelects}, summary_ + lane_index(summary_.kernel()) * 4 + first, 4);
    words.insert(words.end(), four.begin(), four.end());
  }
  return any_lane(reduce(words, std::bit_or<>()) != 0);
}

Value Selection::wait_for_marks() const {
  Kernel& k = summary_.kernel();
  if (has_clusters(k.isa())) wait_for_previous_kernel(k);
  return any_marked();
}

Value Selection::takes_none(const Value& any_marked) const {
  return takes_marked_ ? (guard_ == int{kSelects}) & !any_marked : Value(false);
}

Value Selection::skips(const Value& any_marked, const Value& matrix) const {
  Kernel& k = any_marked.kernel();
  const Variable skipped(k, takes_none(any_marked));
  k.if_then(any_marked, [&] {
    const Value is_marked = needs_twin(uniform((marks_ + matrix).load()));
    skipped.set(takes_marked_ ? !is_marked : is_marked);
  });
  return *skipped;
}

Value Selection::mark(const Value& matrix) const {
  return uniform(load_if(guard_ != int{kNone}, marks_ + matrix, 1)[0]);
}

Problem twin_of(Problem problem) {
  problem.rows = Rows::kMarked;
  problem.full_range = true;
  return problem;
}

Schedule guard_rows(const Problem& problem, const std::function<Schedule(const Problem&)>& make) {
  Schedule plain = make(problem);
  if (problem.rows != Rows::kGuarded || reads_marks(plain)) return plain;
  Problem first = problem;
  if (plain.halves == Halves::kNone) {
    first.rows = Rows::kWatched;
    return plain.shuns_steps ? make(first) : plain;
  }
  first.rows = Rows::kUnmarked;
  Sequence sequence(problem);
  for (const Problem& part : {first, twin_of(problem)}) sequence.add(make(part), {});
  return sequence.finish();
}

Schedule with_row_marks(const Problem& problem, const Gpu& gpu, Schedule schedule) {
  if (!reads_marks(schedule)) return schedule;

  add_marking(problem, gpu, schedule);
  const int64_t start = round_up(schedule.workspace_bytes, 256);
  for (Launch& launch : schedule.launches) {
    for (Argument& argument : launch.arguments) {
      if (argument.kind == Kind::kRowMarks) argument = {Kind::kWorkspace, start + argument.value};
    }
  }
  schedule.zeroed_bytes = 0;
  schedule.workspace_bytes = start + round_up(4 * (kMarkingBlocks + problem.batch), 256);
  return schedule;
}

}  // namespace qrjit::templates
