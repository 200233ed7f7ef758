// The most stack that generated code can use.
//
// A function's frame is known only after register allocation, so a pass at the end of code
// generation notes each frame and what the function calls. The bound is then the heaviest path
// through those calls.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace llvm {
class Pass;
}

namespace hlocc {

// The attribute by which a function that allocates stack at run time says how many bytes at most.
inline constexpr char kDynamicStackAttribute[] = "hlocc-dynamic-stack";

// Scalable vectors take stack by their length. This is SVE's greatest, and beyond any RISC-V
// core's.
inline constexpr int kMaxScalableVectorBits = 2048;

struct Frame {
  std::optional<int64_t> bytes;  // With the return address. Nothing if there is no limit.
  std::set<std::string> callees;
  std::set<std::string> passed;  // The functions whose addresses it takes, for callees to call.
  bool calls_pointer = false;
};

using Frames = absl::flat_hash_map<std::string, Frame>;  // By the function's name.

// A pass that adds each function to `frames`. It must follow those that lay out the frame.
llvm::Pass* NewFrameRecorder(Frames& frames);

// The most that a call of `root` uses, if a function that is not in `frames` uses at most
// `outside(name)`. The name is empty for one that is called through a pointer. Nothing if a frame
// has no limit, or a function may call itself.
std::optional<int64_t> StackBound(const Frames& frames, const std::string& root,
                                  absl::FunctionRef<int64_t(const std::string&)> outside);

}  // namespace hlocc
