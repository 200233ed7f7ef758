#include "lib/ir/provenance.h"

#include <algorithm>

#include "lib/support/status.h"

namespace hlocc {
namespace {

// The row with `id`, or an empty one. Nothing has checked the ids.
template <typename Row>
Row RowOf(const std::vector<Row>& table, int64_t id) {
  return id >= 1 && id <= std::ssize(table) ? table[id - 1] : Row();
}

int64_t FieldOf(const StackTables::Row& row, std::string_view key) {
  const auto found = std::ranges::find(row, key, &StackTables::Row::value_type::first);
  return found == row.end() ? 0 : found->second;
}

}  // namespace

Provenance Provenance::Resolved(const StackTables* tables) const {
  Provenance resolved = *this;
  if (!file.empty() || tables == nullptr) return resolved;
  const StackTables::Row frame = RowOf(tables->stack_frames, stack_frame);
  const StackTables::Row place = RowOf(tables->file_locations, FieldOf(frame, "file_location_id"));
  resolved.file = RowOf(tables->file_names, FieldOf(place, "file_name_id"));
  resolved.line = FieldOf(place, "line");
  return resolved;
}

std::string Provenance::FileAndLine() const {
  return file.empty() || line <= 0 ? file : Format("{}:{}", file, line);
}

}  // namespace hlocc
