// Runs a plan on given matrices, and fails the test if it touches anything but its outputs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "qrjit/verify.hpp"

namespace qrjit::contract {

// QRJIT_DEVICE's, or the simulator if that is not set.
const Device& device();
bool on_gpu();

// Column-major. Values are rounded to the plan's type when they are uploaded.
struct Matrix {
  Matrix() = default;
  Matrix(int64_t rows, int64_t cols) : m(rows), n(cols), values(rows * cols) {}

  double& operator()(int64_t i, int64_t j) { return values[i + j * m]; }
  double operator()(int64_t i, int64_t j) const { return values[i + j * m]; }

  int64_t m = 0;
  int64_t n = 0;
  std::vector<double> values;
  std::string name;
};

// How far each buffer is from a 256-byte boundary, in elements.
struct Placement {
  int input_offset = 0;
  int output_offset = 0;
  int tau_offset = 0;
  bool in_place = false;  // The plan's two layouts must be the same.
};

struct Factored {
  Matrix h;
  std::vector<double> tau;
  std::string failure;  // How it breaks the accuracy contract; empty if it does not.

  bool same_bits(const Factored& other) const;
  bool finite() const;
};

// Factors `inputs` a batch at a time. If they do not fill the last batch they are repeated, and each repeat
// must give the same bits.
std::vector<Factored> factor(const Plan& plan, const std::vector<Matrix>& inputs,
                             const Placement& placement = {});

// What LAPACK's unblocked algorithm gives in FP64.
Factored reference(Matrix a);

// Fails the test for each input whose result breaks the contract.
void expect_contract(const Plan& plan, const std::vector<Matrix>& inputs, const Placement& placement = {});

}  // namespace qrjit::contract
