#include "lib/stablehlo/jax_export.h"

#include <charconv>

#include "lib/io/bytes.h"
#include "lib/io/stored_array.h"
#include "lib/support/refusal.h"
#include "lib/text/lexer.h"

namespace hlocc::stablehlo {
namespace {

using enum ElementType;

// The slots of the tables `Exported`, `AbstractValue` and `PyTreeDef`.
enum Slot : uint8_t {
  kArgumentTree = 2,
  kArguments = 3,
  kPlatforms = 9,
  kModule = 13,
  kConvention = 14,
  kKept = 15,
  kDistinctValues = 19,
  kArgumentNumbers = 22,
  kSizes = 1,
  kDtype = 2,
  kKind = 0,
  kChildren = 1,
  kKeys = 2,
};
constexpr uint64_t kOldestConvention = 9, kNewestConvention = 10;

// By JAX's number for a dtype. Keys for random numbers come after these.
constexpr ElementType kDtypes[] = {
    kPred,       kS8,   kS16,    kS32,           kS64,       kU8,         kU16,
    kU32,        kU64,  kF16,    kF32,           kF64,       kC64,        kC128,
    kBF16,       kS4,   kU4,     kF8E4M3B11FNUZ, kF8E4M3FN,  kF8E4M3FNUZ, kF8E5M2,
    kF8E5M2FNUZ, kPred, kF8E4M3, kF8E3M4,        kF8E8M0FNU, kF4E2M1FN};
constexpr int64_t kKeyWords[] = {2, 4, 4};

// A table starts with the distance back to a list of where its fields are. A field that is a table,
// a vector or a string holds the distance on to it. A vector starts with its length.
class FlatBuffer {
 public:
  explicit FlatBuffer(std::string_view file) : file_(file) {}

  int64_t Follow(int64_t at) const { return at + Number(at, 4); }

  uint64_t Scalar(int64_t table, Slot slot, int width) const {
    const int64_t field = FieldOf(table, slot);
    return field == 0 ? 0 : Number(field, width);
  }

  int64_t Table(int64_t table, Slot slot) const {
    const int64_t field = FieldOf(table, slot);
    if (field == 0) Damaged(table);
    return Follow(field);
  }

  std::string_view Vector(int64_t table, Slot slot, int width) const {
    const int64_t field = FieldOf(table, slot);
    return field == 0 ? file_.substr(0, 0) : VectorAt(Follow(field), width);
  }

  std::string_view VectorAt(int64_t at, int width) const {
    return Bytes(at + 4, Number(at, 4) * width);
  }

  Dims Numbers(int64_t table, Slot slot, int width) const {
    Dims numbers;
    for (auto rest = Vector(table, slot, width); !rest.empty(); rest.remove_prefix(width))
      numbers.push_back(static_cast<int64_t>(ReadLittleEndian(rest.substr(0, width))));
    return numbers;
  }

  // Where the tables or strings of a vector are.
  Dims Elements(int64_t table, Slot slot) const {
    Dims places;
    for (auto rest = Vector(table, slot, 4); !rest.empty(); rest.remove_prefix(4))
      places.push_back(Follow(rest.data() - file_.data()));
    return places;
  }

  [[noreturn]] void Damaged(int64_t at) const {
    Refuse({std::clamp<int64_t>(at, 0, std::ssize(file_)), 1},
           "this file of jax.export is damaged or cut short");
  }

 private:
  std::string_view Bytes(int64_t at, int64_t count) const {
    if (at < 0 || at + count > std::ssize(file_)) Damaged(at);
    return file_.substr(at, count);
  }

  int64_t Number(int64_t at, int width) const {
    return static_cast<int64_t>(ReadLittleEndian(Bytes(at, width)));
  }

  // 0 if the table lacks it.
  int64_t FieldOf(int64_t table, Slot slot) const {
    const int64_t places = table - static_cast<int32_t>(Number(table, 4));
    const int64_t entry = 4 + 2 * slot;
    const int64_t offset = entry < Number(places, 2) ? Number(places + entry, 2) : 0;
    return offset == 0 ? 0 : table + offset;
  }

