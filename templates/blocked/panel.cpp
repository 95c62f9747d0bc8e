#include "templates/blocked/panel.h"

#include "codegen/groups/stream.h"
#include "codegen/tiles/dot.h"
#include "templates/blocked/sharing.h"
#include "templates/blocked/top.h"
#include "templates/blocked/tsqr.h"
#include "templates/pieces/conditioning.h"
#include "templates/pieces/embedding.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates {
namespace {

class Panel {
 public:
  Panel(const Job& job, const Queue& queue, const Value& index, WithMatrix with_source)
      : k_(job.k),
        job_(job),
        shape_(job.shape),
        queue_(queue),
        width_(job.shape.width),
        columns_(job.shape.panel_columns),
        index_(index),
        first_(index * width_),
        rows_below_(max(job.parameters.m - first_ - width_, 0)),
        with_source_(std::move(with_source)) {}

  // Two phases. The first task takes the top, and so has time for more.
  void make_gram(const Kernel::Body& after_top = nullptr) const {
    const Value tiles = ceil_div(rows_below_, shape_.gram_rows());
    const Value parts = max(min(ceil_div(tiles, job_.group.count()), queue_.width()), 1);
    queue_.team.phase(parts + 1, [&](const Value& task) {
      multiply_columns(task, tiles, parts);
      if (after_top) k_.if_then(task == 0, after_top);
    });

    const int rows = std::min(width_, piece_rows(Type::kF64, columns_));
    const int pieces = width_ / rows;
    const Value tasks = where(parts > 1, min(queue_.workers, pieces), 0);
    queue_.team.phase(tasks, [&](const Value& task) {
      k_.loop(task, pieces, tasks, [&](const Value& piece) {
        const StoredTile first = StoredTile(job_.gram(1).address({0, 0}), rows, columns_).next(piece);
        store(first, sum_parts(first, pieces, parts));
      });
    });
  }

  Value reflect(const Value& pass) const {
    const WithMatrix with_top = [&](const auto& body) {
      with_source_([&](const GlobalMatrix& source) { body(top(source)); });
    };
    const auto note_diagonal = [&](const Value& is_new, const Value& column, const Value& entry) {
      job_.note_diagonal(is_new, first_ + column, entry);
    };
    const Value may_condition =
        (pass <= shape_.most_rounds) & (shape_.element == Type::kF64 ? is_tall(job_, index_) : Value(true));
    return (shape_.parts == 1 ? reflect_from_gram
                              : reflect_from_complex_gram)({.state = job_.panel_state(),
                                                            .top_gram = job_.gram(0),
                                                            .below_gram = job_.gram(1),
                                                            .with_top = with_top,
                                                            .reflectors = job_.reflectors_in(index_),
                                                            .new_top = top(job_.h()),
                                                            .multiplier = job_.multiplier(),
                                                            .tau = job_.tau(index_),
                                                            .note_diagonal = note_diagonal,
                                                            .number = pass,
                                                            .may_condition = may_condition,
                                                            .rounds = job_.rounds(index_),
                                                            .smallest_entry = job_.smallest_entry(index_),
                                                            .kept_triangle = job_.kept_triangle(pass - 1),
                                                            .column_notes = job_.column_notes()});
  }

  // One block is busy with T.
  Value product_parts() const {
    return min(ceil_div(rows_below_, shape_.product_rows()),
               queue_.workers - (shape_.is_one_panel ? Value(0) : (queue_.workers > 3).to(Type::kI32)));
  }

  // Replaces the rows below the top by their product with the multiplier, in H. A pass that conditions the
  // panel takes the top too.
  void multiply_rows(const Value& part, const Value& publishes, const Value& pass = 0) const {
    const bool may_condition = shape_.most_rounds > 0;
    const Value conditions = may_condition ? uniform(job_.rounds(index_).load()) == pass : Value(false);
    const Value skipped =
        may_condition ? where(conditions, 0, k_.constant(Type::kI32, width_)) : Value(width_);
    const StoredTile multiplier = StoredTile::shared(k_, Type::kF64, width_, width_);
    const SmallestEntry smallest(k_);
    for_rows(
        part, skipped, width_ * width_ * size_bytes(Type::kF64),
        [&](const Value& row, const StoredTile& buffer) {
          k_.if_then(conditions, [&] { smallest.add(rows_in(buffer)); });
          const bool blurs = may_condition && shape_.element == Type::kF32;
          const TileVariable v(Tile::filled(k_, rows_layout(), shape_.element, 0));
          k_.if_else(
              blurs ? Value(false) : conditions,
              [&] {
                solve_in_place(job_.group, buffer, row, job_.kept_triangle(pass - 1), multiplier);
                v.set(rows_in(buffer));
              },
              [&] {
                const Tile b =
                    blurs ? blurred(rows_in(buffer), row, conditions) : rows_in(buffer).to(Type::kF64);
                v.set(dot(b, multiplier, Entries::kUpperBlocks).to(shape_.element));
              });
          k_.if_then(may_condition ? publishes & !conditions : publishes, [&] { publish_rows(row, *v); });
          const GlobalMatrix to = top(job_.h()).from(skipped + row, 0);
          job_.group.sync();
          store_through(job_.group, to, to.buffer_at(buffer.address({0, 0}), buffer.size(kRows), columns_),
                        stacked(*v, shape_.parts));
        },
        [&] {
          store(multiplier, load(job_.multiplier(), block_layout(k_, width_, width_)));
          sync_block(k_);
        });
    if (may_condition)
      k_.if_then(conditions & (pass == 1), [&] { smallest.publish(job_.smallest_entry(index_)); });
  }

