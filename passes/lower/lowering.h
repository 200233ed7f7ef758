// Lowering reduces every module that can run to the core ops, which are all that a code generator
// and the optimizing passes need to know. docs/operations.md lists them. Afterwards:
//
// - Every array is static and row-major, and no shape has a layout.
// - There are no calls and no control dependencies. Side effects happen in instruction order.
// - A fusion holds no control flow and no side effect.
// - A computation that is applied to elements holds only scalar parameters, scalar constants,
//   elementwise ops and a root tuple.
// - The operands of an elementwise op have its sizes, and a dynamic slice has scalar starts.
// - No comparison has an `order`, no function a `result_accuracy`, and a product that has an
//   `algorithm` has operands that are already rounded for it.
// - A custom call is a user's, a collective's primitive, the stream of `rng`, or else LAPACK's in
//   the transposed form (lib/ir/lapack_call.h).
//
// Each pass changes nothing the second time.
#pragma once

#include "lib/compiler/options.h"
#include "lib/ir/module.h"

namespace hlocc {

// Drops the computations that the entry does not reach, and refuses what cannot run on one device.
absl::StatusOr<bool> CheckModuleRuns(Module& module);
// Whether check-runnable would pass, elided constants apart. Where it has not run, the passes below
// leave what they could not lower faithfully.
bool RunsOnOneDevice(const Module& module);

// Drops all layouts. Where one had a meaning it becomes transposes and reshapes: in `bitcast`, in a
// custom call with `operand_layout_constraints`, and with `module_entry_layout` at the entry, whose
// arrays keep their sizes while their bytes follow the layout.
absl::StatusOr<bool> NormalizeLayouts(Module& module, const CompileOptions& options);

// Removes what means nothing to one device running instructions in order: asynchronous pairs,
// collectives, domains, dependencies, device ids and marker custom calls.
absl::StatusOr<bool> RemoveMarkers(Module& module);

// Inlines every call, and every fusion that holds control flow or a side effect.
absl::StatusOr<bool> InlineCalls(Module& module);

// Pads each dynamic array to its bound and keeps its sizes in scalars. An argument has the full
// size of its bound, and a result is zero past its size.
absl::StatusOr<bool> PadDynamicShapes(Module& module);
bool HasDynamicShapes(const Module& module);

// Each of these replaces ops with simpler ones. Unless `in_f64`, only f64 is computed in f64.
absl::StatusOr<bool> ExpandBatchNorm(Module& module);
absl::StatusOr<bool> ExpandDots(Module& module);       // ragged-dot and scaled-dot
absl::StatusOr<bool> ExpandPrecision(Module& module);  // algorithm and result_accuracy
absl::StatusOr<bool> ExpandGamma(Module& module,
                                 bool in_f64);       // JAX's calls for lgamma and digamma
absl::StatusOr<bool> ExpandScan(Module& module);     // into a loop
absl::StatusOr<bool> ExpandApplied(Module& module);  // map, and computations that are not plain
absl::StatusOr<bool> ExpandRng(Module& module, bool in_f64);  // all three ops
absl::StatusOr<bool> ExpandShorthands(
    Module& module);  // scalar operands, tuple constants and so on

}  // namespace hlocc
