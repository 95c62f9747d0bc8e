#include "codegen/groups/stream.h"

namespace qrjit::codegen {

Stream::Stream(const Group& group, Type element, int rows, int columns, int depth)
    : group_(group),
      rows_(rows),
      columns_(columns),
      depth_(depth),
      buffers_(group.allocate(element, depth * rows * columns)) {}

// The loop's first turns do the first fetches, so that the copy is traced once.
void Stream::run(const Value& count, const std::function<GlobalMatrix(const Value&)>& source,
                 const std::function<void(const Value&, const StoredTile&)>& body,
                 const Kernel::Body& meanwhile) const {
  Kernel& k = group_.kernel();
  const int ahead = depth_ - 1;
  k.loop(-ahead, count, 1, [&](const Value& i) {
    k.if_then(i >= 0, [&] {
      wait_for_copies(k, ahead - 1);
      group_.sync();
    });
    const GlobalMatrix next = source(i + ahead);
    const StoredTile first = next.buffer_at(buffers_, rows_, columns_);
    k.if_then(i + ahead < count,
              [&] { copy_async(first.next((i + ahead) % depth_), next, group_.threads()); });
    commit_copies(k);
    k.if_else(
        i >= 0, [&] { body(i, first.next(i % depth_)); },
        [&] {
          if (meanwhile) k.if_then(i == -1, meanwhile);
        });
  });
}

void store_through(const Group& group, const GlobalMatrix& to, const StoredTile& buffer, const Tile& tile) {
  store(buffer, tile);
  group.sync();
  copy(to, buffer, group.threads());
}

}  // namespace qrjit::codegen
