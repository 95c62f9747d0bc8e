#include "runtime/planning/size_classes.h"

#include <bit>
#include <set>

#include "runtime/base/errors.h"
#include "templates/size_class.h"

namespace qrjit::runtime {
namespace {

// So few matrices leave most of a GPU idle, and padding them costs less than compiling more kernels.
constexpr int64_t kFewMatrices = 32;
constexpr int64_t kTiny = 32;
constexpr int64_t kLargestCoarse = 256;
// But a geqrf of so few long rows or columns would then be slower than cuBLAS's.
constexpr int64_t kThin = 2;

// The first and the last size of each class, up to `bound`.
std::set<int64_t> class_ends(int64_t bound) {
  std::set<int64_t> ends;
  for (int64_t first = 1; first <= bound; first = templates::class_size(first) + 1)
    ends.insert({first, std::min(templates::class_size(first), bound)});
  return ends;
}

}  // namespace

templates::SizeClass usual_class(const templates::Problem& problem) {
  const bool is_tiny = std::max(problem.m, problem.n) <= kTiny;
  const auto bound = [&](int64_t size) {
    if (problem.batch > kFewMatrices || size > kLargestCoarse) return templates::class_size(size);
    if (!is_tiny && size <= kThin && problem.operation == templates::Operation::kGeqrf) return kThin;
    const int64_t smallest = is_tiny ? kTiny / 2 : kTiny;
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(size, smallest))));
  };
  return {bound(problem.m), bound(problem.n)};
}

std::vector<Problem> class_corners(const Problem& bounds) {
  if (bounds.operation != Operation::kGeqrf && bounds.operation != Operation::kQr)
    throw invalid_argument("only geqrf and qr can be warmed up to a size");
  if (std::max(bounds.m, bounds.n) > kAlwaysClassed) {
    throw invalid_argument("the bounds can be at most " + std::to_string(kAlwaysClassed) +
                           ": warm larger matrices by their shapes");
  }
  std::vector<Problem> corners;
  Problem corner = bounds;
  for (corner.batch = 1; templates::class_batch(corner.batch) == corner.batch; corner.batch *= 2) {
    for (const int64_t m : class_ends(bounds.m)) {
      for (const int64_t n : class_ends(bounds.n)) {
        corner.m = m;
        corner.n = n;
        corners.push_back(corner);
      }
    }
  }
  return corners;
}

}  // namespace qrjit::runtime
