// Every block of the team gets the Gram matrix and the top, and repeats the elimination.
//
// Most panels take one pass, whose elimination also gives T. After any other, T comes from the Gram matrix
// of V itself, which a last turn of the same loop makes. A panel that fails goes to a ColumnLoop. Where that
// is slow for the team, the panel is first conditioned, in a turn of its own, and the loop takes over only
// if passes then get a few columns further each.

#include "templates/wide/panel.h"

#include <cmath>
#include <limits>

#include "codegen/tiles/dot.h"
#include "templates/pieces/conditioning.h"
#include "templates/pieces/scaling.h"
#include "templates/pieces/t_factor.h"
#include "templates/wide/column_loop.h"
#include "templates/wide/gram.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;
constexpr int kColumnsAtOnce = 16;
// A pass that ends early is made twice, and costs as much as about so many columns of the loop.
constexpr int kColumnsWorthAPass = 24;
// Scaled columns have a norm between this and twice as much.
constexpr double kLeastNorm = 1 << kNormExponent;
// Their entries are no guide to the rows' sizes. But rows lighter than this, over the norm, go to the twin.
constexpr double kLightestRow = 1.0 / (1 << (kNormExponent + kSafeOctaves));

WideGram overlapping_gram(const WideWorker& worker) {
  const SharedScope scope(worker.k);
  return WideGram(worker);
}

// The column loop takes a sum over the team for each column. A small team or a full cluster can afford that,
// and is quicker without conditioning's code. In the full range the loop would take it past three times a
// dense matrix's time.
std::optional<Conditioning> conditioning_of(const WideWorker& worker, const GramPass& pass) {
  const WideGeometry& geometry = worker.launch.geometry;
  const bool is_full = !geometry.is_cooperative && geometry.slots == WideGeometry::kMaxSlots;
  if ((geometry.team <= 2 || is_full) && !geometry.is_full_range()) return std::nullopt;
  return Conditioning(worker.k, pass);
}

StoredTile kept_triangle(const WideWorker& worker) {
  return {(worker.team_words() + worker.launch.geometry.triangle_word()).as(Type::kF64), kWidth, kWidth};
}

}  // namespace

class WidePanel::Passes {
 public:
  explicit Passes(const WidePanel& panel)
      : k_(panel.worker_.k),
        worker_(panel.worker_),
        group_(worker_.group),
        task_(panel.task_),
        top_(panel.top_),
        shared_top_(panel.shared_top_),
        gram_(overlapping_gram(worker_)),
        pass_(k_, Type::kF32, kWidth),
        conditioning_(conditioning_of(worker_, pass_)),
        taus_(allocate_shared(k_, Type::kF32, kWidth)),
        reflectors_(min(worker_.parameters.reflectors - task_.strip * kWidth, kWidth)),
        publishes_(task_.strip < worker_.parameters.published_panels),
        holds_top_(task_.strip % worker_.team.blocks() == worker_.team.rank()),
        makes_t_(publishes_ &
                 ((task_.strip + worker_.team.blocks() - 1) % worker_.team.blocks() == worker_.team.rank())),
        first_tile_(worker_.first_from(task_.strip)),
        first_below_(worker_.first_from(task_.strip + 1)),
        end_tile_(worker_.first_from(worker_.row_tiles())),
        begin_(k_, 0),
        end_(reflectors_),
        is_first_(k_, true),
        weight_(k_, 0.0),
        next_(k_) {}

  WideTask run(const Value& ticket) const {
    k_.if_then(holds_top_, [&] { offer_top(); });
    k_.repeat([&] {
      make_gram(ticket);
      const Variable has_t(*begin_ == reflectors_);
      k_.if_else(
          *has_t, [&] { solve_for_t(); }, [&] { has_t.set(conditioning_ ? next_pass() : only_pass()); });
      is_first_.set(false);
      sync_block(k_);
      return uniform((*begin_ < reflectors_) | (publishes_ & !*has_t));
    });
    k_.if_then(publishes_ & (k_.thread() == k_.threads() - 1),
               [&] { add_release(worker_.arrivals(task_.matrix), 1); });
    if (conditioning_) k_.if_then(conditioning_->is_made(), [&] { restore_r(); });
    return *next_;
  }

 private:
  // The columns of a pass.
  struct Span {
    Value begin;
    Value end;
  };

  Pointer smallest_entry() const { return worker_.team_words() + WideGeometry::kSmallestEntryWord; }

