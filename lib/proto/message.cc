#include "lib/proto/message.h"

#include <bit>
#include <protozero/pbf_reader.hpp>

#include "lib/text/lexer.h"

namespace hlocc::proto {

Message::Message(const SourceFile& source, std::string_view bytes, int depth)
    : source_(&source), bytes_(bytes), depth_(depth) {
  if (depth > kMaxNesting)
    Refuse(LimitErrorAt(location(), "the input nests deeper than the limit of {}", kMaxNesting));
  try {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
      Field& field = fields_.emplace_back(Field{reader.tag()});
      switch (reader.wire_type()) {
        case protozero::pbf_wire_type::varint:
          field.value = reader.get_uint64();
          break;
        case protozero::pbf_wire_type::fixed32:
          field = {field.number, sizeof(uint32_t), false, reader.get_fixed32()};
          break;
        case protozero::pbf_wire_type::fixed64:
          field = {field.number, sizeof(uint64_t), false, reader.get_fixed64()};
          break;
        default: {
          const protozero::data_view view = reader.get_view();
          field = {field.number, 0, true, 0, {view.data(), view.size()}};
        }
      }
    }
  } catch (const protozero::exception&) {
    Damaged();
  }
}

void Message::Damaged() const { Refuse(location(), "this HLO proto is damaged or cut short"); }

const Message::Field* Message::Last(int field) const {
  const auto found = std::ranges::find(fields_.rbegin(), fields_.rend(), field, &Field::number);
  return found == fields_.rend() ? nullptr : &*found;
}

int64_t Message::Int(int field) const {
  const Field* found = Last(field);
  if (found != nullptr && found->has_bytes) Damaged();
  return found == nullptr ? 0 : static_cast<int64_t>(found->value);
}

double Message::Real(int field) const {
  const Field* found = Last(field);
  if (found == nullptr) return 0;
  if (found->fixed_width == 0) Damaged();
  if (found->fixed_width == sizeof(double)) return std::bit_cast<double>(found->value);
  return std::bit_cast<float>(static_cast<uint32_t>(found->value));
}

std::string_view Message::Bytes(int field) const {
  const Field* found = Last(field);
  if (found != nullptr && !found->has_bytes) Damaged();
  return found == nullptr ? bytes_.substr(0, 0) : found->bytes;
}

Dims Message::Ints(int number) const {
  Dims values;
  try {
    for (const Field& field : fields_) {
      if (field.number != number) continue;
      if (!field.has_bytes) values.push_back(static_cast<int64_t>(field.value));
      const char* const end = field.bytes.data() + field.bytes.size();
      for (const char* next = field.bytes.data(); next != end;)
        values.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
  } catch (const protozero::exception&) {
    Damaged();
  }
  return values;
}

std::vector<std::string_view> Message::Strings(int number) const {
  std::vector<std::string_view> strings;
  for (const Field& field : fields_) {
    if (field.number != number) continue;
    if (!field.has_bytes) Damaged();
    strings.push_back(field.bytes);
  }
  return strings;
}

std::vector<Message> Message::Children(int field) const {
  std::vector<Message> children;
  for (std::string_view bytes : Strings(field)) children.emplace_back(*source_, bytes, depth_ + 1);
  return children;
}

}  // namespace hlocc::proto
