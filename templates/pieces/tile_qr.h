#pragma once

#include "codegen/tiles/stored_tile.h"
#include "templates/language.h"

// Householder's method, a column at a time, on a real tile in a block's shared memory. Any entries will do.
//
// A crew of 16 or 32 lanes holds a few whole columns in registers, so its dot products need no barrier. The
// reflectors pass through the tile's image, and making one costs one barrier.
namespace qrjit::templates {

class TileQr {
 public:
  TileQr(Kernel& k, Type element, int width);
  // The tile's height: a power of two, and at least four times its width.
  static int rows(Type element, int width);

  struct Task {
    Value columns;  // The later ones are zero.
    // Replace the tile by its H. Otherwise it has an H's reflectors below a triangle X, and becomes Q [X; 0].
    Value factors;
    // Reflect even where LAPACK would not, so that tau follows from v. Q [X; 0] needs such an H.
    Value always_reflects;
  };
  // By the whole block. It begins and ends with a barrier.
  void run(const Task& task) const;

  // Accesses along either axis are free of bank conflicts.
  const StoredTile& image() const { return image_; }
  Value tau(const Value& j) const;

 private:
  void scale_columns(const TileVariable& held) const;
  void make_reflector(const TileVariable& held, const Value& j, const Value& always_reflects) const;
  Tile reflected(const Tile& held, const Value& j) const;
  Tile excesses(const Tile& tails) const;
  Tile row_of(const Tile& tile, const Value& j) const;
  Tile dots(const Tile& a, const Tile& b, double addend) const;

  Kernel& k_;
  Type element_;
  int lanes_;  // In a crew.
  int crew_columns_;
  Value first_column_;  // Of the crew's.
  Layout layout_;
  StoredTile image_;
  Pointer excesses_;  // Each tau, less 1.
  Pointer is_idle_;   // Whether a column is not reflected.
  Pointer betas_;
  Pointer unscales_;  // The inverse of what each column is multiplied by.
};

}  // namespace qrjit::templates
