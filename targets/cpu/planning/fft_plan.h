// How an fft runs. The routines transform along one dimension, a group of lines at a time; the pass
// DecomposeFfts expresses every other transform in those terms.
#pragma once

#include "passes/planning/fft_form.h"
#include "targets/cpu/planning/library_plan.h"

namespace hlocc {

// The most complex points of a line that the routines take.
int64_t MaxCpuFftPoints(int64_t lines, ElementType component);
int64_t MaxLittleFftPoints(int64_t lines, ElementType component);  // For a small scratch.
// Columns fill the lanes of a vector as they lie.
int64_t MinCpuFftColumns(ElementType component);

// Each group of lines is one problem.
struct FftPlan : LibraryPlan, FftForm {
  int64_t vector_bytes = 0;
  int64_t lines_per_group = 0;
  int64_t groups_in_row = 1;  // Of columns. The last overlaps the one before it.

  // Offsets in scratch.
  int64_t work = 0;
  int64_t pairs = 0;

  int64_t point_bytes() const { return 2 * vector_bytes; }
};

FftPlan PlanFft(const Instruction& fft, const KernelPlan& kernel);

}  // namespace hlocc
