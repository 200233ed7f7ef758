// A PTX module, decoded once into the form that runs.
//
// A warp's registers are rows of 32 words, one word a lane, so that an instruction is a loop that
// vectorizes. A 64-bit register is two rows, the low words first; a narrow one has garbage above
// its bits; a predicate is 0 or ~0. Immediates and special registers are rows too. Functions may
// not recurse, so every register and local variable has a fixed place: a kernel's lie above the
// origin, and those of all device functions below it.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

namespace hlocc::sim {

inline constexpr int kLanes = 32;
inline constexpr int kGroupWarps = 4;  // In a warp group.
inline constexpr int kBarriers = 16;
using Mask = uint32_t;  // A set of lanes.
inline constexpr Mask kAllLanes = ~Mask{0};

using Row = int32_t;
enum : Row {
  kNoRow,  // Written for the sink `_`; as a guard, none.
  kZero = kNoRow + 4,
  kTid = kZero + 2,  // These four are x, y and z.
  kNtid = kTid + 3,
  kCtaid = kNtid + 3,
  kNctaid = kCtaid + 3,
  kLaneId = kNctaid + 3,
  kWarpId,
  kDynamicSharedSize,
  kGlobalTimer,
  kCarry = kGlobalTimer + 2,
  kFirstTemporary,  // Values that pass between the steps of one statement.
  kFirstKernelRow = kFirstTemporary + 64,
};

struct Type {
  enum Kind : uint8_t {
    kBits,
    kUnsigned,
    kSigned,
    kPredicate,
    kFloat,
    kBfloat,
    kTf32,
    kE4m3,
    kE5m2
  };
  Kind kind;
  int bits;             // Of the whole value.
  bool paired = false;  // Two values of half the size, as in f16x2.

  bool operator==(const Type&) const = default;
  bool is_integer() const { return kind <= kSigned; }
  bool is_float() const { return kind >= kFloat; }
  bool is_signed() const { return kind == kSigned; }
  Type element() const { return {kind, paired ? bits / 2 : bits}; }
};
inline constexpr Type kPred = {Type::kPredicate, 1}, kB32 = {Type::kBits, 32},
                      kB64 = {Type::kBits, 64}, kF16 = {Type::kFloat, 16},
                      kBf16 = {Type::kBfloat, 16}, kF32 = {Type::kFloat, 32},
                      kF64 = {Type::kFloat, 64};

enum class Space : uint8_t { kGeneric, kGlobal, kConst, kShared, kLocal, kParam };

enum class Flow : uint8_t {
  kNext,
  kBranch,  // To `target`.
  kCall,    // To `target`, leaving the way back in rows[0].
  kReturn,  // To where rows[0] says.
  kExit,
  kWarpSync,   // Runs once the lanes that the row `members` names have come.
  kWarpGroup,  // Runs once, in the first warp, when all of a warp group has come.
  // Rows 2 and 3 hold its number, and how many threads it is for: 0 for the whole block.
  kBarrier,  // Runs once they have come.
  kArrival,  // Counts toward a barrier, and does not wait.
};

// How an instruction touches memory. Its address is rows[0] plus `offset`.
struct Access {
  int64_t offset = 0;
  uint32_t used_bytes = 0;  // If a load was widened, a bit for each byte that is wanted.
  Space space = Space::kGeneric;
  bool wide_address = true;
  uint8_t size = 0;        // In bytes, for each lane.
  bool strong = false;     // Atomic or volatile: meant to be seen by other threads.
  bool read_only = false;  // Through the non-coherent cache.
};

struct Warp;
struct Instruction;
using Handler = void (*)(Warp& warp, const Instruction& instruction, Mask mask);

// One step of a PTX statement. Most statements have one; `add.ftz.sat` has several.
struct Instruction {
  Handler run = nullptr;
  Handler inner = nullptr;  // What `run` wraps, if it only sets the rounding mode.
  Flow flow = Flow::kNext;
  bool first = false;  // Of its statement: it is counted, and its guard holds for the rest.
  bool guard_negated = false;
  bool aligned = false;  // A barrier that all threads must reach as this very instruction.
  Row guard = kNoRow;
  std::array<Row, 14> rows = {};  // Results, then sources, unless the handler says otherwise.
  Row members = kNoRow;
  int32_t target = 0;
  int32_t variant = 0;        // For the handler.
  int32_t register_use = -1;  // If a `wgmma` may hold registers of its statement.
  int32_t line = 0;
  Access access;
};

// A variable in each thread's frame: `.local`, or a `.param` of a call.
struct LocalVariable {
  int32_t offset;  // From the frame's origin.
  int32_t size;
};

struct SharedVariable {
  std::string name;
  int64_t size;  // Negative for the dynamic one.
  int alignment;
  uint32_t address;
};

struct Parameter {
  int32_t place;  // A kernel's: the offset. A device function's: the index of a LocalVariable.
  int32_t size;
};

// What a function does, or any function that it calls.
struct Traits {
  bool waits = false;  // For other warps: at a barrier, or by polling memory.
  bool swaps = false;  // Has a compare-and-swap.
};

struct Function {
  std::string name;
  bool is_kernel = false;
  bool defined = false;
  std::vector<Parameter> parameters, results;
  Row return_row = kNoRow;
  std::vector<Instruction> code;  // Until linking, a call's target is the index of a function.
  int32_t entry = 0;              // In the module's code, after linking.
  // After linking, these three also cover the functions that it calls.
  std::vector<std::pair<Row, uint32_t>> constants;
  std::vector<int> shared_variables;
  Traits traits;

  // Kernels only.
  Row end_row = kFirstKernelRow;
  int32_t frame_size = 0;
  int32_t parameter_size = 0;
  int64_t static_shared_size = 0;
  int64_t max_threads = 1024;
  std::array<uint32_t, 3> required_block = {};  // Zeros if any will do.
};

struct GlobalVariable {
  std::string name;
  uint64_t address;
  int64_t size;
};

// The form of an `mma`, which is m by 8 by k: d = a * b + c.
struct MatrixProduct {
  int m, k;
  Type d, a, b, c;
  bool saturate = false;
};

// The form of a `wgmma`, which is 64 by n by 32 bytes: d = a * b + d.
struct GroupProduct {
  int n;
  Type d, a, b;
  bool saturate = false, negate = false;
  bool a_transposed = false, b_transposed = false;  // In shared memory, k is not the minor axis.
  std::vector<Row> sums;
  std::vector<Row> a_registers;  // None if A is in shared memory.
};

// The registers that one statement names.
struct RegisterUse {
  int32_t instruction = 0;  // Its first, while its function is being decoded.
  bool is_move = false;
  std::vector<Row> sources, results;
};

struct Program {
  std::string text;
  int architecture = 0;   // 80 for `.target sm_80`.
  bool specific = false;  // As in `sm_90a`: for that architecture and no later one.
  std::deque<Function> functions;
  std::vector<Instruction> code;
  std::vector<GlobalVariable> globals;
  std::vector<SharedVariable> shared_variables;
  std::vector<LocalVariable> local_variables;
  std::vector<MatrixProduct> products;
  std::vector<GroupProduct> group_products;
  std::vector<RegisterUse> register_uses;
  Row lowest_row = 0;  // Of device functions.
  int32_t lowest_frame_offset = 0;
};

}  // namespace hlocc::sim