  void offer_top() const {
    if (conditioning_) {
      store_if(k_.thread() == 0, smallest_entry(),
               {SmallestEntry::word_of(k_.constant(Type::kF32, kLightestRow * kLeastNorm))});
    }
    const Layout rows = Layout::runs(kWidth, kWidth, k_.threads(), 4);
    const Tile top = load(worker_.leaving(first_tile_), top_.contiguous_axis() == kColumns ? rows : rows.t());
    store(top_, top);
    if (worker_.team.blocks() > 1) store_runs(shared_top_, top, 4);
    sync_block(k_);
  }

  // V'V takes the top's place.
  void solve_for_t() const {
    const StoredTile products = top_.contiguous_axis() == kColumns ? top_ : top_.t();
    k_.if_then(makes_t_ & (group_.index() == 1), [&] {
      store(products.t(), gram_.total(worker_.layout));
      store_t_factor(group_, worker_.t(task_), products, taus_, reflectors_);
    });
  }

  void make_gram(const Value& ticket) const {
    gram_.multiply(first_tile_, end_tile_, where(holds_top_, first_tile_, -1));
    k_.if_then(*is_first_, [&] { worker_.announce(ticket); });
    worker_.team.sync();
    const Value fetches_top = worker_.team.blocks() > 1 ? *is_first_ & !holds_top_ : Value(false);
    k_.if_then(fetches_top, [&] {
      copy_async(top_, shared_top_, k_.threads());
      commit_copies(k_);
    });
    next_.set(worker_.announced());
    gram_.sum();
    k_.if_then(fetches_top, [&] { wait_for_copies(k_, 0); });
  }

  GramPass::Inputs inputs_for(const Span& columns, const Value& negligible) const {
    const Value column = k_.thread() % kWidth;
    const Value square = gram_.square(column).load();
    return {.gram = [this](const Layout& layout) { return gram_.total(layout); },
            .top = [this](const Layout& layout) { return load(top_, layout); },
            .square = square,
            .is_zero = square == 0,
            .is_zero_below = gram_.is_zero_below(column),
            .is_finite = square <= std::numeric_limits<double>::max(),
            .negligible = negligible,
            .begin = columns.begin,
            .end = columns.end};
  }

  // Both return whether they have made T.
  Value only_pass() const {
    const Span all = {k_.constant(Type::kI32, 0), reflectors_};
    const Value stands = uniform(pass_.run(inputs_for(all, k_.constant(Type::kF64, 0))) == reflectors_);
    k_.if_then(!stands, [&] { loop_over_columns(all.begin, k_.constant(Type::kI32, kNormExponent)); });
    prefetch_next();
    take_taus(all);
    take_results(all, stands, k_.constant(Type::kBool, false));
    begin_.set(reflectors_);
    return stands;
  }

  Value next_pass() const {
    const Span columns = {*begin_, *end_};
    const Value passed = reflect(columns);
    const Value is_conditioned = conditioning_->is_made();
    const Value is_slow = (is_conditioned | (columns.begin > 0)) & (columns.end == reflectors_) &
                          (passed < min(columns.begin + kColumnsWorthAPass, columns.end));
    const Value loops = uniform(is_slow | ((passed < columns.end) & may_hold_a_step()));
    k_.if_then(loops, [&] {
      const Value exponent = k_.constant(Type::kI32, std::ilogb(Conditioning::kNorm));
      loop_over_columns(columns.begin, where(is_conditioned, exponent, kNormExponent));
    });
    const Value accepted = where(loops, columns.end, passed);
    k_.if_then(*is_first_, [&] { prefetch_next(); });
    const Value stands = accepted == columns.end;
    const Value conditions = conditioning_->is_due();
    const Value has_t = (columns.begin == 0) & (passed == reflectors_) & !conditions;
    k_.if_then(stands, [&] {
      k_.if_else(
          conditions, [&] { keep_triangle(); }, [&] { take_taus(columns); });
      take_results(columns, has_t, conditions);
    });
    const Value starts_again = conditioning_->advance(stands, true);
    begin_.set(where(stands & !starts_again, columns.end, columns.begin));
    end_.set(where(stands | starts_again, reflectors_, accepted));
    return has_t;
  }

