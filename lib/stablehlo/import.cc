// Makes the entry computation and the module's header: names, donations, layouts and devices.
#include "lib/stablehlo/import.h"

#include "lib/ir/collective_call.h"
#include "lib/stablehlo/bytecode_reader.h"
#include "lib/stablehlo/jax_export.h"
#include "lib/stablehlo/sharding.h"
#include "lib/stablehlo/site.h"
#include "lib/stablehlo/text_reader.h"
#include "lib/support/remedy.h"
#include "lib/text/names.h"
#include "lib/text/shape_parser.h"
#include "lib/text/sharding_text.h"

namespace hlocc::stablehlo {
namespace {

const Op& ChooseEntry(const Op& module, std::string_view wanted) {
  std::vector<std::string_view> names;
  const Op* entry = nullptr;
  for (const Op& op : module.regions[0].ops) {
    if (op.name == "sdy.mesh") continue;
    const Attr* name = Find(op.attributes, "sym_name");
    if (op.name != "func.func" || name == nullptr || op.regions.size() > 1)
      Refuse(
          UnsupportedErrorAt(op.location, "a module holds functions, but this is '{}'", op.name));
    const Attr* visibility = Find(op.attributes, "sym_visibility");
    if (op.regions.empty() || (visibility != nullptr && visibility->text == "private")) continue;
    if (name->text == (wanted.empty() ? "main" : wanted)) return op;
    names.push_back(name->text);
    entry = &op;
  }
  if (names.empty()) Refuse(module.location, "the module has no public function");
  if (wanted.empty() && names.size() == 1) return *entry;
  const std::string list = ListKeys(std::vector<std::string>(names.begin(), names.end()));
  if (!wanted.empty())
    Refuse(module.location, "no public function is named '{}'; the module has {}", wanted, list);
  Refuse(WithRemedy(Remedy::kChooseEntry,
                    ErrorAt(module.location, "the module has the public functions {}", list)));
}

// An attribute of one of a function's arguments or results, or null.
const Attr* AttributeOf(const Op& function, std::string_view list, size_t index,
                        std::string_view name) {
  const Attr* all = Find(function.attributes, list);
  return all != nullptr && index < all->items.size() ? Find(all->items[index].value->items, name)
                                                     : nullptr;
}

// JAX writes `result['x']`, and once wrote `['x']`. `result[0]` says no more than `out0` does.
std::string ResultName(const Attr* info) {
  std::string_view path = info != nullptr ? info->text : "";
  if (path.starts_with("result")) path.remove_prefix(std::string_view("result").size());
  if (path.find_first_not_of("[]0123456789") == path.npos) return "";
  return path.starts_with('[') || path.starts_with('.') ? Format("result{}", path)
                                                        : std::string(info->text);
}

// `mode` is "default", "auto" or a layout such as "{0,1}".
Shape WithLayoutMode(Shape shape, const Attr* mode) {
  if (mode == nullptr || !mode->text.starts_with('{')) return shape;
  const std::string without_tiles =
      Format("{}}}", mode->text.substr(0, mode->text.find_first_of(":}")));
  Lexer lexer(without_tiles);
  const Dims order = ParseIntList(lexer);
  if (shape.is_array() && std::ranges::is_permutation(order, Iota(shape.rank())))
    shape.set_layout(std::make_shared<const Layout>(order));
  return shape;
}

class EntryImporter {
 public:
  EntryImporter(const Program& program, const JaxExport* exported, const ImportOptions& options)
      : program_(program),
        exported_(exported),
        options_(options),
        function_(ChooseEntry(program.module, options.entry)),
        importer_(program, *module_, program.has_symbolic_sizes() || TakesPlatform()),
        site_(importer_, function_, {}) {}

