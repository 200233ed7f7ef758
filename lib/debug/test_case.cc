#include "lib/debug/test_case.h"

#include <limits>

#include "lib/io/array_file.h"
#include "lib/io/npz.h"
#include "lib/io/side_file.h"
#include "lib/io/zip.h"
#include "lib/support/output_file.h"
#include "lib/text/printer.h"

namespace hlocc {

std::string ArgumentsPath(const std::string& path) {
  const size_t mark = path.find_last_of("./");
  const bool has_suffix = mark != std::string::npos && path[mark] == '.' && !path.ends_with(".npz");
  return (has_suffix ? path.substr(0, mark) : path) + ".npz";
}

absl::Status Save(const TestCase& test, const std::string& path, std::string_view comment) {
  const std::vector<NamedArray> arrays = NumberArrays(Literal::Tuple(test.arguments), "arg");
  OutputSet outputs;
  HLOCC_RETURN_IF_ERROR(outputs.Add(
      path, (comment.empty() ? "" : Format("// {}\n", comment)) + PrintModule(*test.module)));
  if (IsStream(path)) return outputs.Commit();
  const std::string beside = ArgumentsPath(path);
  if (!arrays.empty()) HLOCC_RETURN_IF_ERROR(AddArrayFile(outputs, beside, arrays));
  return outputs.Commit([&] {
    if (!arrays.empty()) return CheckMayReplaceArguments(beside);
    if (IsOurFile(beside, HoldsSavedArguments)) outputs.Remove(beside);
    return absl::OkStatus();
  });
}

absl::Status SaveResults(const Literal& results, const std::string& path) {
  OutputSet outputs;
  HLOCC_RETURN_IF_ERROR(AddArrayFile(outputs, path, NumberArrays(results, "out")));
  const auto holds_results = [](std::string_view file) {
    return IsFromZipWriter(file, "out0.npy");
  };
  return outputs.Commit(
      [&] { return CheckMayReplace(path, holds_results, "save the module elsewhere"); });
}

std::optional<std::string> FirstDifference(const Literal& got, const Literal& want,
                                           const Tolerance& tolerance) {
  const std::vector<NamedArray> ours = NumberArrays(got, "out");
  const std::vector<NamedArray> theirs = NumberArrays(want, "out");
  if (ours.size() != theirs.size()) {
    return Format("the shape is {}, expected {}", got.shape(), want.shape());
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    if (const auto mismatch = DescribeMismatch(ours[i].value, theirs[i].value, tolerance)) {
      return Format("{} {}: {}", ours[i].key, ours[i].value.shape(), *mismatch);
    }
  }
  return std::nullopt;
}

Literal EdgeValues(ElementType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kReals[] = {0.0, -0.0, 1, -1, 2, 3, -7, 0.5, 0.1, kInfinity, -kInfinity, kNan};
  constexpr int64_t kCount = std::ssize(kReals) + 3;
  Literal values(Shape(type, {kCount}));
  if (IsComplex(type)) {
    for (int64_t i = 0; i < kCount; ++i) {
      values.SetComplex(i, {kReals[i % std::ssize(kReals)], kReals[i * 5 % 11]});
    }
    return values;
  }
  const uint64_t top_bit = uint64_t{1} << (BitWidth(type) - 1);
  if (IsFloat(type)) {
    for (int64_t i = 0; i < std::ssize(kReals); ++i) values.SetDouble(i, kReals[i]);
    const uint64_t exponent_unit = uint64_t{1} << GetTypeInfo(type).format.mantissa_bits;
    values.SetBits(kCount - 3, 1);                            // The smallest denormal,
    values.SetBits(kCount - 2, top_bit - exponent_unit - 1);  // the largest IEEE number,
    values.SetBits(kCount - 1, top_bit + exponent_unit);      // and the smallest normal, negated.
    return values;
  }
  const auto bits = static_cast<uint64_t>(BitWidth(type));
  const uint64_t integers[kCount] = {
      0,       1,           ~0ULL,       2,        3,
      5,       ~1ULL,       ~6ULL,       bits - 1, bits,
      top_bit, top_bit - 1, top_bit + 1, 100,      0x5A5A5A5A5A5A5A5A};
  for (int64_t i = 0; i < kCount; ++i) values.SetBits(i, integers[i]);
  return values;
}

}  // namespace hlocc
