#include "lib/io/binding.h"

#include <absl/container/flat_hash_map.h>

#include "lib/io/cast.h"
#include "lib/support/containment.h"
#include "lib/support/remedy.h"
#include "lib/text/printer.h"
#include "lib/text/provenance.h"

namespace hlocc {
namespace {

constexpr std::string_view kParameterPrefix = "arg";
constexpr std::string_view kResultPrefix = "out";
constexpr int kByteValues = 256;

bool IsNumbered(std::string_view key, std::string_view prefix) {
  return key.size() > prefix.size() && key.starts_with(prefix) &&
         key.find_first_not_of("0123456789", prefix.size()) == std::string_view::npos;
}

std::string WithoutNumericSuffix(const std::string& name) {
  const std::string stem = name.substr(0, name.rfind('.'));
  return IsNumbered(name, stem + '.') ? stem : name;
}

// "params['dense'][0]", "params/dense/0" and JAX's "params__dense___0_" become "params.dense.0".
std::string DottedPath(std::string_view name) {
  std::string path;
  for (char c : name) {
    if (!Contains(std::string_view("[]'\"/._"), c)) {
      path += c;
    } else if (!path.empty() && path.back() != '.') {
      path += '.';
    }
  }
  if (path.ends_with('.')) path.pop_back();
  return path;
}

// Finds slots by key.
class SlotIndex {
 public:
  explicit SlotIndex(std::span<const ArraySlot> slots) : slots_(slots) {
    for (int64_t i = 0; i < std::ssize(slots); ++i) {
      Add(slots[i].key, -1, i);
      for (int rank = 0; rank < std::ssize(slots[i].names); ++rank)
        Add(slots[i].names[rank], rank, i);
      const std::string& name = slots[i].name;
      const size_t root = name.find_first_of("[.");
      if (root != std::string::npos) AddPathBelow(name.substr(root), i);
      // Without metadata, JAX spells `weights['fc.weight']` as `weights__fc_weight__.1`.
      if (const size_t bracket = name.find("__"); bracket < root)
        AddPathBelow(WithoutNumericSuffix(name).substr(bracket), i);
    }
  }

  // The one slot whose name is the array's key after a first word, or -1.
  int64_t FindByPath(const StoredArray& array) const {
    const auto found = paths_.find(DottedPath(array.key));
    return found == paths_.end() ? -1 : found->second;
  }

  // -1 if no slot has that name.
  absl::StatusOr<int64_t> Find(const StoredArray& array) const {
    auto found = entries_.find(array.key);
    if (found == entries_.end()) found = entries_.find(DottedPath(array.key));
    if (found == entries_.end()) return -1;
    const Entry& entry = found->second;
    if (entry.rival < 0) return entry.slot;
    return ErrorAt(slots_[entry.rival].location, "{} could be for {} or for {}", array.origin,
                   slots_[entry.slot].description, slots_[entry.rival].description);
  }

 private:
  struct Entry {
    int rank;
    int64_t slot;
    int64_t rival = -1;  // Another slot with as good a claim.
  };

  void Add(const std::string& name, int rank, int64_t slot) {
    if (name.empty()) return;
    Entry& entry = entries_.try_emplace(name, Entry{rank, slot}).first->second;
    if (rank < entry.rank) entry = {rank, slot};
    if (rank == entry.rank && slot != entry.slot) entry.rival = slot;
  }

  // A bare number, as in `x.1` or `pair[0]`, says too little.
  void AddPathBelow(std::string_view rest, int64_t slot) {
    const std::string path = DottedPath(rest);
    if (path.find_first_not_of("0123456789") == std::string::npos) return;
    int64_t& claimant = paths_.try_emplace(path, slot).first->second;
    if (claimant != slot) claimant = -1;
  }

