// Shardings, and shard_map.
//
// A program from JAX describes whole arrays, and its annotations only suggest how to share them
// out. So it needs no partitioner: every device runs all of it, and only inside a manual
// computation do they differ. On the way in each slices out its own block, and on the way out the
// blocks are gathered.
#pragma once

#include "lib/analysis/placement.h"
#include "lib/stablehlo/site.h"

namespace hlocc::stablehlo {

// Where Shardy's `sharding` puts an array of that rank. With `only_axes`, the others cut nothing.
Placement ReadPlacement(const Site& site, const Attr& sharding, int64_t rank,
                        const Attr* only_axes = nullptr);

// A collective's groups, where they are given as a mesh and the axes along which a group lies.
std::vector<Dims> GroupsAlongAxes(const Site& site, const Attr& groups);

// This device's block of an array, and the whole array of each device's block. A block that is
// sliced out of what it was just joined into is not gathered at all, after RemoveUnusedJoins.
Instruction* SliceBlock(Site& site, Instruction* whole, const Placement& placement);
Instruction* JoinBlocks(Site& site, Instruction* block, const Placement& placement);
void RemoveUnusedJoins(Importer& importer);

// Gives every device the rows of `x` of all in its group.
Instruction* Gather(Site& site, Instruction* x, int64_t dimension, std::vector<Dims> groups);

// Makes the instruction of an op by `emit`, from its operands. Where the op is marked as one
// device's, as a callback is, only that device runs it, and the others get its results.
Instruction* EmitOnItsDevice(Site& site, const Shape& shape,
                             absl::FunctionRef<Instruction*(const Operands&)> emit);

// For an array that each device would make differently. Outside a manual computation it is one
// array, and so all take the first device's.
Instruction* AgreedOn(Site& site, Instruction* x);

// Whether the devices differ anywhere in `op`.
bool HasManualComputation(const Op& op);

}  // namespace hlocc::stablehlo
