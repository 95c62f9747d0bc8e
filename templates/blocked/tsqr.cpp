// LAPACK's reflectors of any tall panel, in two sweeps over it and with no workspace.
//
// Split the panel into its square top and the rest, B. TSQR gives B = Q C, where C is a few triangles. An
// orthogonal change of B's rows does not change what Householder's method does: if it finds the reflectors
// [L; X] for [top; C], then those of the panel are [L; Q X], with the same R and tau. So nothing has to be
// reconstructed by elimination, and zero tails, signs and dependent columns need no care.
//
// The rows are cut into square chunks. A node of the tree is a tile of a few chunks, which one block takes:
//
//   chunk      top   0  1  2  3   4  5  6  7   8 ...
//   level 0          [  whole  ]  [  whole  ]  [        each leaves R in its first chunk, and V around it
//   root       [     R            R            R ]      a stack of triangles, whose V is such a stack too
//
// So every node's V fits where its input was. On the way down, a node finds its X in the place of its R, and
// replaces its V by Q X. Each level is a phase, once up and once down.
//
// Rows that fall by a step are kept from it. A tile with fewer heavy rows than columns may have a small pivot
// by chance, which costs its light rows digits that LAPACK keeps. And the growth at each level is multiplied
// by the root's.

#include "templates/blocked/tsqr.h"

#include <bit>

#include "templates/pieces/row_norms.h"
#include "templates/pieces/tile_qr.h"

namespace qrjit::templates {
namespace {

// What TSQR costs on an H100, for 64 columns. It takes over after the least number of passes if, at their
// rate so far, the rest would cost more, and otherwise after the most.
constexpr int kTsqrInPasses = 9;
constexpr int kLeastPasses = 3;
constexpr int kMostPasses = 4;
// Fewer columns cannot need more passes than TSQR costs for them.
constexpr int kLeastColumns = 5;
// Shorter panels fail the test by their shape alone, and their passes move little.
constexpr int kLeastChunks = 4;

Value chunks_below_top(const Job& job, const Value& index) {
  return ceil_div(job.parameters.m, job.shape.width) - index - 1;
}

void note_step(const GlobalMatrix& rows, const Pointer& word) {
  Kernel& k = word.kernel();
  k.if_then(warp_index(k) == 0,
            [&] { store_if(k.thread() == 0, word, {may_have_a_step(rows).to(Type::kI32)}); });
}

void fetch_entry(const Pointer& shared, const Pointer& global, const Value& is_there) {
  copy_async(shared, global, {.bytes = size_bytes(global.element()), .has_source = is_there});
}

void store_entry(const Pointer& shared, const Pointer& global, const Value& is_there) {
  store_if(is_there, global, {shared.load()});
}

struct Level {
  Value stride;  // In chunks, between those of a node.
  Value is_root;
  Value is_upward;
};

class Tree {
 public:
  // The panel starts in H, unless there is a `source`.
  Tree(const Job& job, const Value& index, const std::optional<GlobalMatrix>& source = {})
      : k_(job.k),
        job_(job),
        width_(job.shape.width),
        arity_(TileQr::rows(job.shape.element, width_) / width_),
        source_(source),
        index_(index),
        chunks_(chunks_below_top(job, index)) {}

  void run(const Queue& queue) const {
    const int bits = std::countr_zero(static_cast<unsigned>(arity_));
    const Variable depth(k_, 0);
    k_.while_do([&] { return (chunks_ - 1) >> (*depth * bits) >= arity_ - 1; },
                [&] { depth.set(*depth + 1); });
    k_.loop(0, *depth * 2 + 1, 1, [&](const Value& turn) {
      const Value shift = min(turn, *depth * 2 - turn) * bits;
      const Level level = {k_.constant(Type::kI32, 1) << shift, turn == *depth, turn <= *depth};
      const Value nodes = ((chunks_ - 1) >> shift) / arity_ + 1;
      const Value tasks = min(nodes, queue.workers);
      queue.team.phase(tasks, [&](const Value& task) { take_nodes(level, task, nodes, tasks); });
    });
  }

 private:
  // One of a node's chunks, and its place in the tile.
  struct Chunk {
    Value row;
    Value is_whole;  // Otherwise only its upper triangle is the node's.
    StoredTile image;
  };

  // The columns that passes have finished are left out, with their rows of R.
  void take_nodes(const Level& level, const Value& first, const Value& nodes, const Value& step) const {
    const TileQr qr(k_, job_.shape.element, width_);
    const Value begin = uniform(job_.panel_state().begin().load());
    const Value corner = index_ * width_ + begin;
    const Value columns = job_.reflectors_in(index_) - begin;
    const GlobalMatrix panel = job_.h().from(corner, corner).until(kColumns, columns);
    const auto with_input = [&](const Value& is_whole, const std::function<void(const GlobalMatrix&)>& body) {
      if (!source_) return body(panel);
      k_.if_else(
          is_whole & level.is_upward, [&] { body(*source_); }, [&] { body(panel); });
    };
    k_.loop(first, nodes, step, [&](const Value& node) {
      for_chunks(qr, level, node, [&](const Chunk& chunk) {
        with_input(chunk.is_whole,
                   [&](const GlobalMatrix& input) { for_entries(input, chunk, fetch_entry); });
      });
      commit_copies(k_);
      k_.if_then((level.stride == 1) & (node + step < nodes), [&] {
        with_input(true, [&](const GlobalMatrix& input) {
          prefetch(input.from(((node + step) * arity_ + 1) * width_, 0), arity_ * width_, width_);
        });
      });
      wait_for_copies(k_, 0);
      qr.run({.columns = columns, .factors = level.is_upward, .always_reflects = !level.is_root});
      k_.if_then(level.is_root, [&] { finish_top(qr, begin, columns); });
      for_chunks(qr, level, node, [&](const Chunk& chunk) { for_entries(panel, chunk, store_entry); });
      sync_block(k_);
    });
  }

