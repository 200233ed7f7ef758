// The reader of literals such as `f32[2] {1, 2}`, which --input takes.
#include "lib/text/parser.h"
#include "lib/text/printer.h"
#include "tools/fuzzers/fuzzer.h"

void hlocc::Fuzz(std::string_view input) {
  const absl::StatusOr<Literal> literal = ParseLiteral(input);
  if (!literal.ok() || literal->is_elided()) return;
  PrintLiteral(*literal, /*max_elements=*/4);
  const std::string text = PrintLiteral(*literal);
  const absl::StatusOr<Literal> again = ParseLiteral(text);
  CheckOk(again.status());
  HLOCC_CHECK(PrintLiteral(*again) == text);
  HLOCC_CHECK(*again == *literal);
}
