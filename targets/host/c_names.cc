#include "targets/host/c_names.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/TargetLibraryInfo.h>

#include "lib/support/diagnostic.h"
#include "targets/host/libc_names.h"

namespace hlocc {
namespace {

// The keywords of C and C++, and the lower-case macros of their libraries and of common systems.
constexpr std::string_view kReservedWords =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class"
    " co_await co_return co_yield compl complex concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum errno explicit"
    " export extern false far float for friend goto i386 if imaginary inline int interface linux"
    " long math_errhandling mutable namespace near new noexcept noreturn not not_eq nullptr "
    "offsetof"
    " operator or or_eq private protected public register reinterpret_cast requires restrict return"
    " short signed sizeof small static static_assert static_cast stderr stdin stdout struct switch"
    " template this thread_local throw true try typedef typeid typename typeof typeof_unqual union"
    " unix unsigned using virtual void volatile while xor xor_eq ";

// Names that a program, C++, Windows or an old C library defines.
constexpr std::string_view kOtherGlobals = " NULL main rand_s std step ";

bool IsReserved(std::string_view name) {
  return IsListed(kReservedWords, name) || name.ends_with("_t") || name.starts_with("_") ||
         llvm::StringRef(name).starts_with_insensitive("hlocc_");
}

// LLVM emits calls to the ones that it knows, and the function would call itself instead.
bool IsLibraryFunction(std::string_view name) {
  static const llvm::TargetLibraryInfoImpl library(llvm::Triple("x86_64-linux-gnu"));
  llvm::LibFunc function;
  return IsListed(kOtherGlobals, name) || IsLibcName(name) || library.getLibFunc(name, function);
}

// The runs of ASCII letters and digits, with one underscore between each two.
std::string JoinWords(std::string_view text) {
  std::string name;
  bool gap = false;
  for (char c : text) {
    if (llvm::isAlnum(c)) {
      if (gap && !name.empty()) name += '_';
      name += c;
    }
    gap = !llvm::isAlnum(c);
  }
  return name;
}

}  // namespace

bool IsCIdentifier(std::string_view name) {
  return !name.empty() && !llvm::isDigit(name[0]) &&
         llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

std::string SafeParameterName(std::string_view name) {
  const auto [stem, suffix] = llvm::StringRef(name).rsplit('.');
  const std::string safe = JoinWords(llvm::all_of(suffix, llvm::isDigit) ? stem.str() : name);
  if (safe.empty()) return "arg";
  if (!IsCIdentifier(safe) || llvm::StringRef(safe).starts_with_insensitive("hlocc_"))
    return "arg_" + safe + "_";
  return IsReserved(safe) || safe == "NULL" ? safe + "_" : safe;
}

std::string SafeSymbol(std::string_view name) {
  if (CheckSymbol(name).ok()) return std::string(name);
  const std::string words = JoinWords(name);
  if (words.empty()) return "model";
  for (const std::string& symbol : {words, "model_" + words}) {
    if (CheckSymbol(symbol).ok()) return symbol;
  }
  return "model_" + words + "_";
}

absl::Status CheckSymbol(std::string_view name) {
  if (!IsCIdentifier(name)) return Error("the name '{}' is not a C identifier", Printable(name));
  if (IsReserved(name) || IsLibraryFunction(name)) {
    return Error("the name '{}' is reserved in C or C++, or is in their libraries", name);
  }
  return absl::OkStatus();
}

}  // namespace hlocc