  void publish_given_rows(const Value& part) const {
    for_rows(part, width_, 0,
             [&](const Value& row, const StoredTile& buffer) { publish_rows(row, rows_in(buffer)); });
  }

 private:
  GlobalMatrix top(const GlobalMatrix& matrix) const { return matrix.from(first_, index_ * columns_); }
  Layout rows_layout() const { return job_.group.fragments(shape_.product_rows(), width_); }
  Tile rows_in(const StoredTile& buffer) const { return load_embedded(buffer, rows_layout(), shape_.parts); }

  void publish_rows(const Value& row, const Tile& v) const {
    if (!shape_.is_one_panel) store(job_.v(index_, first_ + width_ + row, v.size(kRows)), v);
  }

  // Each few warps take 32 rows of a tile, and a band of the result each.
  void multiply_columns(const Value& task, const Value& tiles, const Value& parts) const {
    constexpr int kDepth = 32;
    const int rows = shape_.gram_rows();
    const Value is_top = task == 0;
    const Value skipped = where(is_top, job_.panel_state().begin().load() * shape_.parts, width_);
    const Span shared = share(tiles, task - 1, parts);
    const Span mine = {where(is_top, 0, shared.begin), where(is_top, ceil_div(width_, rows), shared.end)};
    const Group warps(k_, width_ / 16);
    const TileVariable gram(Tile::filled(k_, warps.fragments(width_, columns_), Type::kF64, 0));
    const RowSizes sizes(warps, width_);
    with_source_([&](const GlobalMatrix& source) {
      const SharedScope scope(k_);
      const GlobalMatrix all = source.until(kRows, where(is_top, first_ + width_, job_.parameters.m));
      for_row_tiles(job_, all.from(first_ + skipped, index_ * columns_), mine, rows,
                    shape_.buffers(rows * columns_, 0, 6), [&](const Value&, const StoredTile& tile) {
                      const StoredTile a = tile.slice(kRows, warps.index() * kDepth % rows, kDepth);
                      const Tile transposed =
                          load_embedded(a, warps.fragments(width_, kDepth).t(), shape_.parts).t();
                      sizes.add(transposed);
                      gram.set(dot_add(*gram, 1, transposed.to(Type::kF64), a));
                    });
    });
    if (shape_.work == BlockedShape::Work::kFactor)
      sizes.publish(job_.panel_state().sizes((!is_top).to(Type::kI32)), width_);
    sync_block(k_);
    store(job_.gram(task), warps.reduce(*gram, std::plus<>()));
  }

  void for_rows(const Value& part, const Value& skipped, int other_smem_bytes,
                const std::function<void(const Value& row, const StoredTile& buffer)>& body,
                const Kernel::Body& meanwhile = nullptr) const {
    const int rows = shape_.product_rows();
    const Value tiles = ceil_div(rows_below_ + (width_ - skipped), rows);
    with_source_([&](const GlobalMatrix& source) {
      const SharedScope scope(k_);
      for_row_tiles(job_, top(source).from(skipped, 0), share(tiles, part, product_parts()), rows,
                    shape_.buffers(rows * columns_, other_smem_bytes, 4), body, meanwhile);
    });
  }

