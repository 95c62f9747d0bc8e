#pragma once

#include "templates/wide/worker.h"

namespace qrjit::templates {

void factor_wide_strips(const WideWorker& worker);
void form_wide_strips_of_q(const WideWorker& worker);

}  // namespace qrjit::templates
