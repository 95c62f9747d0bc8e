#include "templates/general/operands.h"

namespace qrjit::templates::general {

Batch::Batch(Signature& signature, const std::string& name, Type part, int parts, Kind buffer,
             const Storage& storage, bool is_empty)
    : first_(signature.pointer(name, part, {buffer})),
      stride_(signature.integer(name + "_stride", is_empty ? 0 : storage.batch_stride * parts, Type::kI64)),
      row_stride_(signature.integer(
          name + "_down", (storage.order == Order::kRowMajor ? storage.ld : 1) * parts, Type::kI64)),
      column_stride_(signature.integer(
          name + "_across", (storage.order == Order::kRowMajor ? 1 : storage.ld) * parts, Type::kI64)),
      parts_(parts) {}

Batch Batch::integers(Signature& signature, const std::string& name, Kind buffer, int64_t stride) {
  return {signature, name, Type::kI32, 1, buffer, vectors(stride), false};
}

Matrix Batch::of(const Value& matrix) const {
  static_assert(kByTable < 0);
  const Variable address(BatchStart{first_, stride_}.of(matrix).address());
  first_.kernel().if_then(stride_ < 0, [&] {
    address.set(BatchStart{first_, stride_, true}.of(matrix).address());
  });
  return {{*address, first_.element()}, row_stride_, column_stride_, parts_};
}

Schedule launch_of(KernelSource source, int64_t blocks, const Definition& definition) {
  if (blocks == 0) return {};
  Launch launch{.blocks = static_cast<uint32_t>(blocks)};
  Signature arguments(launch.arguments);
  definition(arguments);
  source.body = [definition](Kernel& k) {
    Signature parameters(k);
    definition(parameters)(k);
  };
  return {.kernels = {std::move(source)}, .launches = {std::move(launch)}};
}

}  // namespace qrjit::templates::general
