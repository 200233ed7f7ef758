// The attributes, types and locations of a bytecode file. Ops name them by number. Each has a size,
// so it is decoded when it is first used, and one that is unknown matters only if it is needed.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "lib/stablehlo/byte_reader.h"

namespace hlocc::stablehlo {

class BytecodeTables {
 public:
  // From the two sections, with the file's strings and the names of its dialects.
  BytecodeTables(Program& program, std::string_view offsets, std::string_view data,
                 std::span<const std::string_view> strings,
                 std::span<const std::string_view> dialects);

  // Each reads a number from `in`, or takes one. An attribute is null where VHLO says "absent".
  const Attr* Attribute(ByteReader& in) { return Attribute(in, in.Unsigned()); }
  const Attr* Attribute(const ByteReader& in, uint64_t number);
  const Shape* Type(ByteReader& in) { return Type(in, in.Unsigned()); }
  const Shape* Type(const ByteReader& in, uint64_t number);
  const Origin* OriginOf(ByteReader& in);

 private:
  struct Entry {
    std::string_view dialect;
    std::string_view bytes;
    bool is_text = false;
    bool is_decoded = false;
    const Attr* attribute = nullptr;  // Of a type too.
    const Origin* origin = nullptr;
  };

  using Decoder = const Attr* (BytecodeTables::*)(ByteReader&);
  const Attr* Decode(Entry& entry, Decoder vhlo, Decoder builtin, Decoder shardy);
  const Attr* AnyType(const ByteReader& in, uint64_t number);
  const Attr* VhloType(ByteReader& in);
  const Attr* BuiltinType(ByteReader& in);
  const Attr* VhloAttribute(ByteReader& in);
  const Attr* BuiltinAttribute(ByteReader& in);
  const Attr* ShardyAttribute(ByteReader& in);

  const Attr* Present(ByteReader& in);
  const Attr* List(ByteReader& in);
  const Attr* Dictionary(ByteReader& in);
  const Attr* Number(ByteReader& in);
  const Attr* Dense(ByteReader& in);
  const Attr* Integers(ByteReader& in);
  const Attr* TypeList(ByteReader& in);
  const Attr* Complex(ByteReader& in);
  const Attr* Tensor(ByteReader& in, bool has_encoding);
  const Attr* Tuple(ByteReader& in);
  std::string_view String(ByteReader& in) { return in.In(strings_, in.Unsigned()); }

  Program& program_;
  std::span<const std::string_view> strings_;
  std::vector<Entry> attributes_;
  std::vector<Entry> types_;
  int depth_ = 0;
};

}  // namespace hlocc::stablehlo
