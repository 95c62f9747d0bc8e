// The kernel cache: filling it ahead of time, and looking after it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "qrjit/qrjit.hpp"

namespace qrjit {

// All that a plan is made from. Its text form is a shape, then what differs from the defaults:
// "640x512", "4x2048x64 op=qr type=f64 in=col,4096 panel_width=32". QRJIT_RECORD writes one a line.
struct PlanRequest {
  Problem problem;
  PlanOptions options;
  bool listed = false;  // The batch is a ListPlan's group of separately allocated matrices.
};

// "geqrf", "orgqr", "ormqr", "qr" and "lstsq"; "reduced", "complete" and "r"; "default", "column" and "full".
std::string to_string(Operation operation);
std::string to_string(QrMode mode);
std::string to_string(Range range);
Operation parse_operation(const std::string& name);
QrMode parse_qr_mode(const std::string& name);
Range parse_range(const std::string& name);

// What the text leaves out, the shape apart, comes from `defaults`.
PlanRequest parse_request(const std::string& text, const PlanRequest& defaults = {});
std::string format_request(const PlanRequest& request);

// One request a line, with blank lines, # comments and optionally "version=1". An error names the line.
std::vector<PlanRequest> parse_request_list(const std::string& text, const PlanRequest& defaults = {});

// Requests that have every kernel which `bounds`, a geqrf or a qr, needs on `gpu` with
// any m and n up to its own, and any batch size.
std::vector<PlanRequest> requests_up_to(const GpuInfo& gpu, const PlanRequest& bounds);

struct WarmProgress {
  int compiled = 0;
  int already_cached = 0;
  int total = 0;
};

// Compiles into the cache every kernel that the requests need on any of `gpus`, in parallel. Needs no GPU or
// driver. `on_progress` is called after each kernel, from one thread at a time.
WarmProgress warm_cache(const std::vector<GpuInfo>& gpus, const std::vector<PlanRequest>& requests,
                        const std::function<void(const WarmProgress&)>& on_progress = {});

std::string cache_folder();

enum class EntryState {
  kCurrent,
  kOtherBuild,  // Sound, but made by another version of qrjit.
  kDamaged,
};

struct CacheEntry {
  std::string file;
  uint64_t bytes = 0;
  EntryState state = EntryState::kCurrent;
  std::string kernel;  // This and the rest are empty for a damaged entry.
  std::string target;
  std::string producer;
};

// Reads and verifies every entry. The least recently used comes first.
std::vector<CacheEntry> list_cache();

struct Freed {
  int64_t files = 0;
  uint64_t bytes = 0;
};

// Neither touches tuning results, or files that qrjit did not write.
Freed prune_cache(uint64_t max_bytes);  // Damaged entries, then the least recently used.
Freed clear_cache();

// QRJIT_CACHE_MAX_SIZE, or 1 GiB.
uint64_t cache_max_bytes();

// "4096", "500M", "2 GiB". Every unit is a power of 1024.
uint64_t parse_byte_size(const std::string& text);

}  // namespace qrjit
