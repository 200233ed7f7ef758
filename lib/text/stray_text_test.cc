#include "lib/text/stray_text.h"

#include "lib/text/testing.h"

namespace hlocc {
namespace {

constexpr std::string_view kModule = R"(HloModule m, entry_computation_layout={(f32[2]{0})->f32[]}
sum {
  a = f32[] parameter(0)
  ROOT b = f32[] add(a, f32[] parameter(1))
}
ENTRY main (x: f32[2]) -> f32[] {
  x = f32[2]{0:T(8)} parameter(0), sharding={devices=[2]<=[2]}, backend_config={a:1}
  %zero = f32[] constant(-1.5e-3), metadata={source_line=3}
  ROOT y = f32[] reduce(x,
      f32[] %zero),
    dimensions={0}, to_apply=sum
}
)";

void CheckError(const std::string& text, std::string_view message, int64_t offset) {
  const absl::Status status = ParseModule(text).status();
  INFO(text << '\n' << MessageOf(status));
  CHECK(MessageOf(status).find(message) != std::string::npos);
  CHECK(LocationOf(status).offset == offset);
}

TEST_CASE("a stray character is named wherever it stands") {
  RequireOk(ParseModule(kModule).status());
  const std::pair<std::string_view, std::string_view> strays[] = {
      {"\u200B", "U+200B (a zero-width space); remove it"},
      {"\u00A0", "U+00A0 (a no-break space); write a blank"},
      {"\u2212", "U+2212 (a minus sign); write '-'"},
      {"\u201C", "U+201C (a curly quote); write '\"'"},
      {"\x1A", "U+001A (Ctrl-Z"},
      {"\U0001F600", "U+1F600"},
      {"\xA0", "0xA0 (not UTF-8)"},
      {"&gt;", "'&gt;', an escape from HTML; write '>'"}};
  for (const auto& [stray, message] : strays) {
    for (int64_t i = 0; i <= std::ssize(kModule); ++i)
      CheckError(std::string(kModule).insert(i, stray), message, i);
  }
  CHECK(MessageOf(ParseLiteral("f32[2] {1, \u22122}").status()).find("U+2212") !=
        std::string::npos);
}

TEST_CASE("strings and comments hold any character, and are not blamed") {
  const std::string text =
      "x = f32[] parameter(0), metadata={op_name=\"\u201Ca\u201D &gt;\"} // \u2212\n"
      "/* \u200B\n */ y = f32[] ";
  RequireOk(ParseModule(text + "negate(x)").status());
  CheckError(text + "negat(x)", "unknown opcode", std::ssize(text));
}

TEST_CASE("a string that ends in a curly quote is not followed to the next line") {
  const std::string start = "x = f32[] parameter(0), metadata={op_name=\"a";
  for (const char* rest : {"}", " op_type=\"b\"}", "}\ny = abs(x), metadata={op_name=\"b\"}"})
    CheckError(start + "\u201D" + rest, "U+201D", std::ssize(start));
}

TEST_CASE("a log's prefix is named on any line") {
  for (const std::string prefix : {"I0102 03:04:05.678901  42 dump.cc:77]",
                                   "2024-01-02 03:04:05.678: I xla/service/dump.cc:77]",
                                   "2024-01-02T03:04:05.678Z", "[INFO]"}) {
    for (size_t i = 0; i < kModule.size(); i = kModule.find('\n', i) + 1)
      CheckError(std::string(kModule).insert(i, prefix + ' '), Format("'{}'", prefix), i);
  }
  for (const std::string prefix : {"INFO:root:", ">>> ", "+", "Here is the module: ", "7 | "})
    CheckError(prefix + std::string(kModule), Format("stray '{}'", prefix), 0);
}

}  // namespace
}  // namespace hlocc