  // Conditioning would spoil the light rows below it. No mark shows one in the matrix's last tile.
  Value may_hold_a_step() const {
    if (!worker_.launch.geometry.is_full_range()) return false;
    return worker_.is_near_step(worker_.parameters.selection.mark(task_.matrix), task_.strip) |
           (task_.strip + 1 == worker_.row_tiles());
  }

  // Before the elimination, other teams' traffic would push it out of the cache again.
  void prefetch_next() const { worker_.prefetch_strip(*next_); }

  Value reflect(const Span& columns) const {
    const Variable negligible(k_, 0.0);
    k_.if_then(conditioning_->is_made(), [&] {
      const Value smallest = SmallestEntry::from_word(smallest_entry().load(), Type::kF32);
      negligible.set(conditioning_->negligible(*weight_, smallest.to(Type::kF64) * (0.5 / kLeastNorm)));
    });
    return conditioning_->run(inputs_for(columns, *negligible), [&](const Value& shifted) {
      gram_.square(k_.thread() % kWidth).store(shifted);
    });
  }

  void loop_over_columns(const Value& begin, const Value& norm_exponent) const {
    const ColumnLoop loop{.worker = worker_,
                          .first_tile = first_below_,
                          .end_tile = end_tile_,
                          .holds_top = holds_top_,
                          .norm_exponent = norm_exponent,
                          .scratch = pass_.packed().address({0, 0}).as(Type::kF32),
                          .taus = pass_.taus()};
    loop.run(begin);
    pass_.adopt(top_);
  }

  // In opposite orders, so that one warpgroup has the tensor cores while the other needs none.
  void take_results(const Span& columns, const Value& has_t, const Value& conditions) const {
    k_.loop(0, k_.constant(Type::kI32, 2), 1, [&](const Value& turn) {
      k_.if_else(
          turn != group_.index(), [&] { k_.if_then(!conditions, [&] { take_squares(columns, has_t); }); },
          [&] { multiply(publishes_ & (columns.end == reflectors_) & !conditions, conditions); });
    });
  }

  // The triangle takes over the columns' scales.
  void keep_triangle() const {
    const auto scale = [&](const Value& column) {
      return (worker_.inverse_scales + column).load().to(Type::kF64);
    };
    weight_.set(conditioning_->keep(kept_triangle(worker_), holds_top_, scale, 1 / kLeastNorm));
    store_if(k_.thread() < kWidth, worker_.inverse_scales + k_.thread(), {k_.constant(Type::kF32, 1)});
  }

  void restore_r() const {
    k_.if_then(holds_top_ & (group_.index() == 0), [&] {
      const StoredTile in_h = worker_.leaving(first_tile_);
      for_restored_columns(
          [&](const Layout& layout, const Value& first) {
            return load(in_h.slice(kColumns, first, layout.size(kColumns)), layout);
          },
          kept_triangle(worker_),
          [&](const Value& first, const Tile& r) {
            const StoredTile part = in_h.slice(kColumns, first, r.size(kColumns));
            const Tile is_r = row_index(k_, r.layout()) <= column_index(k_, r.layout()) + first;
            store(part, where(is_r, r.to(Type::kF32), load(part, r.layout())));
          });
    });
    sync_block(k_);
  }

  void take_taus(const Span& columns) const {
    const Value column = k_.thread();
    k_.if_then((column >= columns.begin) & (column < columns.end), [&] {
      const Value tau = pass_.tau(column);
      (taus_ + column).store(tau);
      const bool keeps_signs = worker_.launch.problem.positive;
      if (worker_.launch.writes_r() && !keeps_signs) return;
      store_if(holds_top_, worker_.taus(task_) + task_.strip * kWidth + column,
               {keeps_signs ? pass_.triangle().address({column, column}).load().to(Type::kF32) : tau});
    });
  }

  void take_squares(const Span& columns, const Value& has_t) const {
    const Layout layout = group_.fragments(kWidth, kColumnsAtOnce);
    // The first warpgroup has any odd tile to multiply, which takes as long as two or three of these.
    const Value is_odd = ((end_tile_ - first_below_) & 1) != 0;
    const Value middle =
        where(is_odd, worker_.team.blocks() == 1 ? kColumnsAtOnce : 0, k_.constant(Type::kI32, kWidth / 2));
    const Value is_first = group_.index() == 0;
    k_.loop(where(is_first, 0, middle), where(is_first, middle, kWidth), kColumnsAtOnce,
            [&](const Value& first) {
              k_.if_then(holds_top_ | (columns.end < reflectors_),
                         [&] { take_top(columns, layout, first, has_t); });
              k_.if_then(makes_t_ & has_t, [&] {
                store(worker_.t(task_).slice(kColumns, first, kColumnsAtOnce), pass_.t(layout, {0, first}));
              });
            });
  }

