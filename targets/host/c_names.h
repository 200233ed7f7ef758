// Names from modules and files, made fit for C and C++.
#pragma once

#include <string>
#include <string_view>

#include "lib/support/status.h"

namespace hlocc {

bool IsCIdentifier(std::string_view name);

// A parameter's name that no keyword, standard type or macro can take: "p__w__.1" gives "p_w".
std::string SafeParameterName(std::string_view name);

// A function's name that CheckSymbol accepts: "2d-conv" gives "model_2d_conv", "exp" "model_exp".
std::string SafeSymbol(std::string_view name);

// An error unless a program can define a function of this name beside the C library's.
absl::Status CheckSymbol(std::string_view name);

}  // namespace hlocc
