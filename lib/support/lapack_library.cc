#include "lib/support/lapack_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <string>

#include "lib/support/log.h"

namespace hlocc {
namespace {

// The optimized ones come first: the plain name is often the reference library, which is several
// times slower.
constexpr const char* kNames[] = {"libopenblas.so.0", "libflexiblas.so.3", "libmkl_rt.so.2",
                                  "liblapack.so.3",   "liblapack.so",      "liblapack.dylib"};

// OpenBLAS can be built without LAPACK, so a library must have this to count.
constexpr char kTypicalRoutine[] = "dsyevd_";

// The file behind all links, and for OpenBLAS its version and the processor that it is tuned for.
std::string Describe(void* library) {
  Dl_info info = {};
  dladdr(dlsym(library, kTypicalRoutine), &info);
  std::error_code ignored;
  std::string text = std::filesystem::weakly_canonical(info.dli_fname, ignored).string();
  if (void* config = dlsym(library, "openblas_get_config"))
    text += Format(" ({})", reinterpret_cast<const char* (*)()>(config)());
  return text;
}

absl::StatusOr<void*> Open(const char* name) {
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return UnsupportedError("{}", dlerror());
  if (dlsym(library, kTypicalRoutine) == nullptr)
    return UnsupportedError("{} has no routine {}", name, kTypicalRoutine);
  Log(Verbosity::kSteps, "LAPACK is {}", Describe(library));
  return library;
}

absl::StatusOr<void*> OpenLapack() {
  if (const char* chosen = std::getenv("HLOCC_LAPACK"); chosen != nullptr && *chosen != 0) {
    absl::StatusOr<void*> library = Open(chosen);
    if (library.ok()) return library;
    return UnsupportedError("HLOCC_LAPACK names none: {}", MessageOf(library.status()));
  }
  for (const char* name : kNames) {
    if (absl::StatusOr<void*> library = Open(name); library.ok()) return library;
  }
  return UnsupportedError("none was found; install OpenBLAS (Debian: libopenblas0)");
}

// Others in the process may use the same library, so the last to leave puts its count back.
void CountSerialUsers(int change) {
  static const absl::StatusOr<void*> get = FindLapackSymbol("openblas_get_num_threads");
  static const absl::StatusOr<void*> set = FindLapackSymbol("openblas_set_num_threads");
  static const bool is_chosen = std::getenv("OPENBLAS_NUM_THREADS") != nullptr;
  if (!get.ok() || !set.ok() || is_chosen) return;
  static std::mutex mutex;
  static int users = 0;
  static int usual = 1;
  const std::scoped_lock lock(mutex);
  if (users == 0) usual = reinterpret_cast<int (*)()>(*get)();
  users += change;
  reinterpret_cast<void (*)(int)>(*set)(users == 0 ? usual : 1);
}

}  // namespace

SerialLapack::SerialLapack() { CountSerialUsers(1); }
SerialLapack::~SerialLapack() { CountSerialUsers(-1); }

absl::StatusOr<void*> FindLapackSymbol(std::string_view symbol) {
  static const auto& library = *new absl::StatusOr<void*>(OpenLapack());
  if (!library.ok()) {
    return UnsupportedError("{} needs the system's LAPACK, and {}", symbol,
                            MessageOf(library.status()));
  }
  void* address = dlsym(*library, std::string(symbol).c_str());
  if (address == nullptr) return UnsupportedError("the system's LAPACK has no routine {}", symbol);
  return address;
}

}  // namespace hlocc
