// The large constants of one output, each stored once however many of its functions and versions
// have it. They are matched by content, since each function folds and packs weights on its own.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "lib/ir/literal.h"
#include "targets/codegen/elf_merge.h"
#include "targets/host/weights_file.h"

namespace hlocc {

class ConstantPool {
 public:
  // One of data(), or else a part of the weights file.
  struct Place {
    std::string symbol;
    int64_t offset = 0;
  };

  // `name` starts each symbol. With `write_weights`, constants are written at once, and not kept.
  explicit ConstantPool(std::string name, WeightsFile::Writer write_weights = nullptr);

  Place Add(const Literal& array);
  // After the last constant.
  absl::Status Finish();

  // What goes into objects, and so bypasses LLVM IR, which only declares it.
  const std::vector<DataBlock>& data() const { return data_; }
  const WeightsFile* file() const { return file_ ? &*file_ : nullptr; }
  // Of the copy of the file's trailer, which Finish adds to data(). Empty without a file.
  std::string TrailerSymbol() const { return file_ ? name_ + ".weights_trailer" : ""; }

 private:
  std::string name_;
  std::optional<WeightsFile> file_;
  absl::flat_hash_map<Digest, Place> places_;
  std::vector<DataBlock> data_;
  // These own the bytes of `data_`.
  std::vector<Literal> arrays_;
  std::string trailer_;
};

}  // namespace hlocc
