// A module has no names for its sizes, but JAX quotes what it was exported for in the message of
// each assertion about them:
//
//   ... polymorphic shapes specifications: args[0].shape = (batch, 4),args[2].shape = (2*n + 1,).
//   ...
//
// That lists the arguments with a `?`, in order. The assertions themselves check the constraints.
#include "lib/stablehlo/symbolic_sizes.h"

#include "lib/support/diagnostic.h"
#include "lib/support/remedy.h"
#include "lib/text/lexer.h"

namespace hlocc::stablehlo {
namespace {

// For each argument with a `?`, the formula of each of its sizes.
using Formulas = std::vector<std::vector<std::string>>;

Formulas FormulasOf(const Op& entry) {
  constexpr std::string_view kStart = "shapes specifications: ", kShape = ".shape = (";
  for (const Op& op : entry.regions[0].ops) {
    const Attr* message = Find(op.attributes, "error_message");
    if (message == nullptr || message->text.find(kStart) == std::string_view::npos) continue;
    const std::string_view text = message->text.substr(message->text.find(kStart));
    Formulas formulas;
    for (size_t at = 0; (at = text.find(kShape, at)) != text.npos;) {
      std::vector<std::string>& sizes = formulas.emplace_back(1);
      int depth = 1;
      for (at += kShape.size(); at < text.size(); ++at) {
        const char c = text[at];
        if ((depth += c == '(' ? 1 : c == ')' ? -1 : 0) == 0) break;
        if (c == ',' && depth == 1) {
          sizes.emplace_back();
        } else if (c != ' ') {
          sizes.back() += c;
        }
      }
      if (sizes.back().empty()) sizes.pop_back();
    }
    return formulas;
  }
  return {};
}

// Evaluates a formula as JAX prints them: `2*a^2*b-floordiv(n,2)+1`.
class Evaluator {
 public:
  Evaluator(std::string_view formula, const NamedSizes& sizes) : rest_(formula), sizes_(sizes) {}

  // Nothing if it cannot be read, has a variable without a size, or is not a size itself.
  std::optional<int64_t> Evaluate() {
    const double value = Sum(0);
    return rest_.empty() && value >= 0 && value <= 0x1p53 ? std::optional<int64_t>(value)
                                                          : std::nullopt;
  }

  std::vector<std::string_view> variables;  // Those that it has met.

 private:
  bool Accept(char c) { return rest_.starts_with(c) && (rest_.remove_prefix(1), true); }

  double Sum(int depth) {
    double sum = rest_.starts_with('-') ? 0 : Term(depth);
    while (rest_.starts_with('+') || rest_.starts_with('-')) {
      const double sign = Accept('+') ? 1 : (Accept('-'), -1);
      sum += sign * Term(depth);
    }
    return sum;
  }

  double Term(int depth) {
    double product = 1;
    do {
      const double base = Atom(depth);
      product *= Accept('^') ? std::pow(base, Atom(depth)) : base;
    } while (Accept('*'));
    return product;
  }

  double Atom(int depth) {
    size_t length = 0;
    while (length < rest_.size() && (StartsWord(rest_[length]) || IsDigit(rest_[length]))) ++length;
    const std::string_view word = std::exchange(rest_, rest_.substr(length)).substr(0, length);
    if (word.empty() || depth > kMaxNesting) return NAN;
    if (IsDigit(word[0])) return std::strtod(std::string(word).c_str(), nullptr);
    if (!Accept('(')) {
      variables.push_back(word);
      const auto found = sizes_.find(word);
      return found == sizes_.end() ? NAN : static_cast<double>(found->second);
    }
    const double a = Sum(depth + 1);
    const double b = Accept(',') ? Sum(depth + 1) : NAN;
    if (!Accept(')') || std::isnan(a + b)) return NAN;
    if (word == "floordiv") return std::floor(a / b);
    if (word == "mod") return a - std::floor(a / b) * b;
    return word == "max" ? std::max(a, b) : word == "min" ? std::min(a, b) : NAN;
  }

