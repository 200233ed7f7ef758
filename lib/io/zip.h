// As much of ZIP as .npz files use: stored and deflated members, with or without ZIP64.
//
// Debian 12's minizip misreads ZIP64 sizes and its libzip has no static build. Reading the
// directory ourselves also lets a stored member be used where it is mapped.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/io/bytes.h"
#include "lib/support/output_file.h"

namespace hlocc {

struct ZipMember {
  std::string name;
  Bytes data;  // As it stands in the archive.
  bool deflated = false;
  int64_t size = 0;
  uint32_t checksum = 0;

  // The first `count` bytes, which are not checked.
  absl::StatusOr<Bytes> ReadStart(int64_t count) const;
  absl::StatusOr<Bytes> Read() const;
};

absl::StatusOr<std::vector<ZipMember>> ListZip(const Bytes& archive);

// Whether ZipWriter wrote `archive`, with this member first.
bool IsFromZipWriter(std::string_view archive, std::string_view first_member);

// Stores members uncompressed and without dates, each at a multiple of 64 bytes. Never seeks.
class ZipWriter {
 public:
  explicit ZipWriter(OutputFile& out) : out_(out) {}

  // The member is `pieces`, one after the other.
  absl::Status Add(std::string_view name, std::span<const std::string_view> pieces);
  absl::Status Finish();

 private:
  OutputFile& out_;
  uint64_t offset_ = 0;
  uint64_t member_count_ = 0;
  std::string directory_;
};

}  // namespace hlocc
