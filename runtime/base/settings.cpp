#include "runtime/base/settings.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "qrjit/cache.hpp"
#include "runtime/base/errors.h"
#include "runtime/base/text.h"

namespace qrjit {

uint64_t parse_byte_size(const std::string& text) {
  const std::string lowered = runtime::lower_case(runtime::trim(text));
  const size_t digits = std::min(lowered.find_first_not_of("0123456789"), lowered.size());
  const std::string_view unit = runtime::trim(std::string_view(lowered).substr(digits));
  int shift = 0;
  for (const std::string prefix : {"", "k", "m", "g", "t"}) {
    if (digits > 0 && (unit == prefix || unit == prefix + "b" || unit == prefix + "ib")) {
      return runtime::parse_integer(lowered.substr(0, digits), "the size", 0, INT64_MAX >> shift) << shift;
    }
    shift += 10;
  }
  throw runtime::invalid_argument("'" + text + "' is not a size such as 4096, 500M or 2G");
}

namespace runtime {
namespace {

bool flag_variable(const char* name, bool unset = false) {
  const std::string value = lower_case(trim(environment_variable(name)));
  if (value.empty()) return unset;
  if (value == "1" || value == "true" || value == "on" || value == "yes") return true;
  if (value == "0" || value == "false" || value == "off" || value == "no") return false;
  throw invalid_argument(std::string(name) + " is '" + value + "': use 1 or 0");
}

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Settings::Settings()
    : no_compile(flag_variable("QRJIT_NO_COMPILE")),
      size_classes(flag_variable("QRJIT_SIZE_CLASSES", true)),
      verbose(flag_variable("QRJIT_LOG")),
      record_file(environment_variable("QRJIT_RECORD")) {
  std::error_code error;  // The process may change its working directory later.
  if (!record_file.empty()) record_file = std::filesystem::absolute(record_file, error);
  const std::string tuning = environment_variable("QRJIT_TUNING");
  for (const std::string_view path : words(tuning, ":")) tuning_files.emplace_back(path);
  if (const std::string size = environment_variable("QRJIT_CACHE_MAX_SIZE"); !size.empty()) {
    try {
      max_cache_bytes = parse_byte_size(size);
    } catch (const Error& cause) {
      throw invalid_argument(std::string("QRJIT_CACHE_MAX_SIZE: ") + cause.what());
    }
  }
}

void Settings::log(const std::string& message) const {
  if (verbose) std::fprintf(stderr, "qrjit: %s\n", message.c_str());
}

}  // namespace runtime
}  // namespace qrjit