  std::string_view rest_;
  const NamedSizes& sizes_;
};

// For each slot, its array or null.
std::vector<const StoredArray*> ArraysFor(std::span<const ArraySlot> slots,
                                          const SizeSources& sources) {
  std::vector<const StoredArray*> arrays = ValueOrRefuse(MatchKeys(slots, sources.bound));
  if (sources.inputs.empty()) return arrays;
  std::vector<ArraySlot> left;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (arrays[i] != nullptr) continue;
    left.push_back(slots[i]);
    left.back().key = slots[left.size() - 1].key;
  }
  std::vector<std::string> unused;
  const auto inputs = ValueOrRefuse(ChooseArrays(left, sources.inputs, unused));
  auto next = inputs.begin();
  for (const StoredArray*& array : arrays) {
    if (array == nullptr) array = *next++;
  }
  return arrays;
}

}  // namespace

std::vector<Shape> ResolveSizes(const Op& entry, std::span<const ArraySlot> slots,
                                const SizeSources& sources) {
  const NamedSizes& given = sources.sizes;
  const auto is_symbolic = [](const ArraySlot& slot) { return IsSymbolic(slot.shape); };
  Formulas formulas = FormulasOf(entry);
  if (std::ssize(formulas) != std::ranges::count_if(slots, is_symbolic)) formulas.clear();
  const std::vector<const StoredArray*> arrays = ArraysFor(slots, sources);

  std::vector<Shape> shapes;
  std::vector<std::string> names;  // All that `given` may have.
  absl::Status missing;
  auto next_formulas = formulas.begin();
  for (size_t i = 0; i < slots.size(); ++i) {
    const ArraySlot& slot = slots[i];
    shapes.push_back(slot.shape);
    if (!is_symbolic(slot)) continue;
    std::vector<std::string> own = formulas.empty() ? std::vector<std::string>() : *next_formulas++;
    Dims sizes = slot.shape.dims();
    own.resize(sizes.size());
    if (arrays[i] != nullptr && arrays[i]->shape.rank() != slot.shape.rank())
      Refuse(ReadInto(slot, *arrays[i], /*cast=*/false).status());
    for (size_t d = 0; d < sizes.size(); ++d) {
      if (sizes[d] != Shape::kUnbounded) continue;
      Evaluator evaluator(own[d], given);
      std::optional<int64_t> size = evaluator.Evaluate();
      names.insert(names.end(), evaluator.variables.begin(), evaluator.variables.end());
      for (const std::string& name : {slot.name, slot.key}) {
        names.push_back(Format("{}.{}", name, d));
        if (!given.contains(names.back())) continue;
        const int64_t stated = given.at(names.back());
        if (size && *size != stated)
          Refuse(slot.location, "'{}' is given as both {} and {}", names.back(), *size, stated);
        size = stated;
      }
      if (!size && arrays[i] != nullptr) size = arrays[i]->shape.dim(d);
      sizes[d] = size.value_or(0);
      if (size) continue;
      missing.Update(WithRemedy(
          Remedy::kGiveDimensions,
          ErrorAt(slot.location, "{} is {}, and dimension {} has the unknown size '{}'",
                  slot.description, slot.shape, d, own[d].empty() ? names.back() : own[d])));
    }
    shapes.back() = Shape(slot.shape.type(), sizes);
  }
  if (sources.names != nullptr) *sources.names = names;
  if (missing.ok()) return shapes;  // A spare name may be for another module.
  for (const auto& [name, size] : given) {
    if (Contains(names, name)) continue;
    Refuse(entry.location, "the arguments have no size named '{}'{}", name,
           DidYouMean(name, std::vector<std::string_view>(names.begin(), names.end())));
  }
  Refuse(missing);
}

}  // namespace hlocc::stablehlo
