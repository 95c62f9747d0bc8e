#pragma once

#include "codegen/tiles/layout.h"
#include "templates/language.h"

namespace qrjit::templates::registers {

// A rolled loop takes so many rows of an image at a time.
inline constexpr int kRowsPerTurn = 4;

// Everything about a register kernel that is fixed when it is generated.
//
// A crew of neighbouring lanes holds a matrix, whose columns are dealt to the lanes in turn. Each round of
// that is a slot:
//
//   column   0  1  2  3 | 4  5  6  7
//   lane     0  1  2  3 | 0  1  2  3
//              slot 0   |   slot 1
struct Geometry {
  // `problem` is exact: for a size class, its largest.
  Geometry(const Problem& problem, const Config& config);

  // Of the second factorisation of a matrix that `retries` (retry.h). Its crews have a lane for each column
  // of A and of Q, and are as many as the warp's images have room for.
  Geometry in_fp64() const;

  int crews_per_block() const { return threads / lanes; }
  int smem_bytes() const { return crews_per_block() * image_parts * size_bytes(part); }
  int entry_bytes() const { return parts * size_bytes(part); }
  int slots_for(int count) const { return ceil_div(count, lanes); }
  // Of a crew's tile. Neighbours along `first` are in consecutive registers.
  Layout layout(int height, int slots, Axis first = kRows) const;
  // Of a column that each thread holds whole.
  static Layout column(int height) { return {{{height, kRows, 1}}, {}}; }

  // The rows that the loop of steps from `first` on keeps in registers. There is always one below the pivot.
  int height(int first) const { return std::max(rows - first, 2); }
  int end_of_loop(int first) const { return std::min(first + steps_per_loop, steps); }
  void for_steps(Kernel& k, int first, const std::function<void(const Value& j)>& body) const;
  // Whether it is that of a retry in registers.
  bool is_unrolled() const { return is_widened && steps_per_loop == 1; }
  // Whether a reflector fits the registers beside `tile`'s columns. Otherwise it is read again for the
  // update.
  bool keeps_reflector(const Layout& tile) const;

  Type part;  // A real number, or half of a complex one.
  int parts;
  int rows;
  int columns;
  int sides;      // The right-hand sides of least squares, which have slots of their own.
  int q_columns;  // Of a qr.
  int steps;      // One for each reflector.
  int lanes;
  int crews;  // For each matrix. Only orgqr and ormqr have more than one.
  int threads = 0;
  int steps_per_loop;
  bool retries = false;
  bool is_widened = false;  // It holds FP32 input in FP64, where no square underflows.
  // See image.h.
  int image_ld = 0;
  int image_parts = 0;

 private:
  void lay_out_image(int least_bytes = 0);
  int warp_smem_bytes() const { return smem_bytes() / (threads / 32); }
};

}  // namespace qrjit::templates::registers
