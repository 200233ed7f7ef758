#include "lib/ir/lapack_call.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <string_view>

#include "lib/ir/lapack_workspace.h"
#include "lib/ir/op_forms.h"

namespace hlocc {
namespace {

using R = LapackRoutine;

// An array is written as its type and a letter for each size after the batch dimensions. The types
// are the routine's own (T), its real (R) and complex (C) kin, and s32 (I). The size k is
// min(m, n), p is n - 1, and any other letter takes the first size that it meets.
struct Signature {
  std::string_view name;
  std::string_view prefixes;
  LapackRoutine routine;
  std::string_view operands;
  std::string_view results;
  std::string_view modes = {};  // What `mode` may be.
};

constexpr Signature kSignatures[] = {
    {"potrf", "sdcz", R::kPotrf, "Tnn", "Tnn I"},
    {"getrf", "sdcz", R::kGetrf, "Tmn", "Tmn Ik I"},
    {"trsm", "sdcz", R::kTrsm, "Taa Tmn", "Tmn"},
    {"gtsv", "sdcz", R::kGtsv, "Tm Tm Tm Tmn", "Tm Tm Tm Tmn I"},
    {"geqrf", "sdcz", R::kGeqrf, "Tmn", "Tmn Tk"},
    {"orgqr", "sd", R::kOrgqr, "Tmn Tj", "Tmn"},
    {"ungqr", "cz", R::kOrgqr, "Tmn Tj", "Tmn"},
    {"ormqr", "sd", R::kOrmqr, "Tab Tj Tmn", "Tmn"},
    {"unmqr", "cz", R::kOrmqr, "Tab Tj Tmn", "Tmn"},
    {"syevd", "sd", R::kSyevd, "Tnn", "Tnn Rn I", "NV"},
    {"heevd", "cz", R::kSyevd, "Tnn", "Tnn Rn I", "NV"},
    {"gesdd", "sdcz", R::kGesdd, "Tmn", "Tmn Rk Tmu Tvn I", "NSA"},
    {"gesvd", "sdcz", R::kGesvd, "Tmn", "Tmn Rk Tmu Tvn I", "NSA"},
    {"geev", "sd", R::kGeev, "Tnn", "Tn Tn Cnn Cnn I"},
    {"geev", "cz", R::kGeev, "Tnn", "Tn Tnn Tnn I"},
    {"gees", "sd", R::kGees, "Tnn", "Tnn Tnn Tn Tn I I", "NV"},
    {"gees", "cz", R::kGees, "Tnn", "Tnn Tnn Tn I I", "NV"},
    {"gehrd", "sdcz", R::kGehrd, "Tnn", "Tnn Tp I"},
    {"geqp3", "sdcz", R::kGeqp3, "Tmn In", "Tmn In Tk"},
    {"sytrd", "sd", R::kSytrd, "Tnn", "Tnn Rn Rp Tp I"},
    {"hetrd", "cz", R::kSytrd, "Tnn", "Tnn Rn Rp Tp I"},
};

// These have no letter for the type in their names, and one name for real and complex matrices.
constexpr std::string_view kCusolverNames[] = {"potrf", "getrf", "geqrf", "orgqr", "ormqr"};
constexpr std::string_view kPivotsTarget = "cu_lu_pivots_to_permutation";
constexpr Signature kPivotsSignature = {"", "", R::kPivotsToPermutation, "Ij", "Im"};

constexpr std::string_view kPrefixes = "sdcz";
constexpr ElementType kTypes[] = {ElementType::kF32, ElementType::kF64, ElementType::kC64,
                                  ElementType::kC128};

std::vector<std::string_view> Words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  for (size_t end = 0, begin; (begin = text.find_first_not_of(separators, end)) != text.npos;) {
    end = text.find_first_of(separators, begin);
    words.push_back(text.substr(begin, end - begin));
  }
  return words;
}

class CallParser {
 public:
  CallParser(const Instruction& inst, const Signature& signature, char prefix)
      : inst_(inst), signature_(signature), target_(inst.Get(attr::kCustomCallTarget)) {
    call_.routine = signature.routine;
    call_.symbol = Format("{}{}_", prefix, signature.name);
    call_.type = kTypes[kPrefixes.find(prefix)];
    call_.is_transposed = !inst.Has(attr::kOperandLayoutConstraints);
  }

