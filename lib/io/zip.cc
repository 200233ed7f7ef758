// An archive is its members, each behind a local header, then a directory of them, then an end
// record that locates the directory. A field too small for its value has all bits set, and the
// value is in a ZIP64 record instead. All numbers are little-endian.
#include "lib/io/zip.h"

#include <absl/cleanup/cleanup.h>
#include <zlib.h>

#include "lib/support/math.h"

namespace hlocc {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEndRecord = "PK\5\6";
constexpr std::string_view kZip64EndRecord = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr uint64_t kZip64Extra = 1;
constexpr uint64_t kPaddingExtra = 0xD935;  // The one that Android's zipalign writes.

constexpr uint64_t kFull16 = 0xFFFF;
constexpr uint64_t kFull32 = 0xFFFFFFFF;
constexpr uint64_t kEndRecordBytes = 22;
constexpr uint64_t kLocatorBytes = 20;
constexpr uint64_t kStored = 0;
constexpr uint64_t kMaxDeflateRatio = 1032;

absl::Status Damaged() { return Error("the archive is damaged or cut short"); }

// Takes fields off the front of some bytes. Past their end it gives zeros, and is no longer ok.
class Fields {
 public:
  explicit Fields(std::string_view bytes, uint64_t offset = 0) : rest_(bytes) { Take(offset); }

  std::string_view Take(uint64_t count) {
    ok_ &= count <= rest_.size();
    return ok_ ? std::exchange(rest_, rest_.substr(count)).substr(0, count) : std::string_view();
  }
  uint64_t Number(int bytes) { return ReadLittleEndian(Take(bytes)); }
  void Expect(std::string_view signature) { ok_ = Take(signature.size()) == signature; }

