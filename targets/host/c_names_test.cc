#include "targets/host/c_names.h"

#include "lib/support/testing.h"

namespace hlocc {
namespace {

TEST_CASE("Any text gives a symbol that is accepted") {
  for (const char* name : {"", "-", "9", "_x", "int", "main", "tanhf", "size_t", "hlocc_pool", "t",
                           "a.t", "_t", "HLOCC_OK", "*/", "\xc3\xa9t\xc3\xa9", "a\nb"}) {
    INFO(name);
    CHECK(CheckSymbol(SafeSymbol(name)).ok());
    CHECK(IsCIdentifier(SafeParameterName(name)));
  }
}

TEST_CASE("No name of a C library is defined") {
  for (const std::string name :
       {"mmap", "pause", "clock_gettime", "environ", "a64l", "writev", "pthread_create", "rsqrt",
        "sinf128", "strlcpy", "kqueue", "isfinite"}) {
    CHECK(SafeSymbol(name) == "model_" + name);
    CHECK_FALSE(CheckSymbol(name).ok());
  }
  for (const std::string name :
       {"f", "l", "map", "paus", "clock_get", "mmapf", "predict", "advance"})
    CHECK(SafeSymbol(name) == name);
}

TEST_CASE("Good names stay as they are") {
  CHECK(SafeSymbol("ResNet_50") == "ResNet_50");
  CHECK(SafeSymbol("my-model.v2") == "my_model_v2");
  CHECK(SafeParameterName("Arg_0.1") == "Arg_0");
  CHECK(SafeParameterName("layer.bias") == "layer_bias");
}

}  // namespace
}  // namespace hlocc
