// XLA's ShapeProto and LiteralProto.
#pragma once

#include <memory>

#include "lib/ir/literal.h"
#include "lib/proto/message.h"

namespace hlocc::proto {

// To and from the numbers of XLA's PrimitiveType.
int64_t TypeNumber(ElementType type);
std::optional<ElementType> TypeOfNumber(int64_t number);

Shape ReadShape(const Message& shape);
// In row-major order, whatever its layout. It is elided if the proto leaves the values out.
Literal ReadLiteral(const std::shared_ptr<const SourceFile>& source, const Message& literal);

}  // namespace hlocc::proto
