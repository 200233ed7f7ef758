// The fields of one protobuf message, by number. Damaged input is refused (refusal.h).
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lib/ir/shape.h"
#include "lib/support/refusal.h"
#include "lib/support/source_file.h"

namespace hlocc::proto {

// A field that is absent reads as 0 or as empty.
class Message {
 public:
  // `bytes` is a part of the source's text.
  Message(const SourceFile& source, std::string_view bytes, int depth = 0);

  Location location() const { return {bytes_.data() - source_->text().data(), 1}; }
  bool Has(int field) const { return Last(field) != nullptr; }

  int64_t Int(int field) const;
  double Real(int field) const;  // A float or a double.
  std::string_view Bytes(int field) const;
  std::string String(int field) const { return std::string(Bytes(field)); }
  Message Child(int field) const { return {*source_, Bytes(field), depth_ + 1}; }

  // Repeated fields.
  Dims Ints(int field) const;
  std::vector<std::string_view> Strings(int field) const;
  std::vector<Message> Children(int field) const;

 private:
  struct Field {
    uint32_t number;
    uint8_t fixed_width = 0;
    bool has_bytes = false;
    uint64_t value = 0;
    std::string_view bytes;
  };

  const Field* Last(int field) const;
  [[noreturn]] void Damaged() const;

  const SourceFile* source_;
  std::string_view bytes_;
  int depth_;
  std::vector<Field> fields_;
};

}  // namespace hlocc::proto