  std::span<const ArraySlot> slots_;
  absl::flat_hash_map<std::string, int64_t> paths_;
  absl::flat_hash_map<std::string, Entry> entries_;
};

// The types that NumPy saves as one raw byte.
bool IsSavedUntyped(ElementType type) {
  return ByteWidth(type) == 1 && (IsFloat(type) || (IsInteger(type) && BitWidth(type) < 8));
}

// Element `i` is the byte `i`, so a table can be made of what each byte means.
Literal EveryByte(ElementType type) {
  Literal all(Shape(type, {kByteValues}));
  for (int i = 0; i < kByteValues; ++i) all.mutable_data()[i] = static_cast<std::byte>(i);
  return all;
}

// Raw bytes do not say which type they were saved from, but those of a wider one give it away.
absl::Status CheckRawBytesFit(const Literal& array, const ArraySlot& slot,
                              const std::string& origin) {
  if (BitWidth(slot.shape.type()) == 8) return absl::OkStatus();
  const Literal all = EveryByte(slot.shape.type());
  std::array<bool, kByteValues> fits{};
  for (uint64_t i = 0; i < kByteValues; ++i)
    fits[i] = i == all.GetBits(i) || i == static_cast<uint8_t>(all.GetInt(i));
  const std::string_view bytes = BytesOf(array);
  const auto wide = std::ranges::find_if(bytes, [&](uint8_t byte) { return !fits[byte]; });
  if (wide == bytes.end()) return absl::OkStatus();
  return ErrorAt(
      slot.location, "{} is {}, but {} was saved from a wider type: element {} is the byte {:#04x}",
      slot.description, slot.shape, origin, wide - bytes.begin(), static_cast<uint8_t>(*wide));
}

// Files may have ones where a literal has zeros: above a narrow value, or in a true pred.
Literal WithCleanBits(const Literal& array) {
  if (BitWidth(array.type()) >= 8) return array;
  const Literal all = EveryByte(array.type());
  std::array<uint8_t, kByteValues> cleaned{};
  for (int i = 0; i < kByteValues; ++i) cleaned[i] = all.GetBits(i);
  const std::string_view bytes = BytesOf(array);
  if (std::ranges::all_of(bytes, [&](uint8_t byte) { return cleaned[byte] == byte; })) return array;
  Literal clean(array.shape());
  std::ranges::transform(bytes, clean.mutable_data(),
                         [&](uint8_t byte) { return std::byte{cleaned[byte]}; });
  return clean;
}

absl::StatusOr<Literal> Cast(const Literal& from, const ArraySlot& slot,
                             const std::string& origin) {
  Literal to(from.shape().WithType(slot.shape.type()));
  for (int64_t i = 0, n = from.shape().element_count(); i < n; ++i) {
    if (!CastElement(from, to, i)) {
      return ErrorAt(slot.location, "{} is {}, which cannot hold {}, element {} of {}",
                     slot.description, slot.shape, PrintElement(from, i), i, origin);
    }
  }
  return to;
}

absl::Status MissingValue(const ArraySlot& slot, std::span<const ArraySlot> slots,
                          std::span<const StoredArray> arrays,
                          std::span<const std::string> unused_keys) {
  return ErrorAt(
      slot.location, "{} is {}, but was given no value ({})", slot.description, slot.shape,
      unused_keys.empty() ? Format("arrays needed: {}, given: {}", slots.size(), arrays.size())
                          : "keys that match nothing: " + ListKeys(unused_keys));
}

bool AreResults(std::span<const ArraySlot> slots) {
  return !slots.empty() && slots[0].key.starts_with(kResultPrefix);
}

absl::Status TooManyValues(std::span<const ArraySlot> slots, const StoredArray& array) {
  return ErrorAt(slots.empty() ? Location() : slots.back().location,
                 "{} is one array too many: the module {} {}{}", array.origin,
                 AreResults(slots) ? "returns" : "takes", slots.size(),
                 AreResults(slots) ? ""
                                   : "\nJAX drops the arguments that a function does not use, "
                                     "unless it is exported with keep_unused=True.");
}

Literal Assemble(const Shape& shape, std::span<const Literal>& values) {
  if (shape.is_array()) return std::exchange(values, values.subspan(1)).front();
  if (!shape.is_tuple()) return Literal(shape);
  std::vector<Literal> elements;
  for (const Shape& element : shape.elements()) elements.push_back(Assemble(element, values));
  return Literal::Tuple(std::move(elements));
}

}  // namespace

std::string ListKeys(std::span<const std::string> keys) {
  constexpr size_t kShown = 6;
  return Format("'{}'{}", fmt::join(keys.first(std::min(keys.size(), kShown)), "', '"),
                keys.size() > kShown ? Format(" and {} more", keys.size() - kShown) : "");
}

std::vector<ArraySlot> ParameterSlots(const Module& module) {
  std::vector<ArraySlot> slots;
  for (const Instruction* parameter : module.entry()->Parameters()) {
    const std::string op_name = ProvenanceOf(*parameter).op_name;
    const std::string& name = parameter->name();
    for (const Shape& leaf : parameter->shape().Leaves()) {
      if (!leaf.is_array()) continue;
      ArraySlot slot{leaf.WithoutLayout(), Format("{}{}", kParameterPrefix, slots.size())};
      slot.location = parameter->location();
      if (parameter->shape().is_tuple()) {
        slot.description = Format("{} of parameter '{}'", slot.key, name);
      } else {
        slot.name = op_name.empty() ? name : op_name;
        slot.description = Format("parameter '{}' ({})", slot.name, slot.key);
        slot.names = {name, op_name, WithoutNumericSuffix(name), DottedPath(op_name),
                      DottedPath(WithoutNumericSuffix(name))};
      }
      slots.push_back(std::move(slot));
    }
  }
  return slots;
}

std::vector<ArraySlot> ResultSlots(const Module& module) {
  const Instruction& root = *module.entry()->root();
  std::vector<ArraySlot> slots;
  for (const Shape& leaf : root.shape().Leaves()) {
    if (!leaf.is_array()) continue;
    const std::string key = Format("{}{}", kResultPrefix, slots.size());
    ArraySlot slot{leaf.WithoutLayout(), key, "result " + key, {}, root.location()};
    slot.name = module.header.ResultName(slots.size());
    if (!slot.name.empty()) {
      slot.description = Format("result '{}' ({})", slot.name, key);
      slot.names = {slot.name, DottedPath(slot.name)};
    }
    slots.push_back(std::move(slot));
  }
  return slots;
}

double TotalBytes(std::span<const ArraySlot> slots) {
  double bytes = 0;
  for (const ArraySlot& slot : slots) bytes += static_cast<double>(slot.shape.byte_size());
  return bytes;
}

absl::StatusOr<Literal> ReadInto(const ArraySlot& slot, const StoredArray& array, bool cast) {
  if (!array.status.ok()) return Blame("cannot read " + array.origin, array.status);
  const ElementType wanted = slot.shape.type();
  if (slot.devices > 1 && array.shape.rank() > slot.shape.rank()) {
    ArraySlot stacked = slot;
    stacked.shape = Shape(wanted, Concat({slot.devices}, slot.shape.dims()));
    stacked.description += Format(" on {} devices", std::exchange(stacked.devices, 1));
    return ReadInto(stacked, array, cast);
  }
  const bool same_dims = array.shape.dims() == slot.shape.dims();
  const bool same_type = array.untyped ? IsSavedUntyped(wanted) : array.shape.type() == wanted;
  const std::string doubt =
      same_dims && !array.untyped ? DoubtAboutCast(array.shape.type(), wanted) : "";
  const bool can_cast = same_dims && !array.untyped && doubt.empty();
  if (!(same_dims && same_type) && !(cast && can_cast)) {
    const std::string found = array.untyped
                                  ? Format("[{}] of raw bytes, as NumPy saves f8 and 4-bit types",
                                           fmt::join(array.shape.dims(), ","))
                                  : array.shape.ToString();
    absl::Status error = ErrorAt(slot.location, "{} is {}, but {} is {}{}", slot.description,
                                 slot.shape, array.origin, found, doubt);
    if (can_cast) return WithRemedy(Remedy::kCastInputs, error);
    return doubt.empty() ? error : WithRemedy(Remedy::kCastSavedNumbers, error);
  }
  return CatchFailures([&]() -> absl::StatusOr<Literal> {
    const absl::StatusOr<Literal> stored = CatchFailures(array.read);
    if (!stored.ok()) return Blame("cannot read " + array.origin, stored.status());
    if (array.untyped) HLOCC_RETURN_IF_ERROR(CheckRawBytesFit(*stored, slot, array.origin));
    if (same_type) return WithCleanBits(stored->Reshaped(slot.shape));
    HLOCC_ASSIGN_OR_RETURN(const Literal converted, Cast(*stored, slot, array.origin));
    return converted.Reshaped(slot.shape);
  });
}

absl::StatusOr<std::vector<const StoredArray*>> MatchKeys(std::span<const ArraySlot> slots,
                                                          std::span<const StoredArray> arrays) {
  const SlotIndex index(slots);
  std::vector<const StoredArray*> chosen(slots.size());
  const auto choose = [&](int64_t slot, const StoredArray& array) {
    const StoredArray* earlier = std::exchange(chosen[slot], &array);
    if (earlier == nullptr) return absl::OkStatus();
    return ErrorAt(slots[slot].location, "{} was given twice: as {} and as {}",
                   slots[slot].description, earlier->origin, array.origin);
  };
  std::vector<const StoredArray*> left;
  for (const StoredArray& array : arrays) {
    HLOCC_ASSIGN_OR_RETURN(const int64_t slot, index.Find(array));
    if (slot < 0) {
      left.push_back(&array);
      continue;
    }
    HLOCC_RETURN_IF_ERROR(choose(slot, array));
  }
  const std::vector<const StoredArray*> named_in_full = chosen;
  for (const StoredArray* array : left) {
    const int64_t slot = index.FindByPath(*array);
    if (slot < 0 || named_in_full[slot] != nullptr) continue;
    HLOCC_RETURN_IF_ERROR(choose(slot, *array));
  }
  return chosen;
}

absl::StatusOr<std::vector<const StoredArray*>> ChooseArrays(
    std::span<const ArraySlot> slots, std::span<const StoredArray> arrays,
    std::vector<std::string>& unused_keys) {
  HLOCC_ASSIGN_OR_RETURN(std::vector<const StoredArray*> chosen, MatchKeys(slots, arrays));
  const absl::flat_hash_set<const StoredArray*> matched(chosen.begin(), chosen.end());
  std::vector<const StoredArray*> unnamed;
  for (const StoredArray& array : arrays) {
    if (matched.contains(&array)) continue;
    if (array.key.empty() || IsNumbered(array.key, "arr_")) {
      unnamed.push_back(&array);
    } else {
      unused_keys.push_back(array.key);
      // Unlike a spare name, a spare number means that the others are probably shifted.
      if (IsNumbered(array.key, AreResults(slots) ? kResultPrefix : kParameterPrefix)) {
        return TooManyValues(slots, array);
      }
    }
  }
  auto next = unnamed.begin();
  for (size_t i = 0; i < slots.size(); ++i) {
    if (chosen[i] != nullptr) continue;
    if (next == unnamed.end()) return MissingValue(slots[i], slots, arrays, unused_keys);
    chosen[i] = *next++;
  }
  if (next != unnamed.end()) return TooManyValues(slots, **next);
  return chosen;
}

absl::StatusOr<Binding> Bind(std::span<const ArraySlot> slots, std::span<const StoredArray> arrays,
                             bool cast) {
  return Contain([&]() -> absl::StatusOr<Binding> {
    Binding binding;
    HLOCC_ASSIGN_OR_RETURN(const auto chosen, ChooseArrays(slots, arrays, binding.unused_keys));
    for (size_t i = 0; i < slots.size(); ++i) {
      HLOCC_ASSIGN_OR_RETURN(binding.values.emplace_back(), ReadInto(slots[i], *chosen[i], cast));
    }
    return binding;
  });
}

std::vector<Literal> AssembleArguments(const Module& module, std::span<const Literal> values) {
  std::vector<Literal> arguments;
  for (const Instruction* parameter : module.entry()->Parameters()) {
    arguments.push_back(Assemble(parameter->shape(), values));
  }
  return arguments;
}

}  // namespace hlocc
