#include "lib/text/plan_text.h"

#include "lib/support/diagnostic.h"
#include "lib/text/shape_parser.h"

namespace hlocc {
namespace {

class PlanParser {
 public:
  explicit PlanParser(Lexer& lexer) : lexer_(lexer) {}

  template <typename T>
  void Read(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(OneOf(PlanWords(value), "a plan has no '{}' here{}"));
    } else {
      ReadFields(value);
    }
  }

 private:
  size_t OneOf(std::span<const std::string_view> words,
               fmt::format_string<std::string_view&, std::string> complaint) {
    std::string_view word = lexer_.Word(Format("one of {}", fmt::join(words, ", ")));
    const int64_t number = IndexOf(words, word);
    if (number < 0 && lexer_.ok())
      lexer_.Fail(lexer_.Of(word), complaint, word, DidYouMean(word, words));
    return std::max<int64_t>(number, 0);
  }

  template <typename T>
  void ReadFields(T& part) {
    std::vector<std::string_view> names;
    T::Fields([&](std::string_view name, auto...) { names.push_back(name); });
    std::vector<std::string_view> seen;
    lexer_.List('{', '}', [&] {
      const Location location = lexer_.Here();
      const std::string_view key = names[OneOf(names, "this part of a plan has no field '{}'{}")];
      if (Contains(seen, key)) lexer_.Fail(location, "'{}' is given twice", key);
      seen.push_back(key);
      T::Fields([&]<typename Field>(std::string_view name, Field T::* field, auto...) {
        if (name != key) return;
        if constexpr (std::is_same_v<Field, bool>) {
          part.*field = true;
          if (lexer_.Accept('=') && !lexer_.Bool())
            lexer_.Fail(location, "a flag is turned off by leaving it out");
        } else {
          lexer_.Expect('=');
          Read(part.*field);
        }
      });
    });
  }

  void Read(int64_t& number) { number = lexer_.Int(); }
  void Read(Dims& numbers) { numbers = ParseIntList(lexer_); }
  template <typename T>
  void Read(std::optional<T>& value) {
    Read(value.emplace());
  }
  template <typename T>
  void Read(std::vector<T>& values) {
    lexer_.List('{', '}', [&] { Read(values.emplace_back()); });
  }

  void Read(LoopNest& nest) {
    const Location location = lexer_.Here();
    nest.sizes = ParseIntList(lexer_, '[', ']');
    if (!nest.HasValidSizes()) return lexer_.Fail(location, "no array has these sizes");
    lexer_.List('{', '}', [&] { ReadLoop(nest.loops.emplace_back(), nest.sizes); });
  }

  void ReadLoop(Loop& loop, const Dims& sizes) {
    do {
      const Location location = lexer_.Here();
      const int64_t dim = lexer_.Int();
      if (dim < 0 || dim >= std::ssize(sizes) || Contains(loop.dims, dim)) {
        return lexer_.Fail(location, "this loop cannot walk dimension {} of [{}]", dim,
                           fmt::join(sizes, ","));
      }
      loop.dims.push_back(dim);
      loop.extent *= sizes[dim];
    } while (lexer_.Accept('*'));
    constexpr std::string_view kOptions[] = {"lanes", "step", "breaks", "tile", "unrolled"};
    bool has_step = false;
    while (!lexer_.PeekWord().empty()) {
      const Location location = lexer_.Here();
      const std::string_view option = kOptions[OneOf(kOptions, "a loop has no '{}'{}")];
      if (option == "unrolled") {
        loop.unrolled = true;
        continue;
      }
      lexer_.Expect('=');
      if (option == "breaks") {
        Read(loop.breaks);
        continue;
      }
      if (option == "tile") {
        Read(loop.tile);
        continue;
      }
      if (std::exchange(has_step, true)) lexer_.Fail(location, "a loop has one step or lanes");
      loop.vector = option == "lanes";
      Read(loop.step);
    }
  }

  Lexer& lexer_;
};

class PlanPrinter {
 public:
  explicit PlanPrinter(std::string& out) : out_(out) {}

  template <typename T>
  void Print(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      out_ += PlanWords(value)[static_cast<int>(value)];
    } else {
      PrintFields(value);
    }
  }

 private:
  template <typename T>
  void PrintFields(const T& part) {
    out_ += '{';
    std::string_view separator;
    const T absent{};
    T::Fields([&]<typename Field>(std::string_view name, Field T::* field, auto...) {
      if (part.*field == absent.*field) return;
      out_.append(std::exchange(separator, ", ")).append(name);
      if constexpr (!std::is_same_v<Field, bool>) {
        out_ += '=';
        Print(part.*field);
      }
    });
    out_ += '}';
  }

  void Print(int64_t number) { out_ += std::to_string(number); }
  void Print(const Dims& numbers) { out_ += Format("{{{}}}", fmt::join(numbers, ",")); }
  template <typename T>
  void Print(const std::optional<T>& value) {
    Print(*value);
  }
  template <typename T>
  void Print(const std::vector<T>& values) {
    out_ += '{';
    for (const T& value : values) {
      if (&value != values.data()) out_ += ", ";
      Print(value);
    }
    out_ += '}';
  }

  void Print(const LoopNest& nest) {
    out_ += Format("[{}]", fmt::join(nest.sizes, ","));
    Print(nest.loops);
  }

  void Print(const Loop& loop) {
    out_ += Format("{}", fmt::join(loop.dims, "*"));
    if (loop.vector || loop.step != 1)
      out_ += Format(" {}={}", loop.vector ? "lanes" : "step", loop.step);
    if (!loop.breaks.empty()) out_ += Format(" breaks={{{}}}", fmt::join(loop.breaks, ","));
    if (loop.tile != 0) out_ += Format(" tile={}", loop.tile);
    if (loop.unrolled) out_ += " unrolled";
  }

  std::string& out_;
};

}  // namespace

KernelPlan ParsePlan(Lexer& lexer) {
  const int64_t start = lexer.offset();
  KernelPlan plan;
  PlanParser(lexer).Read(plan);
  if (lexer.ok()) plan.location = lexer.Of(lexer.Since(start));
  return plan;
}

void AppendPlan(std::string& out, const KernelPlan& plan) { PlanPrinter(out).Print(plan); }

}  // namespace hlocc
