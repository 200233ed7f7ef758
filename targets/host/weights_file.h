// Constants that go to a file of their own, which a program maps and passes in its context. The
// code has a copy of the file's trailer, and compares that in each call, which costs two cache
// lines whatever the size. targets/runtime/weights_format.h has the format.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>

#include "lib/support/status.h"
#include "targets/runtime/weights_format.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace hlocc {

using Digest = std::array<uint64_t, 2>;
Digest DigestOf(std::string_view bytes);

class WeightsFile {
 public:
  using Writer = std::function<absl::Status(std::string_view bytes)>;

  static constexpr int64_t kAlignment = HLOCC_WEIGHTS_LINE_BYTES;

  explicit WeightsFile(Writer write);

  // Returns the block's offset.
  int64_t Append(std::string_view bytes, const Digest& digest);
  // Ends the file, and returns its trailer.
  std::string Finish();

  int64_t size() const { return size_; }
  // Of the first write that failed. Nothing is written after that.
  const absl::Status& status() const { return status_; }

 private:
  void Write(std::string_view bytes);
  void WriteLines(std::string_view bytes);  // The last is filled up with zeros.

  Writer write_;
  absl::Status status_;
  int64_t size_ = 0;
  std::string digests_;
  hlocc_weights_sums sums_ = {};
};

// An `i32 (ptr context)` that gives 0 if the context has the file whose trailer is at the symbol
// `trailer`, which it declares. Otherwise it sets a message about `function`.
llvm::Function* EmitWeightsCheck(llvm::Module& module, const std::string& trailer,
                                 std::string_view function);

}  // namespace hlocc