  PlacedModule Import(bool is_placed) && {
    program_.source()->RememberOrigins(importer_.places());
    ReadHeader();
    ListArguments();
    ResolveArguments();
    if (is_placed) PlaceArguments();
    module_->set_entry(importer_.Define(site_.String("sym_name"), function_.location, [&] {
      Operands results = importer_.InlineFunction(function_, MakeParameters());
      if (is_placed) PlaceResults(results);
      DescribeResults(results);
      DescribeDonations(results);
      return site_.OneOrTuple(results);
    }));
    RemoveUnusedJoins(importer_);
    CountDevices();
    placed_.module = std::move(module_);
    return std::move(placed_);
  }

 private:
  struct Argument {
    Shape shape;
    int64_t index = -1;  // Among the function's own, unless it was dropped.
    std::string name;
  };

  bool TakesPlatform() const {
    return exported_ != nullptr && exported_->platforms.size() > 1 && IsExportedFunction();
  }
  bool IsExportedFunction() const { return Find(function_.attributes, "sym_name")->text == "main"; }

  void ReadHeader() {
    const Site module(importer_, program_.module, {});
    ModuleHeader& header = module_->header;
    header.name = HloName(module.Find("sym_name") != nullptr ? module.String("sym_name")
                                                             : site_.String("sym_name"));
    header.location = program_.module.location;
    header.source = program_.source();
    header.replica_count = module.Int("mhlo.num_replicas", 1);
    header.num_partitions = module.Int("mhlo.num_partitions", 1);
    if (std::min(header.replica_count, header.num_partitions) < 1)
      module.Fail("needs a device or more");
    importer_.has_manual = HasManualComputation(program_.module);
  }

  // With symbolic sizes or several platforms, JAX leaves the names on a function that `main` calls.
  std::string ArgumentName(int64_t index) const {
    constexpr std::string_view kWrapped = "_wrapped_jax_export_main";
    const Region& body = function_.regions[0];
    std::string name = ProvenanceOf(body.arguments[index]).op_name;
    const Op* wrapped = importer_.FindSymbol(kWrapped);
    if (!name.empty() || wrapped == nullptr || wrapped->regions.empty() || !IsExportedFunction())
      return name;
    // Both end in the function's own arguments.
    const std::vector<const Origin*>& inner = wrapped->regions[0].arguments;
    const size_t from_end = body.arguments.size() - index;
    return from_end <= inner.size() ? ProvenanceOf(inner[inner.size() - from_end]).op_name : "";
  }

  // Without the platform's number, and with those of an export that its module lacks.
  void ListArguments() {
    const Region& body = function_.regions[0];
    const int64_t count = std::ssize(body.arguments);
    int64_t next = TakesPlatform() ? 1 : 0;
    const auto add_next = [&] {
      arguments_.push_back(
          {program_.TypeOf(body.first_value + static_cast<Value>(next)), next, ArgumentName(next)});
      ++next;
    };
    std::span<const JaxExport::Argument> all;
    if (exported_ != nullptr && IsExportedFunction()) all = exported_->arguments;
    const int64_t kept =
        std::ranges::count_if(all, [](const auto& given) { return !given.dropped; });
    if (next + kept > count) site_.Fail("has fewer arguments than the export says");
    while (next < count - kept) add_next();
    for (const JaxExport::Argument& given : all)
      given.dropped ? arguments_.push_back({*given.dropped}) : add_next();
    NameDropped(all, std::span(arguments_).last(all.size()));
  }

  // The export has such an array's path, and the others in its parameter have that parameter's
  // name.
  static void NameDropped(std::span<const JaxExport::Argument> all, std::span<Argument> arguments) {
    absl::flat_hash_map<int64_t, std::string> names;
    for (size_t i = 0; i < all.size(); ++i) {
      const std::string& name = arguments[i].name;
      if (!name.empty()) names[all[i].parameter] = name.substr(0, name.find_first_of("[."));
    }
    for (size_t i = 0; i < all.size(); ++i) {
      if (!all[i].dropped || all[i].path.empty()) continue;
      arguments[i].name = names.try_emplace(all[i].parameter, "unused").first->second + all[i].path;
    }
  }

