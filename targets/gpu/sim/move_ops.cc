// Instructions that move bits between a thread's registers, whatever they mean.
#include <algorithm>

#include "targets/gpu/sim/decoder.h"

namespace hlocc::sim {
namespace {

// mov.b64 d, {a, b}
void PackVector(Decoder& d, Type type, std::span<const Operand> elements) {
  const Type part = {Type::kBits, type.bits / static_cast<int>(elements.size())};
  const Row result = d.Result(0, type);
  std::vector<Row> rows;
  for (const Operand& element : elements) rows.push_back(d.Source(element, part));
  int bits = part.bits;
  for (; bits < 32 && rows.size() > 1; bits *= 2) {
    for (size_t i = 0; i < rows.size() / 2; ++i) {
      rows[i] = d.Pack(d.Temporary(), rows[2 * i], rows[2 * i + 1], bits);
    }
    rows.resize(rows.size() / 2);
  }
  for (int i = 0; i < rows.size(); ++i) d.Move(result + i * bits / 32, rows[i], bits);
}

// mov.b64 {a, b}, d
void UnpackVector(Decoder& d, Type type, std::span<const Operand> elements) {
  const Type part = {Type::kBits, type.bits / static_cast<int>(elements.size())};
  const Row source = d.Source(1, type);
  for (int i = 0; i < elements.size(); ++i) {
    const Row result = d.Result(elements[i], part);
    if (part.bits >= 32) d.Move(result, source + i * part.bits / 32, part.bits);
    if (part.bits < 32) d.ShiftDown(result, source, i * part.bits);
  }
}

void Move(Decoder& d) {
  const Type type = d.TakeType();
  for (int side : {0, 1}) {
    const Operand& vector = d.operand(side);
    if (vector.kind != Operand::kVector) continue;
    const size_t count = vector.elements.size();
    d.Require((count == 1 || count == 2 || count == 4) && type.bits / count >= 8);
    return (side == 0 ? UnpackVector : PackVector)(d, type, vector.elements);
  }
  d.Move(d.Result(0, type), d.Source(1, type), type.bits);
}

void Select(Decoder& d) {
  const Type type = d.TakeType();
  d.Require(type.bits >= 16 && type.bits <= 64);
  const Row result = d.Result(0, type), a = d.Source(1, type), b = d.Source(2, type);
  const Row first = d.Source(3, kPred);
  for (int word = 0; word * 32 < type.bits; ++word) {
    auto select = [](uint32_t a, uint32_t b, uint32_t first) { return (a & first) | (b & ~first); };
    d.Map(result + word, select, a + word, b + word, first);
  }
}

}  // namespace

std::span<const Opcode> MoveOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"mov", Move}, {"selp", Select}};
  return kOpcodes;
}

}  // namespace hlocc::sim
