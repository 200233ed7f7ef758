#include "lib/text/attribute_parser.h"

#include <absl/strings/ascii.h>

#include <charconv>
#include <cmath>

#include "lib/support/diagnostic.h"
#include "lib/text/device_text.h"
#include "lib/text/literal_parser.h"
#include "lib/text/metadata_text.h"
#include "lib/text/plan_text.h"
#include "lib/text/shape_parser.h"
#include "lib/text/sharding_text.h"

namespace hlocc {
namespace {

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

template <typename Parse>
auto ParseBracedList(Lexer& lexer, Parse parse_item) {
  std::vector<decltype(parse_item())> items;
  lexer.List('{', '}', [&] { items.push_back(parse_item()); });
  return items;
}

// `1_2x3_4`: a group for each dimension, each of `least` to `most` integers.
std::vector<Dims> ParseGroups(Lexer& lexer, size_t least, size_t most, std::string_view what) {
  const std::string_view text = lexer.PeekAtom();
  std::vector<Dims> groups;
  for (std::string_view group : Split(text, 'x')) {
    Dims& values = groups.emplace_back();
    for (std::string_view number : Split(group, '_')) {
      const char* end = number.data() + number.size();
      const auto [stop, error] = std::from_chars(number.data(), end, values.emplace_back());
      if (error != std::errc() || stop != end) lexer.Expected(what);
    }
    if (values.size() < least || values.size() > most) lexer.Expected(what);
    values.resize(most);
  }
  lexer.Take(text.size());
  return groups;
}

std::vector<PadDim> ParsePadding(Lexer& lexer) {
  std::vector<PadDim> padding;
  if (!IsDigit(lexer.Peek()) && lexer.Peek() != '-' && lexer.Peek() != '{') return padding;
  for (const Dims& group : ParseGroups(lexer, 2, 3, "padding such as 1_1x0_2_1")) {
    padding.push_back({group[0], group[1], group[2]});
  }
  return padding;
}

SliceDim ParseSliceDim(Lexer& lexer) {
  SliceDim slice;
  lexer.Expect('[');
  slice.start = lexer.Int();
  lexer.Expect(':');
  slice.limit = lexer.Int();
  if (lexer.Accept(':')) slice.stride = lexer.Int();
  lexer.Expect(']');
  return slice;
}

std::vector<WindowDim> ParseWindow(Lexer& lexer) {
  constexpr std::string_view kFields[] = {"size",       "stride",     "pad",
                                          "lhs_dilate", "rhs_dilate", "rhs_reversal"};
  const Location location = lexer.Here();
  std::vector<WindowDim> window;
  std::vector<std::string_view> seen;
  ParseFields(lexer, [&](std::string_view key) {
    if (!Contains(kFields, key)) {
      lexer.Fail(lexer.Of(key), "a window has no field '{}'{}", key, DidYouMean(key, kFields));
    }
    if (Contains(seen, key)) lexer.Fail(lexer.Of(key), "'{}' is given twice", key);
    const std::vector<Dims> groups = key == "pad"
                                         ? ParseGroups(lexer, 2, 2, "padding such as 1_1x0_2")
                                         : ParseGroups(lexer, 1, 1, "sizes such as 3x3");
    if (!seen.empty() && groups.size() != window.size()) {
      lexer.Fail(lexer.Of(key), "'{}' has {} dimension(s), but '{}' has {}", key, groups.size(),
                 seen[0], window.size());
    }
    seen.push_back(key);
    window.resize(groups.size());
    for (size_t i = 0; i < groups.size(); ++i) {
      WindowDim& w = window[i];
      if (key == "size") w.size = groups[i][0];
      if (key == "stride") w.stride = groups[i][0];
      if (key == "pad") std::tie(w.pad_low, w.pad_high) = std::pair(groups[i][0], groups[i][1]);
      if (key == "lhs_dilate") w.base_dilation = groups[i][0];
      if (key == "rhs_dilate") w.window_dilation = groups[i][0];
      if (key == "rhs_reversal") w.reversed = groups[i][0] != 0;
    }
  });
  if (!seen.empty() && !Contains(seen, "size")) lexer.Fail(location, "this window has no 'size'");
  return window;
}

// One of the three parts of `b01f_01io->b01f`, which has `letters` and digits from 0, once each.
void ParseLabels(Lexer& lexer, std::string_view text, std::string_view letters, int64_t& first,
                 int64_t& second, Dims& spatial) {
  const auto position = [&](char label) { return IndexOf(text, label); };
  first = position(letters[0]);
  second = position(letters[1]);
  for (char digit = '0'; digit <= '9' && position(digit) >= 0; ++digit) {
    spatial.push_back(position(digit));
  }
  if (first < 0 || second < 0 ||
      std::ssize(text) != 2 + std::ssize(spatial) + std::ranges::count(text, '?')) {
    lexer.Fail(lexer.Of(text), "the labels '{}' need '{}', '{}' and digits from 0, once each", text,
               letters[0], letters[1]);
  }
}

ConvLabels ParseConvLabels(Lexer& lexer) {
  const auto next = [&] {
    return lexer.Rest().substr(0, std::strspn(lexer.Rest().data(), "?_0123456789bfio"));
  };
  const std::vector<std::string_view> operands = Split(next(), '_');
  ConvLabels labels;
  if (operands.size() != 2 || !lexer.Rest().substr(next().size()).starts_with("->")) {
    lexer.Expected("labels such as b01f_01io->b01f");
    return labels;
  }
  lexer.Take(next().size() + 2);
  ParseLabels(lexer, operands[0], "bf", labels.input_batch, labels.input_feature,
              labels.input_spatial);
  ParseLabels(lexer, operands[1], "io", labels.kernel_input_feature, labels.kernel_output_feature,
              labels.kernel_spatial);
  ParseLabels(lexer, lexer.Take(next().size()), "bf", labels.output_batch, labels.output_feature,
              labels.output_spatial);
  return labels;
}

// `{atol=0,rtol=1e-6,ulps=2}`
ResultAccuracy::Tolerance ParseTolerance(Lexer& lexer) {
  constexpr std::string_view kFields[] = {"atol", "rtol", "ulps"};
  ResultAccuracy::Tolerance tolerance;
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
ResultAccuracy ParseAccuracy(Lexer& lexer) {
  constexpr std::string_view kForms[] = {"mode", "tolerance"};
  ResultAccuracy accuracy;
  lexer.Expect('{');
  if (lexer.Accept('}')) return accuracy;
  const bool is_mode = ParseKeyword(lexer, kForms, "result_accuracy").index == 0;
  lexer.Expect('=');
  if (is_mode) {
    accuracy.mode = ParseKeyword<AccuracyMode>(lexer, "mode");
  } else {
    accuracy.tolerance = ParseTolerance(lexer);
  }
  lexer.Expect('}');
  return accuracy;
}

// `{0}: (1, {})`
OperandAlias ParseOperandAlias(Lexer& lexer) {
  OperandAlias alias = {.output_index = ParseIntList(lexer)};
  lexer.Expect(':');
  lexer.Expect('(');
  alias.operand = lexer.Int();
  lexer.Expect(',');
  alias.operand_index = ParseIntList(lexer);
  lexer.Expect(')');
  return alias;
}

// Old text has `sharding={}` on an array, for no sharding.
std::optional<AttrValue> ParseShardingOf(Lexer& lexer, const Shape& result) {
  Sharding sharding = ParseSharding(lexer);
  if (sharding.kind == ShardingKind::kTuple && sharding.elements.empty() && !result.is_tuple()) {
    return std::nullopt;
  }
  return Shared(std::move(sharding));
}

std::string ParseRaw(Lexer& lexer, AttrId id) {
  const int64_t start = lexer.offset();
  if (id == AttrId::kParameterReplication) {
    lexer.List('{', '}', [&] { lexer.Bool(); });
  } else {
    lexer.Balanced('{', '}');
  }
  return std::string(lexer.Since(start));
}

}  // namespace

std::optional<AttrId> FindAttribute(Opcode opcode, std::string_view name) {
  const std::span<const AttrInfo> all = AllAttributes();
  for (size_t i = 0; IsCommonAttribute(all[i].id); ++i) {
    if (all[i].name == name) return all[i].id;
  }
  for (const AttrSpec& spec : GetOpInfo(opcode).attributes) {
    if (GetAttrInfo(spec.id).name == name) return spec.id;
  }
  return std::nullopt;
}

std::optional<AttrValue> ParseAttributeValue(Lexer& lexer, AttrId id, const Shape& result,
                                             absl::FunctionRef<Computation*()> parse_computation) {
  const AttrInfo& info = GetAttrInfo(id);
  switch (info.syntax) {
    case AttrSyntax::kInt:
    case AttrSyntax::kCount:
      return lexer.Int();
    case AttrSyntax::kBool:
    case AttrSyntax::kTrueBool:
      return lexer.Bool();
    case AttrSyntax::kFloat:
      return ParseFloat(lexer);
    case AttrSyntax::kKeyword:
      return ParseKeyword(lexer, info.keywords, info.name);
    case AttrSyntax::kPrecisions:
      return ParseBracedList(lexer, [&] { return ParseKeyword<Precision>(lexer, info.name); });
    case AttrSyntax::kString:
      if (id != AttrId::kBackendConfig || lexer.Peek() != '{') return lexer.String();
      return std::string(lexer.Balanced('{', '}', /*has_comments=*/false));
    case AttrSyntax::kRaw:
      return ParseRaw(lexer, id);
    case AttrSyntax::kIntList:
      return ParseIntList(lexer);
    case AttrSyntax::kIntLists:
      return ParseBracedList(lexer, [&] { return ParseIntList(lexer); });
    case AttrSyntax::kSlice:
      return ParseBracedList(lexer, [&] { return ParseSliceDim(lexer); });
    case AttrSyntax::kPadding:
      return ParsePadding(lexer);
    case AttrSyntax::kWindow:
      return ParseWindow(lexer);
    case AttrSyntax::kConvLabels:
      return ParseConvLabels(lexer);
    case AttrSyntax::kAccuracy:
      return ParseAccuracy(lexer);
    case AttrSyntax::kOperandAliases:
      return ParseBracedList(lexer, [&] { return ParseOperandAlias(lexer); });
    case AttrSyntax::kDeviceGroups:
      return Shared(ParseDeviceGroups(lexer));
    case AttrSyntax::kSharding:
      return ParseShardingOf(lexer, result);
    case AttrSyntax::kProvenance:
      return Shared(ParseMetadata(lexer));
    case AttrSyntax::kShape:
      return ShapeParser(lexer).Parse();
    case AttrSyntax::kShapeList:
      return ParseBracedList(lexer, [&] { return ShapeParser(lexer).Parse(); });
    case AttrSyntax::kLiteral:
      return ParseShapedLiteral(lexer);
    case AttrSyntax::kPlan:
      return Shared(ParsePlan(lexer));
    case AttrSyntax::kComputation:
      return parse_computation();
    case AttrSyntax::kComputationList:
      return ParseBracedList(lexer, parse_computation);
  }
  HLOCC_FAIL("'{}' has no syntax", info.name);
}

Keyword ParseKeyword(Lexer& lexer, std::span<const std::string_view> words,
                     std::string_view attribute) {
  const std::string_view word = lexer.PeekWord();
  for (size_t i = 0; i < words.size() && !word.empty(); ++i) {
    if (std::ranges::equal(word, words[i], {}, absl::ascii_tolower, absl::ascii_tolower)) {
      lexer.Take(word.size());
      return {static_cast<uint8_t>(i)};
    }
  }
  std::vector<std::string_view> spelled(words.begin(), words.end());
  std::erase(spelled, "");
  lexer.Expected(Format("one of {} for '{}'", fmt::join(spelled, ", "), attribute));
  return {};
}

void SkipValue(Lexer& lexer) {
  if (lexer.Peek() == '"') return lexer.SkipString();
  if (lexer.Peek() == '{') {
    lexer.Balanced('{', '}');
    return;
  }
  const std::string_view atom = lexer.PeekAtom();
  if (atom.empty()) lexer.Expected("a value");
  lexer.Take(atom.size());
}

void ParseFields(Lexer& lexer, absl::FunctionRef<void(std::string_view key)> field) {
  lexer.Expect('{');
  while (lexer.ok() && !lexer.Accept('}')) {
    const std::string_view key = lexer.Word("a field's name or '}'");
    lexer.Expect('=');
    field(key);
    lexer.Accept(',');
  }
}

}  // namespace hlocc
