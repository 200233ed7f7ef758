// ScatterGeometry::Target in code.
#pragma once

#include "passes/planning/scatter_geometry.h"
#include "targets/codegen/elements/element_emitter.h"

namespace hlocc {

struct ScatterTarget {
  Index index;  // Inside the operand, even if the update is to be dropped.
  llvm::Value* fits;
};

ScatterTarget EmitScatterTarget(ElementEmitter& emitter, const ScatterGeometry& geometry,
                                const Index& point);

}  // namespace hlocc