  Instruction* MakeParameter(Site& site, const Argument& argument, int64_t number,
                             const Shape& shape) {
    Instruction* parameter = site.Parameter(
        number, shape, argument.name.empty() ? Format("arg{}", number) : HloName(argument.name));
    if (!argument.name.empty())
      parameter->Set(attr::kMetadata(Provenance{.op_name = argument.name}));
    return parameter;
  }

  // Inputs must bind as they will to the finished module, so one with only its parameters is asked.
  void ResolveArguments() {
    if (std::ranges::none_of(arguments_, IsSymbolic, &Argument::shape)) return;
    Module outline("");
    Importer importer(program_, outline, false);
    Site site(importer, function_, {});
    outline.set_entry(importer.Define("", function_.location, [&] {
      for (int64_t i = 0; i < std::ssize(arguments_); ++i)
        MakeParameter(site, arguments_[i], i, Shape())->set_shape(arguments_[i].shape);
      return site.Tuple({});
    }));
    const std::vector<Shape> shapes =
        ResolveSizes(function_, ParameterSlots(outline), options_.symbolic);
    std::span<const Shape> rest = shapes;
    for (Argument& argument : arguments_) argument.shape = Refilled(argument.shape, rest);
  }

  static Shape Refilled(const Shape& shape, std::span<const Shape>& arrays) {
    if (shape.is_array()) return std::exchange(arrays, arrays.subspan(1)).front();
    std::vector<Shape> elements;
    for (const Shape& element : shape.elements()) elements.push_back(Refilled(element, arrays));
    return shape.is_tuple() ? Shape::Tuple(std::move(elements)) : shape;
  }

  // Nothing where the program leaves it open.
  std::optional<Placement> PlacementOf(std::string_view list, size_t index, int64_t rank) const {
    if (placed_.partitions == 1) return Placement();
    if (const Attr* sharding = AttributeOf(function_, list, index, "sdy.sharding"))
      return ReadPlacement(site_, *sharding, rank);
    const Attr* text = AttributeOf(function_, list, index, "mhlo.sharding");
    if (text == nullptr) return std::nullopt;
    const std::string terminated(text->text);
    Lexer lexer(terminated);
    const auto placement = Placement::Of(ParseSharding(lexer), rank, placed_.partitions);
    if (!placement) site_.Unsupported("cannot have the sharding {}", text->text);
    return placement;
  }

  Port PortOf(std::string_view list, size_t index, const Shape& shape, Placement placement) const {
    if (shape.is_tuple() || !shape.is_static()) site_.Unsupported("cannot take or give {}", shape);
    const Attr* kind = AttributeOf(function_, list, index, "mhlo.memory_kind");
    return {WithLayoutMode(shape.WithoutLayout(),
                           AttributeOf(function_, list, index, "mhlo.layout_mode")),
            std::move(placement), std::string(kind != nullptr ? kind->text : "")};
  }

  void PlaceArguments() {
    const int64_t devices = ValueOrRefuse(hlocc::CountDevices(*module_));
    placed_.replicas = module_->header.replica_count;
    placed_.partitions = module_->header.num_partitions;
    if (placed_.partitions > 1) importer_.suggested = &suggested_;
    // Only the module itself can add up the terms of an array, or hand them out.
    bool has_terms = false;
    for (const Argument& argument : arguments_) {
      const Placement placement =
          PlacementOf("arg_attrs", argument.index, argument.shape.rank()).value_or(Placement());
      if (!placement.Divides(argument.shape))
        site_.Fail("cannot cut {} into equal blocks", argument.shape);
      has_terms |= placement.terms() > 1;
      placed_.arguments.push_back(PortOf("arg_attrs", argument.index, argument.shape, placement));
    }
    const Fields& types = site_.Part(site_.Get("function_type"), "results").items;
    for (size_t i = 0; i < types.size(); ++i) {
      if (const Shape* type = types[i].value->shape)
        has_terms |= PlacementOf("res_attrs", i, type->rank()).value_or(Placement()).terms() > 1;
    }
    importer_.has_manual |= has_terms;
    placed_.takes_blocks = devices > 1 && (importer_.has_manual || placed_.replicas > 1);
  }

