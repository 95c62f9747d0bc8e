#include "templates/compose/sequence.h"

#include "templates/language.h"

namespace qrjit::templates {

constexpr int64_t kAlignment = 256;

Argument Sequence::temporary(int64_t elements) {
  const Argument start{Argument::Kind::kWorkspace, temporary_bytes_};
  temporary_bytes_ +=
      round_up(problem_.batch * elements * size_bytes(value_type(problem_.scalar)), kAlignment);
  return start;
}

void Sequence::add(Schedule part, Bindings bindings) {
  parts_.emplace_back(std::move(part), std::move(bindings));
}

// The workspace holds the cleared pieces, then what the parts share, then the temporaries.
Schedule Sequence::finish() const {
  Schedule whole;
  int64_t shared_bytes = 0;
  for (const auto& [part, bindings] : parts_) {
    whole.zeroed_bytes += round_up(part.zeroed_bytes, kAlignment);
    whole.halves = std::max(whole.halves, part.halves);
    whole.shuns_steps |= part.shuns_steps;
    shared_bytes = std::max(shared_bytes, round_up(part.workspace_bytes - part.zeroed_bytes, kAlignment));
  }
  const int64_t temporaries = whole.zeroed_bytes + shared_bytes;
  whole.workspace_bytes = temporaries + temporary_bytes_;

  int64_t own_zeroes = 0;
  for (const auto& [part, bindings] : parts_) {
    for (Launch launch : part.launches) {
      launch.kernel += static_cast<int>(whole.kernels.size());
      for (Argument& argument : launch.arguments) {
        if (argument.kind == Argument::Kind::kWorkspace) {
          argument.value +=
              argument.value < part.zeroed_bytes ? own_zeroes : whole.zeroed_bytes - part.zeroed_bytes;
        } else if (bindings.contains(argument.kind)) {
          const Argument& bound = bindings.at(argument.kind);
          const int64_t start = bound.value + (bound.kind == Argument::Kind::kWorkspace ? temporaries : 0);
          argument = {bound.kind, start + argument.value};
        }
      }
      whole.launches.push_back(std::move(launch));
    }
    whole.kernels.insert(whole.kernels.end(), part.kernels.begin(), part.kernels.end());
    own_zeroes += round_up(part.zeroed_bytes, kAlignment);
  }
  return whole;
}

}  // namespace qrjit::templates