  absl::StatusOr<LapackCall> Parse() {
    std::vector<Shape> operands;
    for (const Instruction* operand : inst_.operands()) operands.push_back(operand->shape());
    HLOCC_RETURN_IF_ERROR(Match("operand", signature_.operands, operands, call_.operand_is_matrix));
    HLOCC_RETURN_IF_ERROR(CheckLayouts());
    call_.batch = Product(batch_);
    call_.n = sizes_['n'];
    if (call_.routine == R::kPivotsToPermutation && inst_.rank() > 0) {
      sizes_['m'] = inst_.dims().back();
    }
    call_.m = sizes_.contains('m') ? sizes_['m'] : call_.n;
    if (call_.routine == R::kOrgqr || call_.routine == R::kOrmqr) call_.reflectors = sizes_['j'];
    HLOCC_RETURN_IF_ERROR(ReadOptions());
    const int64_t k = sizes_['k'] = std::min(call_.m, call_.n);
    sizes_['p'] = std::max<int64_t>(call_.n - 1, 0);
    if (call_.mode != 'N') {
      sizes_['u'] = call_.mode == 'A' ? call_.m : k;
      sizes_['v'] = call_.mode == 'A' ? call_.n : k;
    }
    const Shape& result = inst_.shape();
    HLOCC_RETURN_IF_ERROR(Match("result", signature_.results,
                                result.is_tuple() ? result.elements() : std::span(&result, 1),
                                call_.result_is_matrix));
    if (!SizesAgree()) {
      return Error("the sizes of the operands of {} do not fit each other or its options", target_);
    }
    if (!call_.is_built_in()) {
      const LapackWorkspace needed(call_);
      if (std::max({needed.work, needed.real_work, needed.integer_work}) > INT32_MAX) {
        return LimitError(
            "{} of a {} by {} matrix needs a workspace too large for LAPACK's 32-bit sizes",
            target_, call_.m, call_.n);
      }
    }
    return call_;
  }

 private:
  ElementType TypeOf(char letter) const {
    const ElementType real = ComponentType(call_.type);
    if (letter == 'C') return real == ElementType::kF32 ? ElementType::kC64 : ElementType::kC128;
    return letter == 'I' ? ElementType::kS32 : letter == 'R' ? real : call_.type;
  }

