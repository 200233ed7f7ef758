// Where in the user's program an instruction came from. Front ends record that in `metadata`,
// either directly or as a row of the module's stack-frame tables.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace hlocc {

// The tables that Provenance::stack_frame refers to. Ids count rows from 1.
struct StackTables {
  using Row = std::vector<std::pair<std::string, int64_t>>;  // Such as {"line", 3}.

  std::vector<std::string> file_names;
  std::vector<std::string> function_names;
  std::vector<Row> file_locations;
  std::vector<Row> stack_frames;
};

// What the front end does not say is empty or 0.
struct Provenance {
  // A copy whose file and line are those of its stack frame, unless it has its own.
  Provenance Resolved(const StackTables* tables) const;
  std::string FileAndLine() const;  // "model.py:12", or "".
  bool operator==(const Provenance&) const = default;

  std::string op_type;
  std::string op_name;  // Such as "jit(f)/dense/dot_general"; of a parameter, its argument's name.
  std::string file;
  int64_t line = 0;
  int64_t end_line = 0;
  int64_t column = 0;
  int64_t end_column = 0;
  int64_t stack_frame = 0;
  // Fields that hlocc does not interpret: each name with the text of its value.
  std::vector<std::pair<std::string, std::string>> other_fields;
};

}  // namespace hlocc
