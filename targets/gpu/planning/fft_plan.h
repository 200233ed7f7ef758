// A block transforms a few whole lines in its shared memory.
#pragma once

#include "passes/planning/fft_form.h"

namespace hlocc {

int64_t FftLinesInBlock(const FftForm& form);
int64_t FftThreads(const FftForm& form);
// One for each pass. Powers of two come first, so that most spans are cheap to divide by.
std::vector<int64_t> FftPassRadices(int64_t points);

}  // namespace hlocc
