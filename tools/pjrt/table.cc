#include "tools/pjrt/table.h"

namespace hlocc::pjrt {
namespace {

constexpr ApiError::Methods kErrorMethods = {
    .struct_size = sizeof(ApiError::Methods),
    .instance_size = sizeof(ApiError),
    .destroy = [](ApiError* error) { delete error; },
    .message =
        [](const ApiError* error, const char** text, size_t* size) {
          *text = error->status.message().data();
          *size = error->status.message().size();
        },
    .code = [](const ApiError* error) { return error->status.code(); },
    .for_each_payload = [](const ApiError*, void*, void*) {},
};

void DefineErrors(Table& table) {
  table.Define(Error_Destroy, [](On<ApiError>& error) { delete error.self; });
  table.Define(Error_Message,
               [](Query<ApiError, Text>& query) { query.value = query.self->status.message(); });
  table.Define(Error_GetCode, [](Query<ApiError, absl::StatusCode>& query) {
    query.value = query.self->status.code();
  });
  table.Define(Error_ForEachPayload, [](Arguments&) {});
}

void DefinePlugin(Table& table) {
  table.Define(Plugin_Initialize, [](Arguments&) {});
  struct Attributes : Arguments {
    List<NamedValue> values;
  };
  // JAX writes a program in the older of its own version of StableHLO and the current one here.
  table.Define(Plugin_Attributes, [](Attributes& attributes) {
    static constexpr int64_t kCurrent[] = {1, 27, 0}, kOldest[] = {1, 0, 0};
    static const std::array values = {Named("stablehlo_current_version", kCurrent),
                                      Named("stablehlo_minimum_version", kOldest)};
    attributes.values = values;
  });
}

}  // namespace

ApiError* NewError(absl::Status status) {
  return status.ok() ? nullptr : new ApiError{&kErrorMethods, std::move(status)};
}

ApiError* Unimplemented(Arguments*) {
  return NewError(UnsupportedError("hlocc lacks a function of one of PJRT's extensions"));
}

Table::Table()
    : functions_{
#define HLOCC_PJRT(name) \
  [](Arguments*) { return NewError(absl::UnimplementedError("hlocc has no PJRT_" #name)); },
#include "tools/pjrt/entry_points.def"
#undef HLOCC_PJRT
      } {
  for (const auto define : {DefineErrors, DefinePlugin, DefineEvents, DefineClient, DefineArrays,
                            DefineLayouts, DefineExecutables, DefineExecution}) {
    define(*this);
  }
}

Lent Lend(std::string bytes) {
  auto* owner = new std::string(std::move(bytes));
  return {*owner, owner, [](void* lent) { delete static_cast<std::string*>(lent); }};
}

NamedValue Named(std::string_view name, std::span<const int64_t> values) {
  return {{sizeof(NamedValue)},
          name,
          NamedValue::kInt64List,
          {.pointer = values.data()},
          values.size()};
}

NamedValue Named(std::string_view name, float value) {
  return {{sizeof(NamedValue)}, name, NamedValue::kFloat, {.real = value}, 1};
}

void TextList::Add(std::string text) {
  data_.push_back(strings_.emplace_back(std::move(text)).c_str());
  sizes_.push_back(strings_.back().size());
}

}  // namespace hlocc::pjrt

extern "C" [[gnu::visibility("default")]] const void* GetPjrtApi() {
  static const auto* const table = new hlocc::pjrt::Table;
  return table;
}
