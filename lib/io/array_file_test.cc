#include "lib/io/array_file.h"

#include <unistd.h>

#include <filesystem>

#include "lib/io/safetensors.h"
#include "lib/support/temporary_folder.h"
#include "lib/text/testing.h"

namespace hlocc {
namespace {

absl::StatusOr<std::vector<Literal>> ReadAll(const std::string& path) {
  HLOCC_ASSIGN_OR_RETURN(const std::vector<StoredArray> arrays, OpenArrayFile(path));
  std::vector<Literal> values;
  for (const StoredArray& array : arrays) {
    HLOCC_ASSIGN_OR_RETURN(values.emplace_back(), array.read());
  }
  return values;
}

TEST_CASE("a data file that is cut short is refused, and a damaged one is survived") {
  const Literal value = LiteralOf("f32[2,2] {{1, 2}, {3, 4}}");
  for (std::string_view suffix : {"npy", "npz", "safetensors"}) {
    const std::string path =
        std::filesystem::temp_directory_path() / Format("hlocc-io-test-{}.{}", getpid(), suffix);
    RequireOk(WriteArrayFile(path, NumberArrays(value, "out")));
    REQUIRE(RequireOk(ReadAll(path)) == std::vector{value});
    const std::string whole(RequireOk(Bytes::OfFile(path)).view());

    for (size_t size = 0; size < whole.size(); ++size) {
      RequireOk(WriteFile(path, whole.substr(0, size)));
      REQUIRE_FALSE(ReadAll(path).ok());
    }
    for (size_t i = 0; i < whole.size(); ++i) {
      std::string damaged = whole;
      damaged[i] = static_cast<char>(~damaged[i]);
      RequireOk(WriteFile(path, damaged));
      const absl::StatusOr<std::vector<Literal>> read = ReadAll(path);
      // Only an archive has a checksum.
      if (read.ok() && suffix == "npz") REQUIRE(*read == std::vector{value});
    }
    std::filesystem::remove(path);
  }
}

TEST_CASE("tensors are aligned in a .safetensors file, and come back in their order") {
  std::vector<Literal> values;
  for (int i = 0; i < 4; ++i) {
    for (const char* text : {"pred[3] {1, 0, 1}", "f64[] 1", "s16[] 2"})
      values.push_back(LiteralOf(text));
  }
  const auto folder = RequireOk(TemporaryFolder::Create());
  const std::string path = folder->PathOf("out.safetensors");
  RequireOk(WriteArrayFile(path, NumberArrays(Literal::Tuple(values), "out")));
  CHECK(RequireOk(ReadAll(path)) == values);

  // Only a tensor that is aligned is used where it is mapped.
  const Bytes file = RequireOk(Bytes::OfFile(path));
  for (const StoredArray& array : RequireOk(OpenSafetensors(file))) {
    const Literal value = RequireOk(array.read());
    CHECK(value.data() > file.data.get());
    CHECK(value.data() < file.data.get() + file.size);
  }
}

}  // namespace
}  // namespace hlocc
