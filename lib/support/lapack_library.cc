#include "lib/support/lapack_library.h"

#include <dlfcn.h>

#include <string>

namespace hlocc {
namespace {

void* OpenLapack() {
  for (const char* name :
       {"liblapack.so.3", "libopenblas.so.0", "liblapack.so", "liblapack.dylib"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<void*> FindLapackSymbol(std::string_view symbol) {
  static void* const library = OpenLapack();
  if (library == nullptr) {
    return UnsupportedError(
        "{} needs the system's LAPACK, and liblapack.so.3 was not found; install liblapack-dev or "
        "OpenBLAS",
        symbol);
  }
  void* address = dlsym(library, std::string(symbol).c_str());
  if (address == nullptr) return UnsupportedError("the system's LAPACK has no routine {}", symbol);
  return address;
}

}  // namespace hlocc
