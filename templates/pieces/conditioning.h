#pragma once

#include "templates/pieces/gram_pass.h"

// Makes an FP32 panel P fit for one GramPass, however many of its columns depend on others.
//
//   C = chol(P'P + a small part of its diagonal)     by the elimination, with a top of zeros
//   P inv(C) = Q R                                   by ordinary passes, so that P = Q (R C)
//
// A product with a triangle leaves the reflectors as they were. This one magnifies what is left of all the
// dependent columns at once. Where nothing is left, as of a repeated column, it magnifies the digits that
// blurred() appends to P's entries. They stand in for the rounding errors from which LAPACK makes such a
// reflector. Zeros stay zeros, so a panel whose pattern alone is singular gains nothing.
namespace qrjit::templates {

class Conditioning {
 public:
  // `kept` is room for C in global memory, in FP64. Without it, every pass is an ordinary one.
  Conditioning(Kernel& k, const GramPass& pass, const std::optional<StoredTile>& kept);

  // Whether the next pass is the one that makes C, and whether that pass has stood.
  Value is_due() const { return is_at(kDue); }
  Value is_made() const { return is_at(kMade); }

  // As GramPass::run(). `replace_square` writes to the Gram matrix what the thread has as Inputs::square.
  Value run(const GramPass::Inputs& inputs, const std::function<void(const Value&)>& replace_square) const;
  // Must follow each pass. C becomes due if the first does not stand, and it is wanted. Returns whether the
  // next pass is to take the whole panel again.
  Value advance(const Value& stands, const Value& is_wanted) const;

  // Once C stands, by the whole block. It leaves in the pass's packed() what the blurred panel is to be
  // multiplied by, top and all. If `keeps`, C is kept, with each column times its scale. It begins and ends
  // with a barrier.
  void keep(const Value& keeps, const std::function<Value(const Value& column)>& scale) const;

 private:
  enum Stage { kFirst, kDue, kMade, kForgone };
  Value is_at(Stage stage) const { return kept_ ? *stage_ == int{stage} : Value(false); }

  Kernel& k_;
  const GramPass& pass_;
  std::optional<StoredTile> kept_;
  Variable stage_;
};

// FP32 rows of a panel in FP64. If it `applies`, each entry grows by under an eighth of its last place, and
// by how much depends only on where it lies.
Tile blurred(const Tile& rows, const Value& first_row, const Value& applies);

// A few columns of a square from `first` on, in this layout.
using Columns = std::function<Tile(const Layout&, const Value& first)>;
using TakeColumns = std::function<void(const Value& first, const Tile& columns)>;

// Hands out the product of an FP64 square and an upper triangle, in FP32, by as many warps as the square has
// bands. It takes little code. The last columns come first, so they may replace the square's.
void for_product_columns(const Columns& left, const StoredTile& triangle, const TakeColumns& take);
// The same for R C, where R is the upper triangle of `top`.
void for_restored_columns(const Columns& top, const StoredTile& kept, const TakeColumns& take);

}  // namespace qrjit::templates
