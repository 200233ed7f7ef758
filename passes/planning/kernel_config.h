// What passes have decided about a kernel. It is kept in the instruction's backend_config, where
// dumps show it and a user can edit it: {"hlocc":{"tasks":8}}.
#pragma once

#include "lib/ir/module.h"

namespace hlocc {

struct KernelConfig {
  int64_t tasks = 1;
  // Of a tile fusion: how many tiles there are along each of its loops.
  Dims tiles;
  // Of a kernel inside one: the dimension of its iteration space that each of those loops cuts.
  Dims tiled_dims;
  // Whether a GPU runs it in one block, and in one launch with the resident kernels beside it.
  bool resident = false;
};

// Whatever is missing or malformed, as in another compiler's config, has its default.
KernelConfig ReadKernelConfig(const Instruction& inst);
void WriteKernelConfig(Instruction& inst, const KernelConfig& config);

}  // namespace hlocc