  // Writes tau, and undoes what passes have scaled R's columns by.
  void finish_top(const TileQr& qr, const Value& begin, const Value& columns) const {
    const Value c = k_.thread();
    k_.if_then(c < columns, [&] {
      (job_.tau(index_) + begin + c).store(qr.tau(c));
      job_.note_diagonal(true, index_ * width_ + begin + c, qr.image().address({c, c}).load());
      if (job_.shape.element != Type::kF64) return;
      const Value exponent = (job_.panel_state().exponents() + begin + c).load();
      k_.loop(0, c + 1, 1, [&](const Value& row) {
        const Pointer entry = qr.image().address({row, c});
        entry.store(unscaled(entry.load(), exponent));
      });
    });
    sync_block(k_);
  }

  void for_chunks(const TileQr& qr, const Level& level, const Value& node,
                  const std::function<void(const Chunk&)>& body) const {
    k_.loop(0, k_.constant(Type::kI32, arity_), 1, [&](const Value& slot) {
      const Value is_top = level.is_root & (slot == 0);
      const Value number = node * arity_ + slot - level.is_root.to(Type::kI32);
      body({.row = where(is_top, 0, min(number * level.stride, chunks_) + 1) * width_,
            .is_whole = is_top | (level.stride == 1),
            .image = qr.image().slice(kRows, slot * width_, width_)});
    });
  }

  // A warp has neighbours in memory.
  void for_entries(const GlobalMatrix& panel, const Chunk& chunk, decltype(store_entry) move) const {
    const Axis along = panel.contiguous_axis;
    const int lines = k_.threads() / width_;
    const int together = std::min(4, width_ / lines);
    k_.loop(0, k_.constant(Type::kI32, width_), together * lines, [&](const Value& first) {
      for (int i = 0; i < together; ++i) {
        Place<Value> place;
        place[along] = k_.thread() % width_;
        place[other(along)] = first + k_.thread() / width_ + i * lines;
        const GlobalMatrix rest = panel.from(chunk.row + place[kRows], place[kColumns]);
        move(chunk.image.address(place), rest.start,
             (rest.size[kRows] > 0) & (rest.size[kColumns] > 0) &
                 (chunk.is_whole | (place[kRows] <= place[kColumns])));
      }
    });
  }

  Kernel& k_;
  const Job& job_;
  int width_;
  int arity_;
  std::optional<GlobalMatrix> source_;
  Value index_;
  Value chunks_;
};

}  // namespace

Value is_tall(const Job& job, const Value& index) { return chunks_below_top(job, index) >= kLeastChunks; }

void prepare_for_tsqr(const Job& job, const Value& index, const Value& pass) {
  job.k.if_then(pass >= kLeastPasses, [&] {
    const Value begin = job.panel_state().begin().load();
    const Value corner = pinned(index) * job.shape.width + begin;
    note_step(job.h().from(corner, corner).until(kColumns, job.reflectors_in(index) - begin),
              job.panel_state().has_step());
  });
}

void consider_tsqr(const Job& job, const Value& index, const Value& pass) {
  const Value done = job.panel_state().begin().load();
  const Value left = job.reflectors_in(index) - done;
  const Value is_slow = (pass >= kLeastPasses) & (left * pass > done * kTsqrInPasses);
  const Value pays = (left >= kLeastColumns) & is_tall(job, index) & (job.rounds(index).load() < pass);
  const Value is_safe = job.panel_state().has_step().load() == 0;
  store_if(is_safe & pays & (is_slow | (pass >= kMostPasses)), job.passes_before_tsqr(index), {pass});
}

Value finish_by_tsqr(const Job& job, const Queue& queue, const Value& index) {
  Kernel& k = job.k;
  Tree(job, index).run(queue);
  if (job.shape.is_one_panel) return k.constant(Type::kBool, false);
  const Value publishes = index < job.parameters.published_panels;
  queue.team.phase(1, [&](const Value&) {
    const PanelState state = job.panel_state();
    store_if(k.thread() < job.shape.width, state.exponents() + k.thread(), {k.constant(Type::kI32, 0)});
    store_if(k.thread() == 0, state.begin(), {where(publishes, job.reflectors_in(index), 0)});
  });
  return publishes;
}

void factor_by_tsqr(const Job& job) {
  const Value zero = job.k.constant(Type::kI32, 0);
  const Queue queue = job.open_queue(zero, zero, job.parameters.team);
  queue.team.phase(1, [&](const Value&) { note_step(job.a(), job.starts_with_passes()); });
  queue.team.wait();
  job.k.if_then(uniform(job.starts_with_passes().load()) == 0, [&] { Tree(job, zero, job.a()).run(queue); });
}

}  // namespace qrjit::templates