  std::string_view file_;
};

// JAX drops arguments only where no size is symbolic.
Shape ShapeOf(const FlatBuffer& file, int64_t value) {
  Dims sizes;
  for (int64_t place : file.Elements(value, kSizes)) {
    const std::string_view text = file.VectorAt(place, 1);
    const char* const end = text.data() + text.size();
    if (std::from_chars(text.data(), end, sizes.emplace_back(-1)).ptr != end) file.Damaged(place);
  }
  const uint64_t dtype = file.Scalar(value, kDtype, 1);
  if (dtype >= std::size(kDtypes) + std::size(kKeyWords))
    Refuse(UnsupportedErrorAt({value, 1}, "an argument has JAX's unknown dtype number {}", dtype));
  const bool is_key = dtype >= std::size(kDtypes);
  if (is_key) sizes.push_back(kKeyWords[dtype - std::size(kDtypes)]);
  return ValueOrRefuse(MakeArrayShape(is_key ? kU32 : kDtypes[dtype], sizes));
}

// Lists the leaves of the tree `(args, kwargs)`.
class TreeReader {
 public:
  TreeReader(const FlatBuffer& file, int64_t file_size)
      : file_(file), budget_(kPathBytesPerByte * file_size) {}

  std::vector<JaxExport::Argument> Read(int64_t tree) && {
    for (int64_t group : file_.Elements(tree, kChildren)) {
      for (int64_t parameter : file_.Elements(group, kChildren)) {
        Visit(parameter, "");
        ++parameter_;
      }
    }
    return std::move(leaves_);
  }

 private:
  // Tables may share children, so a damaged tree can be far larger than its file.
  static constexpr int64_t kPathBytesPerByte = 256;

  void Visit(int64_t node, const std::string& path) {
    constexpr uint64_t kLeaf = 0;
    const NestingGuard guard(depth_, kMaxNesting, {node, 1});
    if ((budget_ -= std::ssize(path) + 1) < 0) file_.Damaged(node);
    if (file_.Scalar(node, kKind, 1) == kLeaf) return leaves_.push_back({{}, parameter_, path});
    const Dims children = file_.Elements(node, kChildren), keys = file_.Elements(node, kKeys);
    for (size_t i = 0; i < children.size(); ++i) {
      Visit(children[i], i < keys.size() ? Format("{}['{}']", path, file_.VectorAt(keys[i], 1))
                                         : Format("{}[{}]", path, i));
    }
  }

  const FlatBuffer& file_;
  std::vector<JaxExport::Argument> leaves_;
  int64_t parameter_ = 0;
  int64_t budget_;
  int depth_ = 0;
};

}  // namespace

bool IsJaxExport(std::string_view bytes) {
  constexpr uint64_t kFurthestRoot = 4096;  // Any four characters of text are a larger number.
  if (bytes.size() < 4 || ReadLittleEndian(bytes.substr(0, 4)) > kFurthestRoot) return false;
  const FlatBuffer file(bytes);
  return CatchRefusal([&] {
           const uint64_t convention = file.Scalar(file.Follow(0), kConvention, 2);
           return convention > 0 && convention < 100;
         })
      .value_or(false);
}

JaxExport ReadJaxExport(std::string_view bytes) {
  const FlatBuffer file(bytes);
  const int64_t root = file.Follow(0);
  if (const uint64_t convention = file.Scalar(root, kConvention, 2);
      convention < kOldestConvention || convention > kNewestConvention) {
    Refuse(UnsupportedErrorAt(
        {root, 1}, "this export has JAX's calling convention {}, but hlocc reads {} to {}",
        convention, kOldestConvention, kNewestConvention));
  }
  JaxExport exported{file.Vector(root, kModule, 1)};
  for (int64_t place : file.Elements(root, kPlatforms))
    exported.platforms.push_back(file.VectorAt(place, 1));

  Dims arguments = file.Elements(root, kArguments);
  if (const Dims numbers = file.Numbers(root, kArgumentNumbers, 4); !numbers.empty()) {
    const Dims distinct = file.Elements(root, kDistinctValues);
    if (std::ranges::max(numbers) >= std::ssize(distinct)) file.Damaged(root);
    arguments = Pick(distinct, numbers);
  }
  exported.arguments = TreeReader(file, std::ssize(bytes)).Read(file.Table(root, kArgumentTree));
  if (exported.arguments.size() != arguments.size()) file.Damaged(root);
  const Dims kept = file.Numbers(root, kKept, 2);
  auto next = kept.begin();
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    if (next != kept.end() && *next == i) {
      ++next;
    } else {
      exported.arguments[i].dropped = ShapeOf(file, arguments[i]);
    }
  }
  if (next != kept.end()) file.Damaged(root);
  return exported;
}

}  // namespace hlocc::stablehlo
