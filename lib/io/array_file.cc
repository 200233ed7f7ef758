#include "lib/io/array_file.h"

#include <unistd.h>

#include <filesystem>
#include <set>

#include "lib/io/npy.h"
#include "lib/io/npz.h"
#include "lib/io/safetensors.h"
#include "lib/io/shard_index.h"
#include "lib/support/containment.h"
#include "lib/text/parser.h"

namespace hlocc {
namespace {

using Arrays = std::vector<StoredArray>;

constexpr size_t kBytesExamined = 4096;

absl::StatusOr<Arrays> OpenAnyFormat(const Bytes& file) {
  const std::string_view bytes = file.view();
  if (bytes.empty()) return Error("the file is empty");
  if (bytes.starts_with(kNpyMagic)) {
    HLOCC_ASSIGN_OR_RETURN(StoredArray array, OpenNpy(bytes, file.size, [=] { return file; }));
    return Arrays{std::move(array)};
  }
  if (LooksLikeSafetensors(bytes)) return OpenSafetensors(file);
  if (bytes.starts_with("PK")) return OpenNpz(file);
  if (bytes.starts_with('\x80')) {
    return Error("it is a Python pickle, which hlocc does not load; use numpy.savez");
  }
  if (bytes.starts_with("version https://git-lfs")) {
    return Error("it is a Git LFS pointer; run 'git lfs pull' to get the data");
  }
  if (bytes.starts_with('{') || bytes.substr(0, kBytesExamined).find("weight_map") != bytes.npos)
    return Error("it is not valid JSON with a 'weight_map', as the index of a checkpoint is");
  return Error("it is not a .npy, .npz or .safetensors file");
}

absl::StatusOr<Arrays> OpenOneFile(const std::string& path, const Bytes& file) {
  absl::StatusOr<Arrays> arrays = OpenAnyFormat(file);
  if (!arrays.ok()) return Blame(Format("cannot read '{}'", path), arrays.status());
  for (StoredArray& array : *arrays) {
    array.origin = array.key.empty() ? path : Format("'{}' in {}", array.key, path);
  }
  return arrays;
}

std::set<std::string> PathsOf(const ShardIndex& index) {
  std::set<std::string> paths;
  for (const auto& [key, path] : index) paths.insert(path);
  return paths;
}

absl::StatusOr<Arrays> OpenShards(ShardIndex index) {
  Arrays arrays;
  for (const std::string& path : PathsOf(index)) {
    HLOCC_ASSIGN_OR_RETURN(const Bytes file, Bytes::OfFile(path));
    HLOCC_ASSIGN_OR_RETURN(Arrays shard, OpenOneFile(path, file));
    for (StoredArray& array : shard) {
      const auto entry = index.find(array.key);
      if (entry == index.end() || entry->second != path) continue;
      index.erase(entry);
      arrays.push_back(std::move(array));
    }
  }
  if (index.empty()) return arrays;
  return Error("'{}' is not in '{}'", index.begin()->first, index.begin()->second);
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool LooksLikeLiteral(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  const size_t bracket = text.find('[');
  return text.starts_with('(') ||
         (bracket != std::string_view::npos && FindElementType(text.substr(0, bracket)));
}

absl::StatusOr<Arrays> OpenLiteral(const std::string& text) {
  constexpr size_t kShown = 40;
  const std::string origin =
      Format("the literal '{}{}'", text.substr(0, kShown), text.size() > kShown ? "..." : "");
  const absl::StatusOr<Literal> literal = ParseLiteral(text);
  if (!literal.ok()) return Blame(origin, literal.status());
  if (literal->is_elided()) return Error("{} leaves out its values", origin);
  Arrays arrays;
  for (const NamedArray& leaf : NumberArrays(*literal, "")) {
    arrays.push_back(
        {.origin = origin, .shape = leaf.value.shape(), .read = [leaf] { return leaf.value; }});
  }
  return arrays;
}

absl::StatusOr<Arrays> OpenFileOrLiteral(const std::string& value) {
  if (Exists(value)) return OpenArrayFile(value);
  if (LooksLikeLiteral(value)) return OpenLiteral(value);
  if (value.find_first_not_of("0123456789+-.e,[]{} ") == std::string::npos) {
    return Error(
        "'{}' is no file, and a literal starts with its shape, as in 'f32[2] {{1, 2}}' or "
        "'s32[] 7'",
        value);
  }
  return OpenArrayFile(value);
}

// The position of the '=' after a value's key, if it has one.
size_t EndOfKey(const std::string& value) {
  return Exists(value) || LooksLikeLiteral(value) ? std::string::npos : value.find('=');
}

absl::StatusOr<Arrays> OpenValue(const std::string& value) {
  const size_t equals = EndOfKey(value);
  if (equals == std::string::npos) return OpenFileOrLiteral(value);
  const std::string key = value.substr(0, equals);
  HLOCC_ASSIGN_OR_RETURN(Arrays arrays, OpenFileOrLiteral(value.substr(equals + 1)));
  if (arrays.size() != 1) {
    return Error("'{}=' names one array, but '{}' has {}", key, value.substr(equals + 1),
                 arrays.size());
  }
  arrays[0].key = key;
  return arrays;
}

}  // namespace

absl::StatusOr<Arrays> OpenArrayFile(const std::string& path) {
  return Contain([&]() -> absl::StatusOr<Arrays> {
    HLOCC_ASSIGN_OR_RETURN(const Bytes file, Bytes::OfFile(path));
    const std::optional<ShardIndex> index = ReadShardIndex(path, file.view());
    if (!index) return OpenOneFile(path, file);
    const absl::StatusOr<Arrays> arrays = OpenShards(*index);
    return arrays.ok() ? arrays : Blame(Format("the shards of '{}'", path), arrays.status());
  });
}

absl::StatusOr<Arrays> OpenArrays(std::span<const std::string> values) {
  return Contain([&]() -> absl::StatusOr<Arrays> {
    Arrays arrays;
    for (const std::string& value : values) {
      HLOCC_ASSIGN_OR_RETURN(const Arrays more, OpenValue(value));
      arrays.insert(arrays.end(), more.begin(), more.end());
    }
    return arrays;
  });
}

std::vector<std::string> FilesNamedBy(std::span<const std::string> values) {
  std::vector<std::string> files;
  for (const std::string& value : values) {
    const std::string path = value.substr(EndOfKey(value) + 1);
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) continue;
    files.push_back(path);
    const Bytes file = Bytes::OfFile(path).value_or(Bytes());
    if (const std::optional<ShardIndex> index = ReadShardIndex(path, file.view()))
      std::ranges::copy(PathsOf(*index), std::back_inserter(files));
  }
  return files;
}

absl::Status AddArrayFile(OutputSet& outputs, const std::string& path,
                          std::span<const NamedArray> arrays) {
  HLOCC_ASSIGN_OR_RETURN(OutputFile* const out, outputs.Add(path));
  if (path.ends_with(".npy")) {
    if (arrays.size() != 1) {
      return Error("'{}' can hold one array, but there are {}; write a .npz", path, arrays.size());
    }
    HLOCC_RETURN_IF_ERROR(out->Write(NpyHeader(arrays[0].value.shape())));
    return out->Write(BytesOf(arrays[0].value));
  }
  return path.ends_with(".safetensors") ? WriteSafetensors(arrays, *out) : WriteNpz(arrays, *out);
}

absl::Status WriteArrayFile(const std::string& path, std::span<const NamedArray> arrays) {
  return Contain([&]() -> absl::Status {
    OutputSet outputs;
    HLOCC_RETURN_IF_ERROR(AddArrayFile(outputs, path, arrays));
    return outputs.Commit();
  });
}

std::vector<NamedArray> NumberArrays(const Literal& value, std::string_view prefix) {
  std::vector<NamedArray> arrays;
  for (const Literal& leaf : value.Leaves()) {
    if (leaf.shape().is_array()) arrays.push_back({Format("{}{}", prefix, arrays.size()), leaf});
  }
  return arrays;
}

}  // namespace hlocc