  // The next Gram matrix gets what is left to reflect of the top, or else the top of V.
  void take_top(const Span& columns, const Layout& layout, const Value& first, const Value& has_t) const {
    const Value is_done = columns.end == reflectors_;
    const auto part = [&](const StoredTile& tile) { return tile.slice(kColumns, first, kColumnsAtOnce); };
    const Tile row = row_index(k_, layout);
    const Tile column = column_index(k_, layout) + first;
    const Tile made =
        where(column >= row, load(part(pass_.triangle()), layout), load(part(pass_.packed()), layout))
            .to(Type::kF32);
    k_.if_then(!is_done,
               [&] { store(part(top_), where((row >= columns.end) & (column >= columns.end), made, 0)); });
    k_.if_then(holds_top_, [&] {
      const StoredTile in_h = part(worker_.leaving(first_tile_));
      const Tile h = where((row >= columns.begin) & (column >= columns.begin),
                           where(column >= row, made * gather(worker_.inverse_scales, column), made),
                           load(in_h, layout));
      store(in_h, h);
      k_.if_then(is_done & publishes_, [&] {
        const Tile v = unit_lower(h, -first, reflectors_ - first);
        store(part(worker_.v(task_, first_tile_)), v);
        k_.if_then(!has_t, [&] { store(part(top_), v); });
      });
    });
  }

  // V = B inv(U). A pass that conditions the panel also multiplies the block's copy of the top.
  void multiply(const Value& publishes, const Value& conditions) const {
    const Value first = where(conditions, first_below_ - 1, first_below_);
    const auto is_top = [&](const Value& tile) { return conditions & (tile < first_below_); };
    const auto rows_of = [&](const Value& tile) {
      return worker_.leaving(where(is_top(tile), worker_.tiles(), tile));
    };
    k_.if_then(conditions, [&] {
      const SmallestEntry smallest(k_);
      k_.loop(first + group_.index(), end_tile_, group_.count(),
              [&](const Value& tile) { smallest.add(load(rows_of(tile), worker_.layout)); });
      smallest.publish(smallest_entry());
    });
    k_.loop(first + group_.index(), end_tile_, group_.count(), [&](const Value& tile) {
      const StoredTile rows = rows_of(tile);
      const Value first_row = where(is_top(tile), task_.strip, worker_.in_strip(tile)) * kWidth;
      const Tile b = blurred(load(rows, worker_.layout), first_row, conditions);
      const Tile v = dot(b, pass_.packed(), Entries::kUpperTriangle).to(Type::kF32);
      k_.if_then(publishes, [&] { store(worker_.v(task_, tile), v); });
      store(rows, v);
    });
  }

  Kernel& k_;
  const WideWorker& worker_;
  const Group& group_;
  const WideTask& task_;
  const StoredTile& top_;
  const GlobalMatrix& shared_top_;
  WideGram gram_;
  GramPass pass_;
  std::optional<Conditioning> conditioning_;
  Pointer taus_;
  Value reflectors_;
  Value publishes_;
  Value holds_top_;
  Value makes_t_;
  // The block's tiles of the panel, and those below its top.
  Value first_tile_;
  Value first_below_;
  Value end_tile_;
  // The columns of the next pass.
  Variable begin_;
  Variable end_;
  Variable is_first_;
  Variable weight_;  // See Conditioning::keep().
  WideTaskVariable next_;
};

WidePanel::WidePanel(const WideWorker& worker, const WideTask& task)
    : worker_(worker),
      task_(task),
      top_(worker.leaving(worker.tiles())),
      shared_top_{worker.team_words().as(Type::kF32),
                  worker.k.constant(Type::kI64, kWidth),
                  {worker.k.constant(Type::kI32, kWidth), worker.k.constant(Type::kI32, kWidth)},
                  top_.contiguous_axis()} {
  allocate_shared(worker.k, Type::kF32, (worker.tiles() + 1) * WideGeometry::kTileElements);
}

WideTask WidePanel::factor(const Value& ticket) const { return Passes(*this).run(ticket); }

}  // namespace qrjit::templates
