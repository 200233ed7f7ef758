#include "passes/lower/regroup.h"

#include "lib/ir/op_forms.h"

namespace hlocc {
namespace {

ElementType WordType(ElementType type) {
  return IntegerType(StorageBits(ComponentType(type)), /*is_signed=*/false);
}

Expr ToWords(Builder& b, Expr x) {
  if (IsComplex(x->type()))
    x = Stack(b, {x.Apply(Opcode::kReal), x.Apply(Opcode::kImag)}, x->rank());
  const ElementType word = WordType(x->type());
  return x->type() == ElementType::kPred ? x.As(word) : x.BitsAs(word);
}

Expr FromWords(Expr words, ElementType type) {
  if (type == ElementType::kPred) return words.As(type);
  const Expr parts = words.BitsAs(ComponentType(type));
  if (!IsComplex(type)) return parts;
  const int64_t last = parts->rank() - 1;
  return parts.At(0, last).Apply(Opcode::kComplex, {parts.At(1, last)});
}

}  // namespace

absl::StatusOr<Instruction*> RegroupBits(Builder& b, Instruction* x, const Shape& shape) {
  if (x->type() == shape.type()) return b.Reshape(x, shape.dims());
  if (BitWidth(x->type()) == 6 || BitWidth(shape.type()) == 6) {
    if (BitWidth(x->type()) == BitWidth(shape.type())) {
      return Expr(b, x).BitsAs(shape.type()).Reshape(shape.dims());
    }
    return UnsupportedError("cannot regroup the bits of {} as {}", x->type(), shape.type());
  }
  Expr words = ToWords(b, {b, x});
  const ElementType word = WordType(shape.type());
  const Dims sizes = IsComplex(shape.type()) ? Concat(shape.dims(), {2}) : shape.dims();
  const int from = BitWidth(words->type());
  const int to = BitWidth(word);
  if (from > to) {
    const Dims split = Concat(words->dims(), {from / to});
    const Expr piece(b, b.Iota(Shape(words->type(), split), words->rank()));
    words = (words.Broadcast(split, Iota(words->rank())) >> piece * to).As(word);
  } else if (from < to) {
    const Expr pieces = words.Reshape(Concat(sizes, {to / from}));
    words = pieces.At(0, std::ssize(sizes)).As(word);
    for (int64_t i = 1; i < to / from; ++i) {
      words = words | pieces.At(i, std::ssize(sizes)).As(word) << i * from;
    }
  }
  return FromWords(words.Reshape(sizes), shape.type());
}

}  // namespace hlocc
