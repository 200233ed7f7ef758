#include "lib/io/npz.h"

#include "lib/io/npy.h"
#include "lib/io/side_file.h"
#include "lib/io/zip.h"

namespace hlocc {
namespace {

constexpr std::string_view kSuffix = ".npy";

absl::StatusOr<StoredArray> OpenMember(const ZipMember& member) {
  HLOCC_ASSIGN_OR_RETURN(const Bytes start,
                         member.ReadStart(std::min(member.size, kMaxNpyHeaderBytes)));
  return OpenNpy(start.view(), member.size, [member] { return member.Read(); });
}

}  // namespace

absl::StatusOr<std::vector<StoredArray>> OpenNpz(const Bytes& file) {
  HLOCC_ASSIGN_OR_RETURN(const std::vector<ZipMember> members, ListZip(file));
  const auto has = [&](std::string_view suffix) {
    return std::ranges::any_of(members,
                               [&](auto& member) { return member.name.ends_with(suffix); });
  };
  if (has(".pkl") && !has(kSuffix))
    return Error("it is a pickled checkpoint, which hlocc does not load; save it as .safetensors");
  std::vector<StoredArray> arrays;
  for (const ZipMember& member : members) {
    const std::string& name = member.name;
    // What archivers add when people zip a folder of arrays.
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    const std::string key =
        name.substr(0, name.size() - (name.ends_with(kSuffix) ? kSuffix.size() : 0));
    absl::StatusOr<StoredArray> array = OpenMember(member);
    arrays.push_back(array.ok() ? *std::move(array) : UnreadableArray(array.status()));
    arrays.back().key = key;
  }
  return arrays;
}

absl::Status WriteNpz(std::span<const NamedArray> arrays, OutputFile& out) {
  ZipWriter zip(out);
  for (const auto& [key, value] : arrays) {
    const std::string header = NpyHeader(value.shape());
    const std::string_view pieces[] = {header, BytesOf(value)};
    HLOCC_RETURN_IF_ERROR(zip.Add(Format("{}{}", key, kSuffix), pieces));
  }
  return zip.Finish();
}

bool HoldsSavedArguments(std::string_view file) { return IsFromZipWriter(file, "arg0.npy"); }

absl::Status CheckMayReplaceArguments(const std::string& path) {
  return CheckMayReplace(path, HoldsSavedArguments, "save the module elsewhere");
}

}  // namespace hlocc
