// A block transforms a few whole lines in its shared memory.
#pragma once

#include "passes/planning/fft_form.h"

namespace hlocc {

int64_t FftLinesInBlock(const FftForm& form);

}  // namespace hlocc
