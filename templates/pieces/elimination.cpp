// Three roles hold a square each in registers: the Gram matrix, the top's transpose, and the top. As in
// Gauss-Jordan elimination, an eliminated row starts again and goes through the same steps. Those of the top
// become inv(U). Those of the Gram matrix start from U and become Z = U inv(S R), and those of the transpose
// then become Z inv(L'), which is -T. In a step the holders publish four columns.
// The fourth role has a thread for each row of those, and each repeats the factorisations of the 4x4 pivot
// blocks, so that nothing is exchanged within the step. Then the holders add products of rank four on the
// tensor cores: first to the next four columns, and to the rest while those are being factored.
//
// Code that runs once waits for the instruction cache. So the holders share one short loop, in which their
// columns move through the registers. What is never read again is left to become garbage.

#include "templates/pieces/elimination.h"

#include "codegen/tiles/dot.h"

namespace qrjit::templates {
namespace {

constexpr int kStep = Elimination::kStep;
constexpr int kPiece = 2 * kStep;
enum Role { kGram, kTransposedTop, kTop, kHolders };
// So many threads share the test of a column.
constexpr int kTesters = 4;
// Keeps a thread's stores to its row, and the tensor cores' loads, free of bank conflicts.
constexpr int kPadding = 2;

StoredTile padded(Kernel& k, int width) {
  return StoredTile::shared(k, Type::kF64, width, width + kPadding, Format::kPlain).slice(kColumns, 0, width);
}

// Below the square's rows come a step's more, from which the pivot rows start again.
StoredTile for_each_holder(Kernel& k, int width) {
  const int rows = width + kStep;
  return StoredTile(allocate_shared(k, Type::kF64, kHolders * rows * kStep), kStep, rows).t();
}

Values row_of(const StoredTile& columns, const Value& row) {
  Values entries;
  for (int q = 0; q < kStep; ++q) entries.push_back(columns.address({row, 0}, {0, q}).load());
  return entries;
}

}  // namespace

double growth_limit(Type element) { return element == Type::kF32 ? 0x1p24 : 2; }

// Each is an approximation and one step of the third order.
Value inverse_root(const Value& x) {
  const Value y = approximate_rsqrt(x);
  const Value error = fma(-x * y, y, 1);
  return fma(y * error, fma(error, 0.375, 0.5), y);
}

Value reciprocal(const Value& x) {
  const Value y = approximate_reciprocal(x);
  const Value error = fma(-x, y, 1);
  return fma(y, fma(error, error, error), y);
}

Elimination::Elimination(Kernel& k, Type element, int width)
    : k_(k),
      element_(element),
      width_(width),
      role_(k, ceil_div(width, 32)),
      meeting_(k, (kHolders + 1) * role_.threads()),
      triangles_(padded(k, width)),
      packed_(padded(k, width)),
      pivots_(for_each_holder(k, width)),
      factors_(for_each_holder(k, width)),
      squares_(allocate_shared(k, Type::kF64, width)),
      taus_(allocate_shared(k, Type::kF64, width)) {}

int Elimination::smem_bytes(int width) {
  return 16 * (width * (width + kPadding + 1) + kHolders * kStep * (width + kStep));
}

Elimination::Verdict Elimination::run(const Inputs& inputs) const {
  k_.if_else(
      role_.index() == 0,
      [&] {
        meeting_.sync();
        (squares_ + k_.thread() % width_).store(inputs.square);
        write_fresh_rows();
        meeting_.listen();
        k_.if_else(
            inputs.choice ? inputs.choice->applies : Value(false), [&] { factor_columns(inputs.choice); },
            [&] { factor_columns({}); });
      },
      [&] {
        k_.if_then(role_.count() > kHolders + 1 ? role_.index() <= int{kHolders} : Value(true),
                   [&] { hold(inputs); });
      });
  sync_block(k_);
  return judge();
}

// The panel is V U + [S R; 0], and also (I - V T V') [S R; 0]. So U = -T L' S R.
Tile Elimination::t(const Layout& layout, const Place<Value>& first) const {
  const Tile row = row_index(k_, layout) + first[kRows];
  const Tile column = column_index(k_, layout) + first[kColumns];
  const Tile tau = gather(taus_, column);
  const Tile negated = load(triangles_.slice(kRows, first[kRows], layout.size(kRows))
                                .slice(kColumns, first[kColumns], layout.size(kColumns)),
                            layout);
  return where((column > row) & (tau != 0), -negated, where(column == row, tau, 0));
}

void Elimination::write_fresh_rows() const {
  const Place<Value> place = {k_.thread() % kStep, k_.thread() / kStep};
  for (int role = 0; role < kHolders; ++role) {
    const Value entry = ((place[kRows] == place[kColumns]) & (role == kTop)).to(Type::kF64);
    for (const StoredTile& columns : {pivots_, factors_})
      store_if(k_.thread() < kStep * kStep, columns.next(role).address(place, {width_, 0}), {entry});
  }
}

Elimination::Verdict Elimination::judge() const {
  const Pointer growths = pivots_.address({0, 0}).as(Type::kF32);
  k_.if_then(k_.thread() < kTesters * width_, [&] {
    const Value column = k_.thread() % width_;
    const Value first = k_.thread() / width_ * (width_ / kTesters);
    Values terms;
    for (int i = 0; i < width_ / kTesters; ++i) {
      const Value inverse = packed_.address({first, column}, {i, 0}).load();
      terms.push_back(where(column - first >= i, inverse * inverse * (squares_ + first + i).load(), 0));
    }
    (growths + column * kTesters + k_.thread() / width_).store(reduce(terms, std::plus<>()).to(Type::kF32));
  });
  sync_block(k_);

  Value first_failure = k_.constant(Type::kI32, width_);
  Value may_lack_a_tail = false;
  for (int first = (width_ - 1) / 32 * 32; first >= 0; first -= 32) {
    const Value j = first + lane_index(k_) % width_;
    const Value growth = reduce((growths + j * kTesters).load(kTesters), std::plus<>());
    first_failure = min(first_failure, first_lane_with(!(growth <= growth_limit(element_)), width_) + first);
    const Value is_two = any_lane((taus_ + j).load() > 2 - 0x1p-20);
    may_lack_a_tail = is_two | may_lack_a_tail;
  }
  return {uniform(first_failure), may_lack_a_tail};
}

// A square is cut into pieces of 8 columns, and of a band of rows for each warp. Only its lower triangle is
// read, and the Gram matrix is negated.
void Elimination::hold(const Inputs& inputs) const {
  const Value role = role_.index() - 1;
  const Value own_band = warp_index(k_) % role_.warps();
  const int band = 16 * role_.warps();
  const int bands = width_ / band;
  const int pieces = width_ / kPiece;
  const Layout layout = role_.fragments(band, kPiece);
  std::vector<TileVariable> held;
  for (int i = 0; i < bands * pieces; ++i) held.emplace_back(Tile::filled(k_, layout, Type::kF64, 0));
  const auto take = [&](const Tile& square) {
    for (int b = 0; b < bands; ++b) {
      for (int i = 0; i * kPiece < (b + 1) * band; ++i)
        held[b * pieces + i].set(square.slice(kRows, b * band, band).slice(kColumns, i * kPiece, kPiece));
    }
  };
  const Layout whole = role_.fragments(width_, width_);
  k_.if_else(
      role == int{kGram}, [&] { take(-inputs.gram(whole)); },
      [&] {
        k_.if_else(
            role == int{kTop}, [&] { take(inputs.top(whole)); }, [&] { take(inputs.top(whole.t()).t()); });
      });

  const auto publish = [&](int half) {
    k_.if_then((layout.origin(k_)[kColumns] & kStep) == half * kStep, [&] {
      for (int b = 0; b < bands; ++b) {
        store(pivots_.next(role).slice(kRows, b * band, band).slice(kColumns, -half * kStep, kPiece),
              *held[b * pieces]);
      }
    });
  };
  // Each of the top's squares takes the other's left factor as its right one.
  const StoredTile lefts = factors_.next(role);
  const StoredTile rights =
      factors_.next(where(role == int{kGram}, role, int{kTransposedTop + kTop} - role)).t();

  // All sources have been read before anything is written.
  meeting_.sync();
  publish(0);
  meeting_.tell();
  k_.loop(0, k_.constant(Type::kI32, width_), kPiece, [&](const Value& first) {
    for (int half = 0; half < 2; ++half) {
      const Value j = first + half * kStep;
      for (int b = 0; b < bands; ++b) {
        k_.if_then(j / 16 - own_band == b * role_.warps(), [&] {
          const Tile is_pivot = (row_index(k_, layout) & -kStep) == j % band;
          for (int i = half; i < pieces; ++i)
            held[b * pieces + i].set(where(is_pivot, 0, *held[b * pieces + i]));
        });
      }
      meeting_.sync();
      std::vector<Tile> left;
      for (int b = 0; b < bands; ++b)
        left.push_back(load(lefts.slice(kRows, b * band, band), role_.fragments(band, kStep)));
      std::vector<Tile> right;
      for (int i = half; i < pieces; ++i)
        right.push_back(load(rights.slice(kColumns, first, width_).slice(kColumns, i * kPiece, kPiece),
                             shallow_right_factor()));
      const auto update = [&](int begin, int end) {
        for (int i = begin; i < end; ++i) {
          for (int b = 0; b < bands; ++b)
            held[b * pieces + i - half].set(dot_shallow(*held[b * pieces + i], left[b], right[i - half]));
        }
      };
      // The second piece fills the wait for the first. The rest starts at once, since it shares
      // the FP64 units with the next pivots.
      const int early = std::min(half + 2, pieces);
      update(half, early);
      publish(1 - half);
      meeting_.tell();
      update(early, std::min(pieces, 4));
      if (pieces > 4) k_.if_then(first < width_ - 4 * kPiece, [&] { update(4, pieces); });
    }
  });
}

void Elimination::factor_columns(const std::optional<Choice>& choice) const {
  k_.loop(0, k_.constant(Type::kI32, width_), kStep, [&](const Value& first) {
    factor_pivots(first, choice);
    meeting_.listen();
  });
}

// The thread has column c of the pivot rows, after the pivot block's, and row c of the top's pivot columns.
// The Cholesky factorisation has the longest chain, so nothing in it waits for a sign.
void Elimination::factor_pivots(const Value& first, const std::optional<Choice>& choice) const {
  const Value c = k_.thread() % width_;
  const Value own_row = where((c & -kStep) == first, c % kStep + width_, c);
  const auto read = [&](Role role) {
    std::vector<Values> rows;
    for (int q = 0; q < kStep; ++q) rows.push_back(pivots_.next(int{role}).address({first, q}).load(kStep));
    const Values own = row_of(pivots_.next(int{role}), own_row);
    for (int q = 0; q < kStep; ++q) rows[q].push_back(own[q]);
    return rows;
  };
  std::vector<Values> gram = read(kGram);
  std::vector<Values> top = read(kTransposedTop);
  Values mine = row_of(pivots_.next(int{kTop}), own_row);
  const Pointer in_triangles = triangles_.address({c, first});
  const Pointer zeros = pivots_.address({width_, 0});
  const Values minus_own_u = where(c < first, in_triangles, zeros).load(kStep);
  for (int q = 0; q < kStep; ++q) {
    for (Value& entry : gram[q]) entry = -entry;
    gram[q][kStep] = gram[q][kStep] - minus_own_u[q];
  }
  std::vector<Values> factors(kHolders);
  // Row p has the pivot block's column p of S R, and its row p of L.
  std::vector<Values> block_r(kStep);
  std::vector<Values> block_l(kStep);
  Values taus;

  for (int q = 0; q < kStep; ++q) {
    const Value j = first + q;
    const Value is_live = choice ? (j >= choice->begin) & (j < choice->end) : Value(true);
    const Value reflects = choice ? is_live & choice->reflects(j, gram[q][q]) : Value(true);
    const Value inverse_norm = inverse_root(gram[q][q]);
    const Value inverse_beta = -copysign(inverse_norm, top[q][q]);
    taus.push_back(where(reflects, fma(abs(top[q][q]), inverse_norm, 1), 0));
    const auto r_entry = [&](int p, const Value& factor) {
      return where(reflects, gram[q][p] * factor, top[q][p]);
    };
    Values r(kStep + 1);
    Values minus_u(kStep + 1);
    for (int p = q; p <= kStep; ++p) {
      r[p] = r_entry(p, inverse_norm);
      minus_u[p] = where(reflects, fma(gram[q][p], inverse_beta, -top[q][p]), 0);
      if (p == kStep) break;
      gram[p][kStep] = fma(minus_u[p], where(c == j, -1.0, k_.constant(Type::kF64, 0)), gram[p][kStep]);
      block_r[p].push_back(r_entry(p, inverse_beta));
    }
    const Value inverse_pivot =
        where(reflects, -reciprocal(minus_u[q]), where(is_live, k_.constant(Type::kF64, 0), 1));
    for (int i = q + 1; i < kStep; ++i) {
      block_l[i].push_back(top[i][q] * inverse_pivot);
      for (int p = i; p <= kStep; ++p) gram[i][p] = fma(-r[i], r[p], gram[i][p]);
      for (int p = q + 1; p <= kStep; ++p) top[i][p] = fma(block_l[i][q], minus_u[p], top[i][p]);
    }

    mine[q] = mine[q] * inverse_pivot;
    for (int p = q + 1; p < kStep; ++p) mine[p] = fma(mine[q], minus_u[p], mine[p]);
    factors[kGram].push_back(r_entry(kStep, inverse_beta));
    factors[kTransposedTop].push_back(minus_u[kStep]);
    factors[kTop].push_back(mine[q]);
    for (int role = 0; role < kHolders; ++role) factors_.next(role).address({c, q}).store(factors[role][q]);
  }
  meeting_.sync();

  // The branch is always taken. Without it, ptxas moves this arithmetic ahead of the barrier.
  const Value own = pinned(c);
  k_.if_then(own >= 0, [&] {
    // A row of U waits in the place of T's.
    const Value is_later = own >= first + kStep;
    for (int q = 0; q < kStep; ++q)
      store_if(is_later, triangles_.address({first, own}, {q, 0}), {factors[kTransposedTop][q]});
    Values in_r;
    for (int q = 0; q < kStep; ++q) {
      in_r.push_back(where(is_later, factors[kGram][q], factors[kTransposedTop][q]));
      for (int p = q; p < kStep; ++p) {
        in_r[q] = where(own == first + p, block_r[p][q], in_r[q]);
        if (p > q) mine[q] = where(own == first + p, block_l[p][q], mine[q]);
      }
    }
    in_triangles.store(in_r);
    packed_.address({own, first}).store(mine);
    store_if(own == 0, taus_ + first, taus);
  });
}

}  // namespace qrjit::templates
