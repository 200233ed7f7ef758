#include "passes/kernels/kernel_passes.h"

#include "passes/kernels/widen_factorizations.h"

namespace hlocc {

PassRegistry WithKernelPasses(const PassRegistry& own) {
  PassRegistry passes = {
      {"defuse", "Drops the fusions and plans that a module came with", Defuse},
      {"widen-factorizations", "Runs factorizations of narrow floats in f32", WidenFactorizations,
       kRequired},
      {"widen-narrow-folds", "Gives f32 totals to scatters and formulas that fold narrow floats",
       WidenNarrowFolds, kRequired},
      {"widen-long-folds",
       "Gives f64 totals to scatters and formulas that fold many terms",
       WidenLongFolds,
       kRequired,
       {{"may-branch", 1, "Whether a scatter may choose its form in a conditional"},
        {"f64", 1, "Whether there is f64. If not, sums are compensated and formulas are trees"}}},
      {"narrow-positions", "Carries the positions of an arg-max in 32 bits", NarrowPositions},
      {"split-complex-products", "Runs a large complex product as four real ones",
       SplitComplexProducts},
      {"split-dilations", "Runs a transposed convolution without the holes in its input",
       SplitDilations},
      {"fusion",
       "Computes producers inside the loops of their consumers",
       Fuse,
       kOptional,
       {{"expanded-reuse", 0,
         "The most uses of each element of an operand that a dot computes from narrower arrays"},
        {"ops-in-load", 4, "The ops on an element of a large array that take as long as its load"},
        {"repeats", 4, "How often a cheap element of a large array may be computed"},
        {"folds-across", 1, "Whether a fold may read a large transpose beside a plain array"},
        {"shares-rows", 0, "Whether the few rows of a product share the work on its other operand"},
        {"streams-weights", 0,
         "Whether a dot of any size unpacks its weights itself, however they are laid out"}}},
      {"schedule", "Orders kernels so that few large arrays are live at once", Schedule},
      {"legalize-fusions", "Takes apart the fusions that cannot run as one kernel", LegalizeFusions,
       kRequired},
  };
  passes.insert(passes.end(), own.begin(), own.end());
  return passes;
}

}  // namespace hlocc
