#include "codegen/groups/stream.h"

namespace qrjit::codegen {

Stream::Stream(const Group& group, Type element, int rows, int columns, int depth)
    : group_(group),
      rows_(rows),
      columns_(columns),
      depth_(depth),
      buffers_(group.allocate(element, depth * rows * columns)) {}

StoredTile Stream::fetch(const Value& i, const Value& count, const Source& source) const {
  const GlobalMatrix next = source(i);
  const StoredTile first = next.buffer_at(buffers_, rows_, columns_);
  group_.kernel().if_then(i < count, [&] { copy_async(first.next(i % depth_), next, group_.threads()); });
  commit_copies(group_.kernel());
  return first;
}

void Stream::wait() const {
  wait_for_copies(group_.kernel(), depth_ - 2);
  group_.sync();
}

// The loop's first turns do the first fetches, so that the copy is traced once.
void Stream::run(const Value& count, const Source& source,
                 const std::function<void(const Value&, const StoredTile&)>& body,
                 const Kernel::Body& meanwhile) const {
  Kernel& k = group_.kernel();
  k.loop(1 - depth_, count, 1, [&](const Value& i) {
    k.if_then(i >= 0, [&] { wait(); });
    const StoredTile first = fetch(i + (depth_ - 1), count, source);
    k.if_else(
        i >= 0, [&] { body(i, first.next(i % depth_)); },
        [&] {
          if (meanwhile) k.if_then(i == -1, meanwhile);
        });
  });
}

void Stream::run_fetching(const Value& count, const Source& source, const FetchingBody& body,
                          const Kernel::Body& meanwhile) const {
  Kernel& k = group_.kernel();
  k.loop(0, k.constant(Type::kI32, depth_ - 1), 1, [&](const Value& i) { fetch(i, count, source); });
  if (meanwhile) meanwhile();
  k.loop(0, count, 1, [&](const Value& i) {
    wait();
    body(i, source(i).buffer_at(buffers_, rows_, columns_).next(i % depth_),
         [&] { fetch(i + (depth_ - 1), count, source); });
  });
}

void store_through(const Group& group, const GlobalMatrix& to, const StoredTile& buffer, const Tile& tile) {
  store(buffer, tile);
  group.sync();
  copy(to, buffer, group.threads());
}

void store_by_sectors(const Group& group, const GlobalMatrix& to, const StoredTile& buffer,
                      const Tile& tile) {
  constexpr int kSectorBytes = 32;
  const Axis along = to.contiguous_axis;
  if (tile.layout().run(along) != 2) return store_through(group, to, buffer, tile);
  const Value starts = to.start.address().bits_as(Type::kI64) | (to.ld * size_bytes(tile.type()));
  group.kernel().if_else(
      ((starts.to(Type::kI32) & (kSectorBytes - 1)) == 0) & (to.size[along] >= tile.size(along)),
      [&] {
        GlobalMatrix whole_lines = to;
        whole_lines.size[along] = group.kernel().constant(Type::kI32, tile.size(along));
        store_runs(whole_lines, tile, 2);
      },
      [&] { store_through(group, to, buffer, tile); });
}

}  // namespace qrjit::codegen
