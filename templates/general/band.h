#pragma once

#include "templates/general/band_totals.h"
#include "templates/general/factor.h"

namespace qrjit::templates::general {

// How a tall geqp3 is cut into bands of rows, one for each block of a team.
struct Bands {
  static constexpr int kThreads = 512;
  static constexpr int kMaxBlocks = 256;

  Bands(const Problem& problem, const Gpu& gpu, const Config& config);

  int64_t zeroed_bytes() const { return round_up(teams * team_words * 8, 256); }

  Element element;
  int64_t team, teams, height, bytes;
  int scratch_bytes;
  bool resident;  // Whether a band lies in shared memory, and not in the workspace.
  int64_t team_words;
};

struct BandParameters : FactorOperands {
  BandParameters(Signature& signature, const Problem& problem, const Bands& bands);

  Value batch, m, n, team, height, team_words;
  Pointer words, homes;
};

// The reflector that the next pass finishes and applies, if its column is not negative.
struct Pending {
  Pending(Kernel& k, const Element& element)
      : column(k, -1),
        boost(k.constant(element.part, 0)),
        beta(*boost),
        inverse(k, element.part, element.parts) {}

  Variable column;
  Variable boost;
  Variable beta;
  Variables inverse;
};

// A block's rows of every column, each column multiplied by a power of two. They lie in runs of 16 bytes, and
// thread t works down column t % n:
//
//            c = 0    c = 1
//   run 0  | t = 0  | t = 1  |     The first n threads are the keepers, which have the columns' records.
//   run 1  | t = 2  | t = 3  |
//
// The whole block calls each function.
class Band {
 public:
  Band(Kernel& k, const Bands& bands, const BandParameters& p);

  Value is_keeper() const { return k_.thread() < p_.n; }
  Value is_first() const { return rank_ == 0; }

  // Returns the inverse of a keeper's scale.
  Value load(const Matrix& a) const;
  // Each column goes to its place, and `order` gets the inverse of that.
  void store(const Matrix& h, const Pointer& order, const Value& inverse_scale) const;

  // For the next pass: the multiple of v to add to a keeper's column, and its boost.
  void keep(const Number& multiple, const Value& boost) const;
  // Later passes leave the column alone.
  void give_place(const Value& column, const Value& j) const {
    store_if(k_.thread() == column, places_ + column, {j});
  }

  // Of a keeper's column, over the team. All but the head are boosted.
  struct Sums {
    Number dot;   // With the column `guess`, below row j.
    Value tail;   // Its squares there.
    Number head;  // Row j.
  };
  // Applies the pending reflector, and returns the thread's part of the sums.
  Values pass(const Value& j, const Value& guess, const Pending& pending) const;
  Sums total(const Values& parts, const Value& j) const;

 private:
  Value runs() const { return p_.height / element_.run(); }
  // The thread's runs among those from `first` to `end`.
  void for_runs(const Value& first, const Value& end,
                const std::function<void(const Tile& runs)>& body) const;
  // For each row of the runs.
  Tile is_below(const Tile& runs, const Value& row) const;
  Value prepare(const Value& chunk, const Value& j, const Value& guess, const Pending& pending) const;

  Kernel& k_;
  const BandParameters& p_;
  Element element_;
  bool is_resident_;
  Value rank_, first_, c_, group_, groups_;
  BandTotals totals_;
  Vector v_,
      x_;  // The pending reflector and the tail of the next pivot column, a run for each thread at a time.
  Vector multiples_;
  Pointer factors_;
  Pointer places_;  // Negative until a column has one.
  Matrix entries_;
};

}  // namespace qrjit::templates::general
