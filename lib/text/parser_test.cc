#include "lib/text/provenance.h"
#include "lib/text/testing.h"

namespace hlocc {
namespace {

TEST_CASE("Every value of every type of up to 16 bits survives printing") {
  for (const TypeInfo& info : AllTypes()) {
    if (info.kind == TypeKind::kOther || info.bits > 16) continue;
    Literal all(Shape(info.type, {int64_t{1} << info.bits}));
    for (int64_t i = 0; i < all.shape().element_count(); ++i) all.SetBits(i, i);
    INFO(info.name);
    CHECK(LiteralOf(PrintLiteral(all)) == all);
  }
}

TEST_CASE("Literals print as they are read") {
  for (const char* text : {"f32[] 0.1", "s32[2] {1, 0}", "c64[1] {(1, -0.0)}", "()", "token[]",
                           "(pred[] true, (u8[1,0] {{}}, token[]))", "f32[100] {...}"}) {
    CHECK(PrintLiteral(LiteralOf(text)) == text);
  }
  CHECK(LiteralOf("s32[2]{0} {1,0}") == LiteralOf("s32[2]{1,0}"));
  for (const char* text : {"", "1", "f32[2] 1", "f32[2]", "f32[] 1 2", "(f32[] 1", "opaque[]"}) {
    INFO(text);
    CHECK_FALSE(ParseLiteral(text).ok());
  }
}

TEST_CASE("A large literal is abbreviated") {
  const Literal literal = LiteralOf("s8[1,7] {{1, 2, 3, 4, 5, 6, 7}}");
  CHECK(PrintLiteral(literal, 7) == "s8[1,7] {{1, 2, 3, 4, 5, 6, 7}}");
  CHECK(PrintLiteral(literal, 6) == "s8[1,7] {{1, 2, 3, ..., 5, 6, 7}}");
  CHECK(PrintLiteral(Literal(Shape(ElementType::kF32, {1'000'000'000, 0})), 10) ==
        "f32[1000000000,0] {{}, {}, {}, ..., {}, {}, {}}");
}

TEST_CASE("A shape that repeats keeps its own layout") {
  const char* text = "(f32[2,3], f32[2,3] {0,1}, f32[2,3]{1,0}, f32[2,3], f32[2,3]{1,0:S(1)})";
  CHECK(RequireOk(ParseShape(text)).ToString(/*with_layout=*/true) ==
        "(f32[2,3], f32[2,3]{0,1}, f32[2,3]{1,0}, f32[2,3], f32[2,3]{1,0:S(1)})");
}

TEST_CASE("Names from the text stay distinct from generated ones") {
  const auto module = ParseAndVerify("e { negate = f32[] parameter(0) }");
  Computation& entry = *module->entry();
  const Instruction negate(Opcode::kNegate, entry.root()->shape(), {entry.root()});
  CHECK(entry.Add(negate)->name() == "negate.1");
  CHECK(ParseAndVerify("e { a = abs(f32[] constant(1))  constant.anon = abs(a) }")
            ->entry()
            ->root()
            ->name() == "constant.anon.1");
}

TEST_CASE("Provenance comes from metadata or from the stack tables") {
  const auto module = ParseAndVerify(R"(HloModule m
    FileNames 1 "a.py"  FunctionNames 1 "f"
    FileLocations 1 {file_name_id=1 function_name_id=1 line=3}
    StackFrames 1 {file_location_id=1 parent_frame_id=1}
    e {
      a = f32[] parameter(0), metadata={op_name="w[\'k\']" source_file="b.py" source_line=9}
      b = abs(a), metadata={stack_frame_id=1}
      c = abs(b), metadata={stack_frame_id=2}
    })");
  const std::vector<Instruction*>& all = module->entry()->instructions();
  CHECK(ProvenanceOf(*all[0]).op_name == "w['k']");
  CHECK(ProvenanceOf(*all[0]).FileAndLine() == "b.py:9");
  CHECK(ProvenanceOf(*all[1]).FileAndLine() == "a.py:3");
  CHECK(ProvenanceOf(*all[2]).FileAndLine().empty());
}

TEST_CASE("Instructions with the same metadata share it") {
  const auto module = ParseAndVerify(R"(
    a = f32[] parameter(0), metadata={op_name="x"}
    b = abs(a), metadata={op_name="y"}
    c = abs(b), metadata={op_name="x"})");
  const auto metadata = [&](int i) {
    return &*module->entry()->instructions()[i]->Get(attr::kMetadata);
  };
  CHECK(metadata(0) == metadata(2));
  CHECK(metadata(1)->op_name == "y");
}

TEST_CASE("An error finds its provenance in a table, whatever the file holds") {
  const auto source = SourceFile::FromText("m.bin", "0123456789");
  const auto table = std::make_shared<ProvenanceTable>();
  table->Add(2, 4, Provenance{.op_name = "add", .file = "a.py", .line = 3});
  source->RememberOrigins(table);
  const auto explain = [&](int64_t offset) {
    return ExplainError(ErrorAt({offset, 1}, "bad"), source.get());
  };
  CHECK(explain(3).ends_with("m.bin: note: exported from 'add' at a.py:3\n"));
  CHECK(explain(4).find("note") == std::string::npos);
}

TEST_CASE("The verifier catches what only a pass can get wrong") {
  const auto module = ParseAndVerify("e { a = f32[] parameter(0)  b = abs(a)  c = abs(b) }");
  Instruction& b = *module->entry()->instructions()[1];
  std::string expected;
  SECTION("a use before its definition") {
    b.mutable_operands()[0] = module->entry()->root();
    expected = "'b' uses an instruction that does not precede it in 'e'";
  }
  SECTION("another op's attribute") {
    b.Set(attr::kIndex(0));
    expected = "abs has no attribute 'index'";
  }
  SECTION("no root") {
    module->entry()->set_root(nullptr);
    expected = "computation 'e' has no root";
  }
  CHECK(MessageOf(Verify(*module)) == expected);
}

TEST_CASE("A module with a piece cut out is either refused at a place or printed faithfully") {
  const std::string text(RequireOk(SourceFile::Load("testdata/text/annotations.hlo"))->text());
  for (size_t start = text.find("HloModule"); start < text.size(); ++start) {
    for (size_t length : {size_t{1}, size_t{7}, text.size()}) {
      const auto source = SourceFile::FromText("cut", std::string(text).erase(start, length));
      const auto module = ParseModule(source);
      const absl::Status status = module.ok() ? Verify(**module) : module.status();
      INFO(ExplainError(status, source.get()));
      REQUIRE((status.ok() || LocationOf(status).known()));
      if (!module.ok()) continue;
      const std::string printed = PrintModule(**module);
      REQUIRE(PrintModule(*RequireOk(ParseModule(printed))) == printed);
    }
  }
}

}  // namespace
}  // namespace hlocc
