// The small kernels of qr.
#pragma once

#include "templates/general/operands.h"

namespace qrjit::templates::general {

// From a qr's H (kInput), R (kR). If that is to be positive, kTau gets the signs that were taken out.
Schedule copy_r_schedule(const Problem& problem, const Gpu& gpu, const Storage& h);

// Multiplies Q's (kOutput) columns by those signs (kTau).
Schedule sign_q_schedule(const Problem& problem, const Gpu& gpu);

}  // namespace qrjit::templates::general
