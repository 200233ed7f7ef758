// The loops of a kernel while they are being chosen, and the steps that choose them. A draft starts
// from what one point of the kernel reads and writes; loop_plan.cc takes the steps in turn.
#pragma once

#include "targets/cpu/planning/addresses.h"
#include "targets/cpu/planning/loop_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {

struct PointAccess {
  IndexExpr address;
  double trips = 1;
  int fold = -1;
  bool is_iota = false;
  const Atom* strip = nullptr;  // If it walks down a strip, the number of that.
};

struct LoopDraft {
  const CpuRequest& request;
  const LoopProblem& problem;
  const Kernel& kernel = request.kernel;
  const CpuFeatures& features = request.features;

  // The choices so far.
  Dims sizes = problem.sizes;
  std::vector<Loop> loops;
  FoldNests folds;
  Dims prefetch;
  Loop* vector = nullptr;           // One of `loops`,
  Loop* transposed_rows = nullptr;  // and the one that forms squares with it.
  bool has_rows_in_lanes = false;   // Whether the folds have lanes too.

  // One point of `sizes`, as Analyze finds it.
  IndexContext context;
  Index point;
  Footprint footprint;
  std::vector<PointAccess> accesses;  // The footprint's loads, and then the stores.
  int64_t native = 1;                 // The lanes of one register.

  const IndexExpr& VariableOf(const Loop& loop) const { return point[loop.dims.back()]; }
  int64_t RegistersForTotals() const {
    return static_cast<int64_t>(features.vector_registers * cpu_tuning::kRegistersForTotals);
  }
};

// loop_draft.cc

void Analyze(LoopDraft& draft);
// Undoes a reshape that an address would otherwise undo by division. Returns whether there is one.
bool SplitDimension(LoopDraft& draft);
// Makes the scalar loops, of the kernel and of its folds, that the other steps shape.
void MergeLoops(LoopDraft& draft);

// loop_strips.cc

// Makes and shapes all the loops if every fold goes down strips of weights, and says so.
bool StreamStrips(LoopDraft& draft);
void UnrollFields(LoopDraft& draft, const Footprint::Fold& fold);

// loop_lanes.cc

void ChooseVector(LoopDraft& draft);
void ShapeFold(LoopDraft& draft, const Footprint::Fold& fold);

// loop_jamming.cc

// Picks the loops whose iterations are emitted side by side.
void JamLoops(LoopDraft& draft);
void ChooseTotals(LoopDraft& draft, const Footprint::Fold& fold);
void RepeatScalarBody(LoopDraft& draft);

// loop_transposes.cc

// Another loop along which an access that is strided in the vector loop is contiguous, or null.
Loop* FindTransposed(LoopDraft& draft, const PointAccess& access, const Loop& vector);
void ChooseTransposedRows(LoopDraft& draft);
void TileTranspose(LoopDraft& draft);

// loop_borders.cc

// Cuts `loop` where guards start or stop holding for certain.
void Cut(const LoopDraft& draft, Loop& loop, const IndexExpr& variable, bool only_between_arrays);
void CutAtBorders(LoopDraft& draft);

}  // namespace hlocc
