#pragma once

#include "templates/pieces/gram_pass.h"

// Makes a real panel P fit for one GramPass, however many of its columns depend on others.
//
//   C = chol(P'P + a small part of its diagonal)     by the elimination, with a top of zeros
//   P inv(C) = Q R                                   by ordinary passes, so that P = Q (R C)
//
// A product with a triangle leaves the reflectors as they were. This one magnifies what is left of all the
// dependent columns at once, by up to 2^20. That is enough in FP32, and FP64 may take three rounds. Where
// nothing is left, as of a repeated column, it magnifies the digits by which the product blurs P's entries.
// They stand in for the rounding errors from which LAPACK makes such a reflector.
//
// Zeros stay zeros, so a panel whose pattern alone is singular stays singular. But the magnified panel shows
// far more closely that nothing is left of such a column, and it is then not reflected. See negligible().
namespace qrjit::templates {

class Conditioning {
 public:
  static int most_rounds(Type element) { return element == Type::kF64 ? 3 : 1; }
  // The new columns' norm, which leaves room in FP32 for their smallest entries. Dependent ones stay shorter.
  static constexpr double kNorm = 0x1p64;

  Conditioning(Kernel& k, const GramPass& pass);

  // Whether the next pass is the one that makes C, and whether that pass has stood.
  Value is_due() const { return is_at(kDue); }
  Value is_made() const { return is_at(kMade); }

  // As GramPass::run(). `replace_square` writes to the Gram matrix what the thread has as Inputs::square.
  Value run(const GramPass::Inputs& inputs, const std::function<void(const Value&)>& replace_square) const;
  // Must follow each pass. C becomes due if the first does not stand, and it is wanted. Returns whether the
  // next pass is to take the whole panel again.
  Value advance(const Value& stands, const Value& is_wanted) const;

  // Once C stands, by the whole block. It leaves in the pass's packed() what the panel is to be multiplied
  // by, top and all. If `keeps`, C is kept in global memory, with each column times its scale. It begins with
  // a barrier, and one must follow it.
  //
  // A column's weight bounds what an error of norm 1 in it does to any column of the first panel, over that
  // one's norm. This takes the weight of the thread's column, and returns that of the new one.
  Value keep(const StoredTile& kept, const Value& keeps,
             const std::function<Value(const Value& column)>& scale, const Value& weight) const;
  // For GramPass::Inputs. Leaving so much of a column out changes the first panel by half an eps of its
  // smallest entry other than zero, which is `smallest` times its largest norm. So light rows and tiny tails
  // are safe.
  Value negligible(const Value& weight, const Value& smallest) const;

 private:
  enum Stage { kFirst, kDue, kMade, kForgone };
  Value is_at(Stage stage) const { return *stage_ == int{stage}; }

  Kernel& k_;
  const GramPass& pass_;
  Variable stage_;
};

// FP32 rows of a panel in FP64. If it `applies`, each entry grows by under a 32nd of its last place, and
// by how much depends only on where it lies.
Tile blurred(const Tile& rows, const Value& first_row, const Value& applies);

// Replaces FP64 `rows`, which the group's warps hold in bands, by their product with inv(C). It substitutes,
// since a product with the `inverse` would have errors as much larger as C is ill-conditioned.
void solve_in_place(const Group& group, const StoredTile& rows, const Value& first_row,
                    const StoredTile& kept, const StoredTile& inverse);

// A few columns of a square from `first` on, in this layout.
using Columns = std::function<Tile(const Layout&, const Value& first)>;
using TakeColumns = std::function<void(const Value& first, const Tile& columns)>;

// Hands out R C, where R is the upper triangle of `top`, by as many warps as the square has bands. It takes
// little code. The last columns come first, so they may replace R's.
void for_restored_columns(const Columns& top, const StoredTile& kept, const TakeColumns& take);

}  // namespace qrjit::templates