  // Turns `results` into the blocks that the entry gives.
  void PlaceResults(Operands& results) {
    std::vector<Placement> found(results.size());
    if (placed_.partitions > 1)
      found = PropagatePlacements(*importer_.computation(), suggested_, results);
    for (size_t i = 0; i < results.size(); ++i) {
      const Shape& shape = results[i]->shape();
      Placement placement = PlacementOf("res_attrs", i, shape.rank()).value_or(found[i]);
      if (!placement.Divides(shape) || (placement.terms() > 1 && !placed_.takes_blocks))
        placement = {};
      placed_.results.push_back(PortOf("res_attrs", i, shape, placement));
      if (placed_.takes_blocks) results[i] = SliceBlock(site_, results[i], placement);
    }
  }

  // Returns the function's own arguments.
  Operands MakeParameters() {
    Operands own;
    if (TakesPlatform()) {
      const Shape& type = program_.TypeOf(function_.regions[0].first_value);
      if (!IsInteger(type.type())) site_.Fail("does not take the number of a platform");
      int64_t platform = IndexOf(exported_->platforms, "cpu");
      if (platform < 0) platform = std::max<int64_t>(IndexOf(exported_->platforms, "cuda"), 0);
      own.push_back(site_.Constant(Literal::FromInt(type.type(), platform)));
    }
    for (int64_t i = 0; i < std::ssize(arguments_); ++i) {
      Argument& argument = arguments_[i];
      const Placement placement =
          placed_.arguments.empty() ? Placement() : placed_.arguments[i].placement;
      if (placed_.takes_blocks) argument.shape = placement.BlockOf(argument.shape);
      Instruction* whole = MakeParameter(site_, argument, i, argument.shape);
      if (placed_.takes_blocks) whole = JoinBlocks(site_, whole, placement);
      if (!placement.is_whole()) suggested_[whole] = placement;
      if (argument.index >= 0) own.push_back(whole);
    }
    return own;
  }

  void DescribeResults(const Operands& results) {
    ModuleHeader& header = module_->header;
    std::vector<Shape> laid_out;
    for (size_t i = 0; i < results.size(); ++i) {
      const Shape& shape = results[i]->shape();
      laid_out.push_back(WithLayoutMode(
          shape.WithoutLayout(), AttributeOf(function_, "res_attrs", i, "mhlo.layout_mode")));
      const std::string name =
          shape.is_array() ? ResultName(AttributeOf(function_, "res_attrs", i, "jax.result_info"))
                           : "";
      header.result_names.insert(header.result_names.end(),
                                 std::ranges::count_if(shape.Leaves(), &Shape::is_array), name);
    }
    while (!header.result_names.empty() && header.result_names.back().empty())
      header.result_names.pop_back();

    ModuleHeader::EntryLayout& layout = header.entry_layout.emplace();
    layout.result = OneOrTuple(std::move(laid_out));
    for (const Argument& argument : arguments_) {
      layout.parameters.push_back(WithLayoutMode(
          argument.shape, AttributeOf(function_, "arg_attrs", argument.index, "mhlo.layout_mode")));
    }
  }

