#include <algorithm>
#include <iostream>

#include "tools/requests.h"

namespace qrjit::tools {
namespace {

// A shape that names no operation may be meant for either geqrf or reduced qr.
std::vector<PlanRequest> with_qr(const std::vector<PlanRequest>& requests) {
  std::vector<PlanRequest> both = requests;
  for (PlanRequest request : requests) {
    if (request.problem.operation != Operation::kGeqrf) continue;
    request.problem.operation = Operation::kQr;
    request.problem.output = Problem{}.output;
    both.push_back(request);
  }
  return both;
}

class WarmCommand final : public Command {
 public:
  explicit WarmCommand(Parser& parser) : requests_(parser), plans_(parser), gpus_(parser) {
    parser.text("--up-to", bounds_, "MxN: all matrices up to that, at any batch size");
  }

  int run() override {
    std::vector<PlanRequest> requests;
    if (bounds_.empty() || requests_.lists_any())
      requests = with_operations(requests_.requests(plans_.all()));
    const std::vector<GpuInfo> gpus = gpus_.gpus();
    if (!bounds_.empty()) add_size_classes(gpus, requests);
    const std::string folder = cache_folder();
    for (const GpuInfo& gpu : gpus) std::cerr << "warming for " << describe(gpu) << "\n";
    const WarmProgress done = warm_cache(gpus, requests, [](const WarmProgress& progress) {
      std::cerr << "kernel " << progress.compiled + progress.already_cached << " of " << progress.total
                << "\n";
    });
    std::cout << done.compiled << " compiled, " << done.already_cached << " already cached, in " << folder
              << "\n";
    return 0;
  }

 private:
  std::vector<PlanRequest> with_operations(const std::vector<PlanRequest>& requests) const {
    return requests_.names_operation() ? requests : with_qr(requests);
  }

  void add_size_classes(const std::vector<GpuInfo>& gpus, std::vector<PlanRequest>& requests) const {
    if (std::ranges::count(bounds_, 'x') != 1) refuse("--up-to takes rows and columns, such as 512x512");
    for (const PlanOptions& options : plans_.all()) {
      for (const PlanRequest& bounds : with_operations({requests_.request("1x" + bounds_, options)})) {
        for (const GpuInfo& gpu : gpus)
          std::ranges::copy(requests_up_to(gpu, bounds), std::back_inserter(requests));
      }
    }
  }

  std::string bounds_;
  RequestOptions requests_;
  PlanChoices plans_;
  GpuOptions gpus_;
};

}  // namespace

std::unique_ptr<Command> make_warm_command(Parser& parser) { return std::make_unique<WarmCommand>(parser); }

}  // namespace qrjit::tools
