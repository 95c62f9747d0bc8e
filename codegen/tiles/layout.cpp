#include "codegen/tiles/layout.h"

#include <algorithm>

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"

namespace qrjit::codegen {
namespace {

int count(const std::vector<Digit>& digits) {
  int product = 1;
  for (const Digit& digit : digits) product *= digit.size;
  return product;
}

int exactly(int whole, int part) {
  if (part <= 0 || whole % part != 0) throw InternalError("a layout does not divide its tile");
  return whole / part;
}

}  // namespace

Layout::Layout(std::vector<Digit> registers, std::vector<Digit> threads)
    : registers_(std::move(registers)), threads_(std::move(threads)) {
  for (std::vector<Digit>* digits : {&registers_, &threads_})
    std::erase_if(*digits, [](const Digit& digit) { return digit.size == 1; });
  if (size(kRows) * size(kColumns) != this->registers() * this->threads())
    throw InternalError("a layout must hold each entry once");
}

Layout Layout::fragments(int rows, int columns, int warps) {
  const int pair = columns == 4 ? 1 : 2;
  return {{{pair, kColumns, 1},
           {2, kRows, 8},
           {exactly(columns, 4 * pair), kColumns, 8},
           {exactly(rows, 16 * warps), kRows, 16 * warps}},
          {{4, kColumns, pair}, {8, kRows, 1}, {warps, kRows, 16}}};
}

Layout Layout::right_fragments(int rows, int columns) {
  return {{{2, kRows, 1}, {exactly(rows, 8), kRows, 8}, {exactly(columns, 8), kColumns, 8}},
          {{4, kRows, 2}, {8, kColumns, 1}}};
}

Layout Layout::runs(int rows, int columns, int threads, int run) {
  const int across = std::min(threads, exactly(columns, run));
  const int down = exactly(threads, across);
  return {{{run, kColumns, 1},
           {exactly(columns, across * run), kColumns, across * run},
           {exactly(rows, down), kRows, down}},
          {{across, kColumns, run}, {down, kRows, 1}}};
}

int Layout::size(Axis axis) const {
  int last = 0;
  for (const std::vector<Digit>* digits : {&registers_, &threads_}) {
    for (const Digit& digit : *digits) last += digit.axis == axis ? (digit.size - 1) * digit.stride : 0;
  }
  return last + 1;
}

int Layout::threads() const { return count(threads_); }
int Layout::registers() const { return count(registers_); }

int Layout::run(Axis axis) const {
  return !registers_.empty() && registers_[0].axis == axis && registers_[0].stride == 1 ? registers_[0].size
                                                                                        : 1;
}

Layout Layout::t() const {
  Layout result = *this;
  for (std::vector<Digit>* digits : {&result.registers_, &result.threads_}) {
    for (Digit& digit : *digits) digit.axis = other(digit.axis);
  }
  return result;
}

Layout Layout::shortened(Axis axis, int size) const {
  if (size == this->size(axis)) return *this;
  std::vector<Digit> registers = registers_;
  for (Digit& digit : registers) {
    if (digit.axis != axis || digit.size * digit.stride != this->size(axis)) continue;
    digit.size = exactly(size, digit.stride);
    return {registers, threads_};
  }
  throw InternalError("a slice of a tile must keep all its threads");
}

Layout Layout::split(Axis axis, int parts) const {
  Layout wider = *this;
  for (std::vector<Digit>* digits : {&wider.registers_, &wider.threads_}) {
    for (Digit& digit : *digits) digit.stride *= digit.axis == axis ? parts : 1;
  }
  wider.registers_.insert(wider.registers_.begin(), {parts, axis, 1});
  return {wider.registers_, wider.threads_};
}

Place<Value> Layout::origin(Kernel& k) const { return origin(k.thread()); }

Place<Value> Layout::origin(const Value& thread) const {
  Kernel& k = thread.kernel();
  Place<Value> place = {k.constant(Type::kI32, 0), k.constant(Type::kI32, 0)};
  int weight = 1;
  for (const Digit& digit : threads_) {
    place[digit.axis] = place[digit.axis] + thread / weight % digit.size * digit.stride;
    weight *= digit.size;
  }
  return place;
}

Place<int> Layout::offset(int register_number) const {
  Place<int> place = {0, 0};
  for (const Digit& digit : registers_) {
    place[digit.axis] += register_number % digit.size * digit.stride;
    register_number /= digit.size;
  }
  return place;
}

int Layout::find(const Place<int>& offset) const {
  int number = 0;
  int weight = 1;
  for (const Digit& digit : registers_) {
    number += offset[digit.axis] / digit.stride % digit.size * weight;
    weight *= digit.size;
  }
  if (this->offset(number) != offset) throw InternalError("no register holds that entry");
  return number;
}

}  // namespace qrjit::codegen
