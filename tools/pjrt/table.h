// The table of functions that the plug-in hands out. Each file fills in its own:
//
//   table.Define(Buffer_IsOnCpu, [](Query<Array, bool>& query) { query.value = true; });
//
// A function returns nothing or a status, and its exceptions become errors. One that nobody defines
// answers "unimplemented", with its name.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "lib/support/refusal.h"
#include "tools/pjrt/c_api.h"

namespace hlocc::pjrt {

enum EntryPoint : uint8_t {
#define HLOCC_PJRT(name) name,
#include "tools/pjrt/entry_points.def"
#undef HLOCC_PJRT
  kEntryPointCount,
};

using Function = ApiError* (*)(Arguments*);

// Only for its type.
template <typename Lambda, typename Result, typename Parameter>
Parameter& ParameterOf(Result (Lambda::*)(Parameter&) const);

template <typename Lambda>
Function Wrap(Lambda) {
  return [](Arguments* arguments) -> ApiError* {
    auto& own = static_cast<decltype(ParameterOf(&Lambda::operator()))>(*arguments);
    try {
      if constexpr (std::is_void_v<decltype(Lambda()(own))>) {
        return Lambda()(own), nullptr;
      } else {
        return NewError(Lambda()(own));
      }
    } catch (const Refusal& refusal) {
      return NewError(refusal.status);
    } catch (const std::exception& exception) {
      return NewError(StatusOfException(exception));
    }
  };
}

class Table {
 public:
  Table();

  template <typename Lambda>
  void Define(EntryPoint name, Lambda lambda) {
    functions_[name] = Wrap(lambda);
  }

  template <typename... Functions>
  void Extend(Extension::Type type, Functions... functions) {
    struct Whole : Extension {
      std::array<Function, sizeof...(Functions)> functions;
    };
    extensions_ = new Whole{{sizeof(Whole), type, extensions_}, {functions...}};
  }

 private:
  [[maybe_unused]] size_t struct_size_ = sizeof(Table);
  const Extension* extensions_ = nullptr;
  [[maybe_unused]] struct : Arguments {
    int32_t major = 0;
    int32_t minor = 115;
  } version_ = {{sizeof version_}};
  std::array<Function, kEntryPointCount> functions_;
};

// For an extension's function that hlocc lacks.
ApiError* Unimplemented(Arguments* arguments);

Lent Lend(std::string bytes);
NamedValue Named(std::string_view name, std::span<const int64_t> values);
NamedValue Named(std::string_view name, float value);

// Strings that last, in the form that PJRT wants.
class TextList {
 public:
  TextList() = default;
  TextList(const TextList&) = delete;
  void Add(std::string text);
  Texts texts() const { return {data_.size(), data_.data(), sizes_.data()}; }

 private:
  std::deque<std::string> strings_;
  std::vector<const char*> data_;
  std::vector<size_t> sizes_;
};

void DefineArrays(Table& table);
void DefineClient(Table& table);
void DefineEvents(Table& table);
void DefineExecutables(Table& table);
void DefineExecution(Table& table);
void DefineLayouts(Table& table);

}  // namespace hlocc::pjrt
