#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "cache/folder.h"

namespace qrjit::runtime {

// Empty if the variable is not set.
std::string environment_variable(const char* name);

// The QRJIT_* variables of this moment. Throws Error for a value that makes no sense.
struct Settings {
  Settings();

  // Prints a line to standard error under QRJIT_LOG.
  void log(const std::string& message) const;

  cache::Folder folder = cache::Folder::from_environment();
  uint64_t max_cache_bytes = uint64_t{1} << 30;
  bool no_compile = false;
  bool size_classes = true;
  bool verbose = false;
  std::filesystem::path record_file;
  std::vector<std::filesystem::path> tuning_files;
};

}  // namespace qrjit::runtime