  bool ok() const { return ok_; }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

struct Directory {
  uint64_t count = 0;
  uint64_t offset = 0;
};

absl::StatusOr<Directory> FindDirectory(std::string_view archive) {
  // Only a comment can follow the end record.
  const size_t tail = archive.size() - std::min<size_t>(archive.size(), kEndRecordBytes + kFull16);
  const size_t found = archive.substr(tail).rfind(kEndRecord);
  if (found == std::string_view::npos || tail + found + kEndRecordBytes > archive.size()) {
    return Damaged();
  }
  const uint64_t end = tail + found;

  Fields locator(archive, end - kLocatorBytes);
  locator.Expect(kZip64Locator);
  locator.Take(4);  // The disk.
  const uint64_t zip64_end = locator.Number(8);
  const bool is_zip64 = locator.ok();

  Fields record(archive, is_zip64 ? zip64_end : end);
  record.Expect(is_zip64 ? kZip64EndRecord : kEndRecord);
  record.Take(is_zip64 ? 28 : 6);  // Versions and disks.
  Directory directory;
  directory.count = record.Number(is_zip64 ? 8 : 2);
  record.Take(is_zip64 ? 8 : 4);  // The directory's size.
  directory.offset = record.Number(is_zip64 ? 8 : 4);
  if (!record.ok()) return Damaged();
  return directory;
}

std::string_view FindExtra(std::string_view extras, uint64_t wanted) {
  for (Fields fields(extras); fields.ok();) {
    const uint64_t id = fields.Number(2);
    const std::string_view data = fields.Take(fields.Number(2));
    if (id == wanted) return data;
  }
  return {};
}

absl::StatusOr<ZipMember> TakeEntry(Fields& entry, const Bytes& archive) {
  ZipMember member;
  entry.Expect(kDirectoryEntry);
  entry.Take(4);  // Versions.
  const bool is_encrypted = (entry.Number(2) & 1) != 0;
  const uint64_t method = entry.Number(2);
  entry.Take(4);  // The time.
  member.checksum = entry.Number(4);
  uint64_t packed_size = entry.Number(4);
  uint64_t size = entry.Number(4);
  const uint64_t name_bytes = entry.Number(2);
  const uint64_t extra_bytes = entry.Number(2);
  const uint64_t comment_bytes = entry.Number(2);
  entry.Take(8);  // The disk and attributes.
  uint64_t offset = entry.Number(4);
  member.name = entry.Take(name_bytes);
  Fields zip64(FindExtra(entry.Take(extra_bytes), kZip64Extra));
  entry.Take(comment_bytes);
  for (uint64_t* value : {&size, &packed_size, &offset}) {
    if (*value == kFull32) *value = zip64.Number(8);
  }

  Fields local(archive.view(), offset);
  local.Expect(kLocalHeader);
  local.Take(22);  // What the directory has too.
  const uint64_t local_name_bytes = local.Number(2);
  local.Take(local_name_bytes + local.Number(2));
  const std::string_view data = local.Take(packed_size);
  if (!entry.ok() || !zip64.ok() || !local.ok()) return Damaged();

  if (is_encrypted) return Error("'{}' is encrypted", member.name);
  member.deflated = method == Z_DEFLATED;
  if (!member.deflated && method != kStored) {
    return Error("'{}' is compressed by a method other than deflate", member.name);
  }
  if (size > packed_size * (member.deflated ? kMaxDeflateRatio : 1)) return Damaged();
  member.size = static_cast<int64_t>(size);
  member.data = archive.Slice(data.data() - archive.view().data(), std::ssize(data));
  return member;
}

uint32_t ExtendChecksum(uint32_t checksum, std::string_view bytes) {
  if (bytes.empty()) return checksum;
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Numbers, each with its size in bytes.
std::string Pack(std::initializer_list<std::pair<uint64_t, int>> numbers) {
  std::string bytes;
  for (const auto& [value, size] : numbers) bytes += ToLittleEndian(value, size);
  return bytes;
}

}  // namespace

absl::StatusOr<Bytes> ZipMember::ReadStart(int64_t count) const {
  if (!deflated) return data.Slice(0, count);
  Bytes bytes = Bytes::Allocate(count);
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const absl::Cleanup finish = [&] { inflateEnd(&stream); };
  stream.next_in = reinterpret_cast<Bytef*>(data.data.get());
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data.get());
  // zlib takes at most 4 GiB at a time.
  for (const auto wanted = static_cast<uint64_t>(count); stream.total_out < wanted;) {
    stream.avail_in = std::min(data.size - stream.total_in, kFull32);
    stream.avail_out = std::min(wanted - stream.total_out, kFull32);
    if (inflate(&stream, Z_NO_FLUSH) != Z_OK && stream.total_out < wanted) return Damaged();
  }
  return bytes;
}

absl::StatusOr<Bytes> ZipMember::Read() const {
  HLOCC_ASSIGN_OR_RETURN(Bytes bytes, ReadStart(size));
  if (ExtendChecksum(0, bytes.view()) != checksum) {
    return Error("the data is damaged: its checksum is wrong");
  }
  return bytes;
}

absl::StatusOr<std::vector<ZipMember>> ListZip(const Bytes& archive) {
  HLOCC_ASSIGN_OR_RETURN(const Directory directory, FindDirectory(archive.view()));
  Fields entries(archive.view(), directory.offset);
  std::vector<ZipMember> members;
  for (uint64_t i = 0; i < directory.count; ++i) {
    HLOCC_ASSIGN_OR_RETURN(members.emplace_back(), TakeEntry(entries, archive));
  }
  return members;
}

// NumPy too writes ZIP64 sizes and no dates, but it does not pad.
bool IsFromZipWriter(std::string_view archive, std::string_view first_member) {
  Fields local(archive);
  local.Expect(kLocalHeader);
  local.Take(22);
  const uint64_t name_bytes = local.Number(2);
  const uint64_t extra_bytes = local.Number(2);
  return local.Take(name_bytes) == first_member &&
         !FindExtra(local.Take(extra_bytes), kPaddingExtra).empty();
}

// Sizes and offsets always go in ZIP64 records, so that small and large files are written alike.
constexpr uint64_t kZip64Version = 45;

absl::Status ZipWriter::Add(std::string_view name, std::span<const std::string_view> pieces) {
  uint64_t size = 0;
  uint32_t checksum = 0;
  for (std::string_view piece : pieces) {
    size += piece.size();
    checksum = ExtendChecksum(checksum, piece);
  }
  constexpr uint64_t kFirstDate = 0x21 << 16;  // Midnight on 1 January 1980.
  const std::string common = Pack({{kZip64Version, 2},
                                   {/*flags*/ 0, 2},
                                   {kStored, 2},
                                   {kFirstDate, 4},
                                   {checksum, 4},
                                   {kFull32, 4},
                                   {kFull32, 4},
                                   {name.size(), 2}});

  const std::string sizes = Pack({{kZip64Extra, 2}, {16, 2}, {size, 8}, {size, 8}});
  const size_t unpadded = kLocalHeader.size() + common.size() + 2 + name.size() + sizes.size() + 6;
  const auto padding = static_cast<size_t>(FloorMod(-static_cast<int64_t>(offset_ + unpadded), 64));
  const std::string extras =
      sizes + Pack({{kPaddingExtra, 2}, {2 + padding, 2}, {64, 2}}) + std::string(padding, '\0');
  const std::string header =
      Format("{}{}{}{}{}", kLocalHeader, common, Pack({{extras.size(), 2}}), name, extras);
  HLOCC_RETURN_IF_ERROR(out_.Write(header));
  for (std::string_view piece : pieces) HLOCC_RETURN_IF_ERROR(out_.Write(piece));

  const std::string place = Pack({{kZip64Extra, 2}, {24, 2}, {size, 8}, {size, 8}, {offset_, 8}});
  directory_ += Format(
      "{}{}{}{}{}{}", kDirectoryEntry, Pack({{kZip64Version, 2}}), common,
      Pack({{place.size(), 2}, {/*comment*/ 0, 2}, {/*disk, attributes*/ 0, 8}, {kFull32, 4}}),
      name, place);
  offset_ += header.size() + size;
  ++member_count_;
  return absl::OkStatus();
}

absl::Status ZipWriter::Finish() {
  const uint64_t count = member_count_;
  const uint64_t size = directory_.size();
  std::string end;
  // NumPy knows an empty archive by its starting with the plain end record.
  if (count > 0) {
    end = Format("{}{}{}{}", kZip64EndRecord,
                 Pack({{/*bytes that follow*/ 44, 8},
                       {kZip64Version, 2},
                       {kZip64Version, 2},
                       {/*disks*/ 0, 8},
                       {count, 8},
                       {count, 8},
                       {size, 8},
                       {offset_, 8}}),
                 kZip64Locator, Pack({{/*disk*/ 0, 4}, {offset_ + size, 8}, {/*disks*/ 1, 4}}));
  }
  end += kEndRecord;
  end += Pack({{/*disks*/ 0, 4},
               {std::min(count, kFull16), 2},
               {std::min(count, kFull16), 2},
               {std::min(size, kFull32), 4},
               {std::min(offset_, kFull32), 4},
               {/*comment*/ 0, 2}});
  return out_.Write(directory_ + end);
}

}  // namespace hlocc
