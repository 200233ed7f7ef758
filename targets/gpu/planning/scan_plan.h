// How the lines of a running total are dealt out (scan_emitter.cc).
#pragma once

#include "targets/gpu/planning/gpu_request.h"

namespace hlocc {

// What one launch walks.
struct ScanLines {
  int64_t lines;
  int64_t length;
  int64_t threads = 1;  // Of a line.
  int64_t lanes = 1;
  int64_t segments = 1;

  int64_t Stretch() const { return threads * lanes; }
  int64_t StretchesInSegment() const { return CeilDiv(length, segments * Stretch()); }
};

struct ScanLayout : ScanLines, WorkspaceLayout {
  ScanLayout(const Instruction& root, const ScanPlan& plan);

  // [line, segment], if there are several.
  ScratchArray totals;
  ScratchArray running;
};

}  // namespace hlocc
