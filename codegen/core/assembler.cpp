#include "codegen/core/assembler.h"

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <vector>

#include "codegen/core/error.h"

namespace qrjit::codegen {
namespace {

namespace fs = std::filesystem;

// The part of nvJitLink.h that we use. It is the same in CUDA 12 and 13.
constexpr int kSuccess = 0;
constexpr int kUnrecognizedOption = 1;
constexpr int kInputPtx = 2;
constexpr std::array kLibraryNames = {"libnvJitLink.so.13", "libnvJitLink.so.12"};

struct Getter {
  int (*size)(void*, size_t*) = nullptr;
  int (*bytes)(void*, char*) = nullptr;
};

struct Api {
  int (*create)(void**, uint32_t, const char* const*) = nullptr;
  int (*destroy)(void**) = nullptr;
  int (*add_data)(void*, int, const void*, size_t, const char*) = nullptr;
  int (*complete)(void*) = nullptr;
  Getter cubin;
  Getter info_log;
  Getter error_log;
  std::string version;
};

// Where pip puts nvJitLink relative to a site-packages above this library, then the toolkit's folders.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders;
  Dl_info self{};
  if (dladdr(&kLibraryNames, &self) != 0 && self.dli_fname != nullptr) {
    fs::path above = fs::path(self.dli_fname).lexically_normal().parent_path();
    for (; above.has_relative_path(); above = above.parent_path()) {
      if (above.filename() != "site-packages" && above.filename() != "dist-packages") continue;
      folders.push_back(above / "nvidia/cu13/lib");
      folders.push_back(above / "nvidia/nvjitlink/lib");
    }
  }
  folders.emplace_back();  // The loader's own search.
  for (const char* root : {static_cast<const char*>(std::getenv("CUDA_HOME")), "/usr/local/cuda"}) {
    if (root == nullptr || *root == '\0') continue;
    folders.push_back(fs::path(root) / "lib64");
    folders.push_back(fs::path(root) / "lib");
  }
  return folders;
}

void* open_library() {
  if (const char* chosen = std::getenv("QRJIT_NVJITLINK"); chosen != nullptr && *chosen != '\0') {
    if (void* library = dlopen(chosen, RTLD_NOW | RTLD_LOCAL)) return library;
    throw AssemblerUnavailable(std::string("QRJIT_NVJITLINK cannot be loaded: ") + dlerror());
  }
  // One that the process has already loaded, PyTorch's for example, suits its driver.
  for (const char* name : kLibraryNames) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD)) return library;
  }
  for (const fs::path& folder : library_folders()) {
    for (const char* name : kLibraryNames) {
      if (void* library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    }
  }
  throw AssemblerUnavailable(
      "nvJitLink 12 or 13 was not found: install the CUDA toolkit or `pip install nvidia-nvjitlink`, or set "
      "QRJIT_NVJITLINK to the library's file");
}

template <typename Function>
void bind(void* library, const std::string& name, Function& function) {
  void* symbol = dlsym(library, ("nvJitLink" + name).c_str());
  // Early CUDA 12 releases export only versioned names.
  if (symbol == nullptr) symbol = dlsym(library, ("__nvJitLink" + name + "_12_0").c_str());
  if (symbol == nullptr) throw AssemblerUnavailable("the nvJitLink library lacks nvJitLink" + name);
  function = reinterpret_cast<Function>(symbol);
}

void bind(void* library, const std::string& name, Getter& getter) {
  bind(library, name + "Size", getter.size);
  bind(library, name, getter.bytes);
}

Api load_api() {
  void* library = open_library();
  Api api;
  bind(library, "Create", api.create);
  bind(library, "Destroy", api.destroy);
  bind(library, "AddData", api.add_data);
  bind(library, "Complete", api.complete);
  bind(library, "GetLinkedCubin", api.cubin);
  bind(library, "GetInfoLog", api.info_log);
  bind(library, "GetErrorLog", api.error_log);
  const auto version = reinterpret_cast<int (*)(unsigned*, unsigned*)>(dlsym(library, "nvJitLinkVersion"));
  unsigned major = 0;
  unsigned minor = 0;
  const bool known = version != nullptr && version(&major, &minor) == kSuccess;
  api.version = known ? std::to_string(major) + "." + std::to_string(minor) : "12";
  return api;
}

const Api& api() {
  static const Api loaded = load_api();
  return loaded;
}

class Link {
 public:
  explicit Link(const std::string& arch) {
    const std::string arch_option = "-arch=" + arch;
    // Not -verbose: early CUDA 12 releases print that report to standard error.
    const std::array options = {arch_option.c_str(), "-Xptxas=-v", "-no-cache"};
    // Releases that have no cache of their own do not know -no-cache.
    status_ = api_.create(&handle_, options.size(), options.data());
    if (status_ != kUnrecognizedOption) return;
    if (handle_ != nullptr) api_.destroy(&handle_);
    status_ = api_.create(&handle_, options.size() - 1, options.data());
  }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() {
    if (handle_ != nullptr) api_.destroy(&handle_);
  }

