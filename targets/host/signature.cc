#include "targets/host/signature.h"

#include <algorithm>

#include "targets/host/c_names.h"

namespace hlocc {
namespace {

std::vector<Shape> StoredArrays(const Shape& shape, const Shape* laid_out) {
  std::vector<Shape> arrays = ArrayLeaves(shape.WithoutLayout());
  if (laid_out == nullptr || *laid_out != shape) return arrays;
  const std::vector<Shape> given = ArrayLeaves(*laid_out);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Layout* layout = given[i].layout();
    if (layout != nullptr && !std::ranges::is_sorted(layout->minor_to_major, std::greater())) {
      arrays[i] = given[i];
    }
  }
  return arrays;
}

}  // namespace

Signature SignatureOf(const Module& module, std::string symbol, bool module_entry_layout) {
  const ModuleHeader::EntryLayout* layout =
      module_entry_layout && module.header.entry_layout ? &*module.header.entry_layout : nullptr;
  Signature signature{.symbol = std::move(symbol)};
  absl::flat_hash_set<std::string> taken = {"scratch", "scratch_bytes", "context"};

  const Shape& result = module.entry()->root()->shape();
  for (const Shape& array : StoredArrays(result, layout ? &layout->result : nullptr)) {
    signature.results.push_back({Format("out{}", signature.results.size()), array});
    taken.insert(signature.results.back().name);
  }
  for (size_t i = 0; i < signature.results.size(); ++i) {
    const std::string given = module.header.ResultName(i);
    // The bracket keeps a number at the end from being taken for a suffix.
    if (const std::string name = SafeParameterName(given + ']');
        !given.empty() && taken.insert(name).second) {
      signature.results[i].name = name;
    }
  }

  const std::vector<Instruction*> parameters = module.entry()->Parameters();
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Shape& shape = parameters[i]->shape();
    const std::string stem = SafeParameterName(parameters[i]->name());
    int suffix = 0;
    for (const Shape& array : StoredArrays(shape, layout ? &layout->parameters[i] : nullptr)) {
      std::string name = stem;
      if (shape.is_tuple() || !taken.insert(name).second) {
        if (!shape.is_tuple()) suffix = i;
        do {
          name = Format("{}{}{}", stem, stem.ends_with('_') ? "" : "_", suffix++);
        } while (!taken.insert(name).second);
      }
      signature.arguments.push_back({name, array});
    }
  }

  const EntryArrays arrays(module);
  for (int input = 0; input < std::ssize(arrays.donated_to); ++input) {
    const int output = signature.arguments[input].alias = arrays.donated_to[input];
    if (output >= 0) signature.results[output].alias = input;
  }
  return signature;
}

}  // namespace hlocc