  absl::Status Match(std::string_view role, std::string_view patterns,
                     std::span<const Shape> shapes, std::vector<bool>& is_matrix) {
    const std::vector<std::string_view> arrays = Words(patterns, " ");
    if (arrays.size() != shapes.size()) {
      return Error("{} has {} {}(s), but needs {}", target_, shapes.size(), role, arrays.size());
    }
    for (size_t i = 0; i < arrays.size(); ++i) {
      std::string letters(arrays[i].substr(1));
      is_matrix.push_back(letters.size() == 2);
      if (call_.is_transposed) std::ranges::reverse(letters);
      const Dims& dims = shapes[i].dims();
      const int64_t batch_rank = shapes[i].rank() - std::ssize(letters);
      if (batch_rank < 0) {
        return Error("{} {} of {} is {}, but needs at least {} dimension(s)", role, i, target_,
                     shapes[i], letters.size());
      }
      if (sizes_.empty()) batch_.assign(dims.begin(), dims.begin() + batch_rank);
      Dims wanted = batch_;
      for (int64_t d = 0; d < std::ssize(letters); ++d) {
        wanted.push_back(sizes_.try_emplace(letters[d], dims[batch_rank + d]).first->second);
        if (wanted.back() > std::numeric_limits<int32_t>::max()) {
          return LimitError("{} {} of {} is too large for LAPACK's 32-bit sizes", role, i, target_);
        }
      }
      if (const Shape shape(TypeOf(arrays[i][0]), wanted); shapes[i] != shape) {
        return Error("{} {} of {} is {}, but must be {}", role, i, target_, shapes[i], shape);
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckLayouts() const {
    const std::vector<Shape>& layouts = inst_.Get(attr::kOperandLayoutConstraints);
    for (size_t i = 0; i < layouts.size(); ++i) {
      Dims order = Iota(layouts[i].rank());
      if (call_.operand_is_matrix[i]) std::swap(order[order.size() - 2], order.back());
      if (PhysicalOrder(layouts[i]) == order) continue;
      return Error("operand {} of {} is laid out as {}, but LAPACK reads matrices by columns", i,
                   target_, layouts[i].ToString(/*with_layout=*/true));
    }
    return absl::OkStatus();
  }

  // The config reads `{uplo = 76 : ui8, left = true}`.
  absl::StatusOr<int32_t> Number(std::string_view key) const {
    const std::vector<std::string_view> words =
        Words(inst_.Get(attr::kBackendConfig), "{}=:, \t\n");
    if (const int64_t at = IndexOf(words, key); at >= 0 && at + 1 < std::ssize(words)) {
      const std::string_view text = words[at + 1];
      int32_t value = text == "true" ? 1 : 0;
      if (text == "true" || text == "false") return value;
      if (std::from_chars(text.begin(), text.end(), value).ec == std::errc()) return value;
    }
    return Error("{} needs a number for `{}` in its backend_config", target_, key);
  }

  absl::Status Letter(std::string_view key, std::string_view allowed, char& letter) const {
    HLOCC_ASSIGN_OR_RETURN(const int32_t code, Number(key));
    if (!Contains(allowed, code)) {
      return Error("`{}` of {} is {}, but must be the code of one of the letters {}", key, target_,
                   code, allowed);
    }
    letter = static_cast<char>(code);
    return absl::OkStatus();
  }

  absl::Status ReadOptions() {
    if (!signature_.modes.empty()) {
      HLOCC_RETURN_IF_ERROR(Letter("mode", signature_.modes, call_.mode));
    }
    switch (call_.routine) {
      case R::kPotrf: {
        if (inst_.Has(attr::kLower)) {  // As passes say it.
          call_.uplo = inst_.Get(attr::kLower) ? 'L' : 'U';
          return absl::OkStatus();
        }
        if (!target_.starts_with("cusolver_")) return Letter("uplo", "LU", call_.uplo);
        HLOCC_ASSIGN_OR_RETURN(const int32_t lower, Number("lower"));
        call_.uplo = lower != 0 ? 'L' : 'U';
        return absl::OkStatus();
      }
      case R::kTrsm:
        HLOCC_RETURN_IF_ERROR(Letter("side", "LR", call_.side));
        HLOCC_RETURN_IF_ERROR(Letter("trans_x", "NTC", call_.trans));
        HLOCC_RETURN_IF_ERROR(Letter("diag", "NU", call_.diag));
        [[fallthrough]];
      case R::kSyevd:
      case R::kSytrd:
        return Letter("uplo", "LU", call_.uplo);
      case R::kOrmqr: {
        HLOCC_ASSIGN_OR_RETURN(const int32_t left, Number("left"));
        HLOCC_ASSIGN_OR_RETURN(const int32_t transpose, Number("transpose"));
        call_.side = left != 0 ? 'L' : 'R';
        call_.trans = transpose == 0 ? 'N' : IsComplex(call_.type) ? 'C' : 'T';
        return absl::OkStatus();
      }
      case R::kGeev:
        HLOCC_RETURN_IF_ERROR(Letter("compute_left", "NV", call_.compute_left));
        return Letter("compute_right", "NV", call_.compute_right);
      case R::kGees: {
        char sort;
        return Letter("sort", "N", sort);
      }
      case R::kGehrd: {
        HLOCC_ASSIGN_OR_RETURN(call_.low, Number("low"));
        HLOCC_ASSIGN_OR_RETURN(call_.high, Number("high"));
        return absl::OkStatus();
      }
      default:
        return absl::OkStatus();
    }
  }

  // LAPACK ends the process on a bad argument, so every one is checked here.
  bool SizesAgree() {
    const int64_t m = call_.m;
    const int64_t n = call_.n;
    const int64_t order = call_.side == 'L' ? m : n;
    switch (call_.routine) {
      case R::kTrsm:
        return sizes_['a'] == order;
      case R::kOrgqr:
        return sizes_['j'] <= n && n <= m;
      case R::kOrmqr:
        return sizes_['a'] == order && sizes_['j'] <= std::min(order, sizes_['b']);
      case R::kPivotsToPermutation:
        return sizes_['j'] <= m;
      case R::kGehrd:
        return n == 0 || (1 <= call_.low && call_.low <= call_.high && call_.high <= n);
      default:
        return true;
    }
  }

  const Instruction& inst_;
  const Signature& signature_;
  std::string_view target_;
  LapackCall call_;
  Dims batch_;
  std::map<char, int64_t> sizes_;
};

absl::StatusOr<LapackCall> ParseCusolverCall(const Instruction& call, std::string_view target) {
  for (const Signature& signature : kSignatures) {
    if (!Contains(kCusolverNames, signature.name) ||
        target != Format("cusolver_{}_ffi", signature.name)) {
      continue;
    }
    const int64_t type = call.operand_count() == 0 ? -1 : IndexOf(kTypes, call.operand(0)->type());
    if (type < 0) return Error("{} needs matrices of f32, f64, c64 or c128", target);
    return CallParser(call, signature, kPrefixes[type]).Parse();
  }
  return UnsupportedError(
      "{} is not supported; of cuSOLVER, hlocc runs cusolver_*_ffi for {}. Export the module for "
      "the CPU: its lapack_*_ffi calls run on every target",
      target, fmt::join(kCusolverNames, ", "));
}

absl::StatusOr<LapackCall> Parse(const Instruction& call) {
  const std::string& target = call.Get(attr::kCustomCallTarget);
  if (target == kPivotsTarget) return CallParser(call, kPivotsSignature, kPrefixes[0]).Parse();
  if (target.starts_with("cusolver_")) return ParseCusolverCall(call, target);
  for (const Signature& signature : kSignatures) {
    for (const char prefix : signature.prefixes) {
      if (target != Format("lapack_{}{}_ffi", prefix, signature.name)) continue;
      return CallParser(call, signature, prefix).Parse();
    }
  }
  if (target.ends_with("_ffi"))
    return UnsupportedError("hlocc does not know the LAPACK routine {}", target);
  return UnsupportedError(
      "{} has the calling convention of an old jaxlib; export the module again with a JAX that "
      "emits lapack_*_ffi",
      target);
}

}  // namespace

absl::StatusOr<LapackCall> ParseLapackCall(const Instruction& call) {
  absl::StatusOr<LapackCall> parsed = Parse(call);
  return parsed.ok() ? parsed : Locate(parsed.status(), call.location());
}

// An array by rows is its transpose by columns, so an op has its triangles and its sides exchanged.
LapackCall AsLapackCall(const Instruction& inst) {
  if (inst.Is(Opcode::kCustomCall)) return ParseLapackCall(inst).value();
  const Transposition op = inst.Get(attr::kTransposeA);
  return {.routine = inst.Is(Opcode::kCholesky) ? R::kPotrf : R::kTrsm,
          .type = inst.type(),
          .is_transposed = true,
          .operand_is_matrix = std::vector<bool>(inst.operand_count(), true),
          .result_is_matrix = {true},
          .batch = Product(std::span(inst.dims()).first(inst.rank() - 2)),
          .m = inst.dims()[inst.rank() - 1],
          .n = inst.dims()[inst.rank() - 2],
          .uplo = inst.Get(attr::kLower) ? 'U' : 'L',
          .side = inst.Get(attr::kLeftSide) ? 'R' : 'L',
          .trans = op == Transposition::kAdjoint     ? 'C'
                   : op == Transposition::kTranspose ? 'T'
                                                     : 'N',
          .diag = inst.Get(attr::kUnitDiagonal) ? 'U' : 'N'};
}

char LapackPrefix(ElementType type) { return kPrefixes[IndexOf(kTypes, type)]; }

}  // namespace hlocc