  // An argument names its heir, or leaves the choice: then it is the first result of its size that
  // is still free, and by preference of its shape.
  void DescribeDonations(const Operands& results) {
    std::vector<bool> is_taken(results.size());
    const auto donate = [&](int64_t argument, int64_t heir) {
      module_->header.aliases.push_back({results.size() == 1 ? Dims() : Dims{heir}, argument});
      if (heir >= 0 && heir < std::ssize(results)) is_taken[heir] = true;
    };
    Dims donors;
    for (int64_t i = 0; i < std::ssize(arguments_); ++i) {
      if (!arguments_[i].shape.is_array()) continue;
      const int64_t index = arguments_[i].index;
      if (const Attr* heir = AttributeOf(function_, "arg_attrs", index, "tf.aliasing_output")) {
        donate(i, site_.IntOf(*heir));
      } else if (const Attr* donor = AttributeOf(function_, "arg_attrs", index, "jax.buffer_donor");
                 donor != nullptr && site_.IntOf(*donor) != 0) {
        donors.push_back(i);
      }
    }
    for (const bool by_shape : {true, false}) {
      const auto key = [&](const Shape& array) {
        return by_shape ? array.ToString() : std::to_string(array.byte_size());
      };
      absl::flat_hash_map<std::string, Dims> free;
      for (int64_t i = std::ssize(results) - 1; i >= 0 && !donors.empty(); --i) {
        if (!is_taken[i] && results[i]->shape().is_array())
          free[key(results[i]->shape())].push_back(i);
      }
      Dims left;
      for (int64_t donor : donors) {
        Dims& heirs = free[key(arguments_[donor].shape)];
        heirs.empty() ? left.push_back(donor) : (donate(donor, heirs.back()), heirs.pop_back());
      }
      donors = left;
    }
  }

  // Partitions that never differ would all do the same.
  void CountDevices() {
    ModuleHeader& header = module_->header;
    const auto involves_devices = [](const Computation* computation) {
      return std::ranges::any_of(computation->instructions(),
                                 [](const Instruction* inst) { return InvolvesDevices(*inst); });
    };
    header.is_partitioned =
        header.num_partitions > 1 && std::ranges::any_of(module_->Computations(), involves_devices);
    if (!header.is_partitioned) header.num_partitions = 1;
    header.has_whole_arrays &= !HasOneDevice(*module_) && !placed_.takes_blocks;
  }

  const Program& program_;
  const JaxExport* exported_;
  const ImportOptions& options_;
  const Op& function_;
  std::unique_ptr<Module> module_ = std::make_unique<Module>("");
  Importer importer_;
  Site site_;
  std::vector<Argument> arguments_;
  PlacedModule placed_;
  Placements suggested_;
};

absl::StatusOr<PlacedModule> Read(const std::shared_ptr<const SourceFile>& source,
                                  const ImportOptions& options, bool is_placed) {
  return CatchRefusal([&] {
    const std::string_view contents = source->text();
    Program program(source);
    std::optional<JaxExport> exported;
    if (const bool is_bare = contents.starts_with(kBytecodeMagic);
        is_bare || IsJaxExport(contents)) {
      source->MarkAsBinary();
      if (!is_bare) exported = ReadJaxExport(contents);
      ReadBytecode(program, is_bare ? contents : exported->bytecode);
    } else {
      ReadText(program);
    }
    if (program.module.regions.size() != 1)
      Refuse(program.module.location, "a module has one region");
    return EntryImporter(program, exported ? &*exported : nullptr, options).Import(is_placed);
  });
}

}  // namespace

bool IsStableHlo(std::string_view contents) {
  return contents.starts_with(kBytecodeMagic) || IsJaxExport(contents) || IsMlirText(contents);
}

absl::StatusOr<std::unique_ptr<Module>> Import(std::shared_ptr<const SourceFile> source,
                                               const ImportOptions& options) {
  HLOCC_ASSIGN_OR_RETURN(PlacedModule read, Read(source, options, /*is_placed=*/false));
  return std::move(read.module);
}

absl::StatusOr<PlacedModule> ImportPlaced(std::shared_ptr<const SourceFile> source) {
  return Read(source, {}, /*is_placed=*/true);
}

}  // namespace hlocc::stablehlo