  bool created() const { return status_ == kSuccess; }

  bool run(const std::string& ptx) {
    return api_.add_data(handle_, kInputPtx, ptx.c_str(), ptx.size() + 1, "kernel") == kSuccess &&
           api_.complete(handle_) == kSuccess;
  }

  std::string bytes(const Getter& getter) const {
    size_t size = 0;
    if (getter.size(handle_, &size) != kSuccess || size == 0) return "";
    std::string result(size, '\0');
    return getter.bytes(handle_, result.data()) == kSuccess ? result : "";
  }

  std::string text(const Getter& getter) const {
    const std::string log = bytes(getter);
    return log.substr(0, log.find('\0'));
  }

 private:
  const Api& api_ = api();
  void* handle_ = nullptr;
  int status_ = kSuccess;
};

// On sm_8x, ptxas follows each warp-wide instruction and NamedBarrier with a call that a diverged warp would
// take. From CUDA 13 on it assumes that such a call may overwrite half of the registers, and spills around
// every one. These prototypes say that the helpers preserve them (PTX ISA 9.0, .abi_preserve); ptxas compiles
// the helpers to match.
std::string with_cheap_warp_helpers(std::string ptx) {
  struct Helper {
    const char* instruction;
    const char* name;
    int parameters;  // With the mask of lanes, if it takes one.
  };
  constexpr std::array<Helper, 10> kHelpers = {{{"shfl.sync.idx", "shflsync_idx", 4},
                                                {"shfl.sync.bfly", "shflsync_bfly", 4},
                                                {"shfl.sync.up", "shflsync_up", 4},
                                                {"shfl.sync.down", "shflsync_down", 4},
                                                {"vote.sync.any", "votesync_any", 2},
                                                {"vote.sync.all", "votesync_all", 2},
                                                {"vote.sync.uni", "votesync_uni", 2},
                                                {"vote.sync.ballot", "votesync_ballot", 2},
                                                {"bar.warp.sync", "warpsync", 1},
                                                {"barrier.sync", "barrier_sync_1_count", 1}}};
  std::string prototypes;
  for (const auto& [instruction, name, parameters] : kHelpers) {
    if (ptx.find(instruction) == std::string::npos) continue;
    prototypes += std::string(".weak .func (.reg .b32 dst) __cuda_sm70_") + name + "(";
    for (int i = 1; i < parameters; ++i) prototypes += ".reg .b32 arg" + std::to_string(i) + ", ";
    // Without a definition between them, ptxas takes two prototypes' directives for one function's.
    prototypes += std::string(".reg .b32 last) .abi_preserve 230;\n.func after_") + name + "() { ret; }\n";
  }
  const auto end_of_line = [&](const char* directive) { return ptx.find('\n', ptx.find(directive)); };
  if (prototypes.empty() || end_of_line(".address_size") == std::string::npos) return ptx;
  ptx.insert(end_of_line(".address_size") + 1, prototypes);
  const size_t version = ptx.find(".version");
  return ptx.replace(version, end_of_line(".version") - version, ".version 9.0");
}

Assembly assemble_as_it_is(const std::string& ptx, const std::string& arch) {
  Link link(arch);
  const std::string too_old = "nvJitLink " + api().version + " cannot assemble our PTX for " + arch +
                              ": install a later one, or set QRJIT_NVJITLINK to its file";
  if (!link.created()) throw AssemblerUnavailable(too_old);
  if (!link.run(ptx)) {
    const std::string log = link.text(api().error_log);
    for (const char* symptom : {"Unsupported .version", "is not defined for option 'gpu-name'"}) {
      if (log.find(symptom) != std::string::npos) throw AssemblerUnavailable(too_old);
    }
    throw InternalError("nvJitLink refused the generated PTX for " + arch + ":\n" + log);
  }
  Assembly assembly{link.bytes(api().cubin), link.text(api().info_log) + link.text(api().error_log)};
  if (assembly.cubin.empty()) throw InternalError("nvJitLink returned no cubin for " + arch);
  return assembly;
}

}  // namespace

Assembly assemble(const std::string& ptx, const std::string& arch) {
  if (!arch.starts_with("sm_8") || api().version.starts_with("12")) return assemble_as_it_is(ptx, arch);
  try {
    return assemble_as_it_is(with_cheap_warp_helpers(ptx), arch);
  } catch (const InternalError&) {
    return assemble_as_it_is(ptx, arch);  // The helpers are ptxas's own, and a later one may change them.
  }
}

std::string assembler_version() { return api().version; }

}  // namespace qrjit::codegen
