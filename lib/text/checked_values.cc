#include "lib/text/checked_values.h"

#include <cmath>

#include "lib/ir/result_accuracy.h"
#include "lib/support/diagnostic.h"
#include "lib/text/attribute_parser.h"
#include "lib/text/literal_parser.h"
#include "lib/text/shape_parser.h"

namespace hlocc {
namespace {

// `{atol=0,rtol=1e-6,ulps=2}`
Tolerance ParseTolerance(Lexer& lexer) {
  constexpr std::string_view kFields[] = {"atol", "rtol", "ulps"};
  Tolerance tolerance;
  ParseFields(lexer, [&](std::string_view key) {
    if (!Contains(kFields, key)) {
      lexer.Fail(lexer.Of(key), "a tolerance has no field '{}'{}", key, DidYouMean(key, kFields));
    }
    const Location location = lexer.Here();
    const double value = ParseFloat(lexer);
    if (!(value >= 0)) lexer.Fail(location, "'{}' is 0 or more, not {}", key, value);
    if (key == "atol") tolerance.atol = value;
    if (key == "rtol") tolerance.rtol = value;
    if (key == "ulps") tolerance.ulps = std::trunc(value);
  });
  return tolerance;
}

// `{mode=highest}` or `{tolerance={...}}`
std::string ParseAccuracy(Lexer& lexer) {
  lexer.Expect('{');
  constexpr std::string_view kForms[] = {"mode", "tolerance"};
  const bool is_mode = ParseKeyword(lexer, kForms, "result_accuracy").index == 0;
  lexer.Expect('=');
  std::string text = is_mode ? Format("{{mode={}}}", ParseKeyword<AccuracyMode>(lexer, "mode"))
                             : AccuracyText(ParseTolerance(lexer));
  lexer.Expect('}');
  return text;
}

// `{0}: (1, {})`
void SkipAlias(Lexer& lexer) {
  ParseIntList(lexer);
  lexer.Expect(':');
  lexer.Expect('(');
  lexer.Int();
  lexer.Expect(',');
  ParseIntList(lexer);
  lexer.Expect(')');
}

}  // namespace

std::optional<std::string> ParseCheckedValue(Lexer& lexer, AttrId id) {
  const int64_t start = lexer.offset();
  switch (id) {
    case AttrId::kResultAccuracy:
      return ParseAccuracy(lexer);
    case AttrId::kOutputToOperandAliasing:
      lexer.List('{', '}', [&] { SkipAlias(lexer); });
      return std::string(lexer.Since(start));
    case AttrId::kParameterReplication:
      lexer.List('{', '}', [&] { lexer.Bool(); });
      return std::string(lexer.Since(start));
    default:
      return std::nullopt;
  }
}

}  // namespace hlocc