  Kernel& k_;
  const Job& job_;
  const BlockedShape& shape_;
  const Queue& queue_;
  int width_;
  int columns_;
  Value index_;
  Value first_;
  Value rows_below_;
  WithMatrix with_source_;
};

WithMatrix always(const GlobalMatrix& matrix) {
  return [matrix](const auto& body) { body(matrix); };
}

WithMatrix either(const Value& takes_first, const GlobalMatrix& first, const GlobalMatrix& second) {
  return [=](const auto& body) {
    if (first.contiguous_axis != second.contiguous_axis) {
      return takes_first.kernel().if_else(
          takes_first, [&] { body(first); }, [&] { body(second); });
    }
    GlobalMatrix chosen = first;
    chosen.start = where(takes_first, first.start, second.start);
    chosen.ld = where(takes_first, first.ld, second.ld);
    body(chosen);
  };
}

void restore_r(const Job& job, const Value& index, const Value& round) {
  Kernel& k = job.k;
  const int width = job.shape.width;
  const GlobalMatrix top = job.h().from(index * width, index * width);
  const Group warps(k, width / 16);
  warps.only(0, [&] {
    for_restored_columns(
        [&](const Layout& layout, const Value& first) { return load(top.from(0, first), layout); },
        job.kept_triangle(round),
        [&](const Value& first, const Tile& r) {
          store(top.from(0, first), r, row_index(k, r.layout()) <= column_index(k, r.layout()) + first);
        });
  });
}

}  // namespace

void factor_panel(const Job& job, const Queue& queue, const Value& index) {
  Kernel& k = job.k;
  const GridTeam& team = queue.team;
  const bool is_real = job.shape.parts == 1;
  const Variable passes(k, 0);
  k.repeat([&] {
    const Value pass = *passes + 1;
    passes.set(pass);
    const Panel panel(job, queue, index,
                      job.shape.is_one_panel ? either(pass == 1, job.a(), job.h()) : always(job.h()));
    panel.make_gram([&] {
      if (is_real) prepare_for_tsqr(job, index, pass);
    });
    team.phase(1, [&](const Value&) {
      const Value finishes = panel.reflect(pass);
      store_if(finishes & (k.thread() == 0), job.passes(index), {pass});
      if (is_real) k.if_then((!finishes) & (k.thread() == 0), [&] { consider_tsqr(job, index, pass); });
    });

    // Waiting here would hold up those who have a task of the next phase, which is the same either way.
    const GridTeam::Mark reflected = team.mark();
    const auto is_done = [&] { return uniform(job.passes(index).load()) == pass; };
    if (job.shape.is_one_panel) {
      team.phase(panel.product_parts(), [&](const Value& part) { panel.multiply_rows(part, false, pass); });
    } else {
      const Value publishes = index < job.parameters.published_panels;
      team.phase(
          panel.product_parts(), [&](const Value& part) { panel.multiply_rows(part, publishes, pass); },
          [&](const Kernel::Body& end_task) {
            k.if_else(
                publishes & is_done(),
                [&] {
                  const PanelTop top(job, index, job.h());
                  end_task();
                  top.publish_t(true);
                },
                end_task);
          });
    }
    team.wait(reflected);
    if (!is_real) return !is_done();
    const Variable goes_on(!is_done());
    k.if_then(*goes_on, [&] {
      // Pinned, or the tree's sizes are worked out ahead of the loop and take the passes' registers.
      const Value its_index = uniform(pinned(index));
      k.if_then(uniform(job.passes_before_tsqr(its_index).load()) == pass,
                [&] { goes_on.set(finish_by_tsqr(job, queue, its_index)); });
    });
    return *goes_on;
  });
  if (job.shape.most_rounds == 0) return;
  const Value its_index = uniform(pinned(index));
  const Value rounds = uniform(job.rounds(its_index).load());
  k.if_then(rounds != 0, [&] {
    team.phase(1, [&](const Value&) {
      k.loop(0, rounds, 1, [&](const Value& undone) { restore_r(job, its_index, rounds - 1 - undone); });
    });
  });
}

void publish_given_panel(const Job& job, const Queue& queue, const Value& index) {
  const Panel panel(job, queue, index, always(job.a()));
  panel.make_gram();
  queue.team.phase(
      panel.product_parts(), [&](const Value& part) { panel.publish_given_rows(part); },
      [&](const Kernel::Body& end_task) {
        const PanelTop top(job, index, job.a());
        end_task();
        top.publish_t(false);
      });
}

void form_q_of_panel(const Job& job, const Queue& queue) {
  const Value zero = job.k.constant(Type::kI32, 0);
  const Panel panel(job, queue, zero, always(job.a()));
  panel.make_gram();
  queue.team.phase(1, [&](const Value&) {
    const PanelTop top(job, zero, job.a());
    sync_block(job.k);
    top.form_q();
  });
  queue.team.phase(panel.product_parts(), [&](const Value& part) { panel.multiply_rows(part, false); });
}

}  // namespace qrjit::templates
