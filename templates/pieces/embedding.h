#pragma once

#include "codegen/tiles/global_matrix.h"
#include "templates/language.h"

// Complex matrices as real ones, so that products need no code of their own. An entry a + bi is
//
//   stacked:  | a |      embedded:  | a  -b |
//             | b |                 | b   a |
//
// A column-major complex matrix lies in memory stacked. Embedding keeps products, and turns the conjugate
// transpose into the transpose. An embedded X times a stacked Y is XY, stacked.
//
// With one part, a matrix is real, and both forms are the matrix itself.
namespace qrjit::templates {

// Strides that count parts, and not elements.
inline int64_t in_parts(int64_t stride, int parts) { return stride == kByTable ? stride : stride * parts; }
inline Storage in_parts(const Storage& storage, int parts) {
  return {storage.order, storage.ld * parts, in_parts(storage.batch_stride, parts)};
}

Tile load_embedded(const StoredTile& stacked, const Layout& layout, int parts);
Tile load_embedded(const GlobalMatrix& stacked, const Layout& layout, int parts);

// Of an embedded tile that has Layout::fragments().
Tile stacked(const Tile& embedded, int parts);

// The whole of an embedded tile, from its even rows in Layout::runs() of one run a thread.
Tile with_odd_rows(const Tile& even_rows, int parts);

}  // namespace qrjit::templates
