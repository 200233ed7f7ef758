#include "lib/text/sharding_text.h"

#include "lib/support/diagnostic.h"
#include "lib/text/attribute_parser.h"
#include "lib/text/device_text.h"
#include "lib/text/metadata_text.h"

namespace hlocc {
namespace {

using enum ShardingKind;

constexpr std::pair<ShardingKind, std::vector<MeshAxis> Sharding::*> kAxisSets[] = {
    {kReplicated, &Sharding::replicated_axes},
    {kUnreduced, &Sharding::unreduced_axes},
    {kManual, &Sharding::manual_axes}};

// `={...}` or `={{...}, {...}}`
void ParseMetadataList(Lexer& lexer, Sharding& sharding) {
  const auto parse = [&] { sharding.metadata.push_back(ParseMetadata(lexer)); };
  lexer.Expect('=');
  if (Lexer ahead = lexer; ahead.Accept('{') && ahead.Peek() == '{')
    return lexer.List('{', '}', parse);
  parse();
}

// A sharding that is one word, such as `manual` or `unreduced=max`.
void ParseKind(Lexer& lexer, Sharding& sharding) {
  sharding.kind = ParseKeyword<ShardingKind>(lexer, "sharding");
  if (sharding.kind == kUnreduced && lexer.Accept('=')) {
    sharding.reduction = ParseKeyword<PendingReduction>(lexer, "unreduced");
  }
}

// Reads a word that qualifies a sharding, if one is next.
bool AcceptQualifier(Lexer& lexer, Sharding& sharding) {
  if (lexer.AcceptWord("last_tile_dim_replicate")) {
    sharding.last_tile_dim_replicate = true;
  } else if (lexer.AcceptWord("last_tile_dims")) {
    lexer.Expect('=');
    lexer.List('{', '}', [&] {
      sharding.last_tile_dims.push_back(ParseKeyword<ShardingKind>(lexer, "last_tile_dims"));
    });
  } else if (const bool binds = lexer.AcceptWord("shard_as");
             binds || lexer.AcceptWord("shard_like")) {
    sharding.group = {lexer.Int(), binds};
  } else if (lexer.AcceptWord("metadata")) {
    ParseMetadataList(lexer, sharding);
  } else {
    return false;
  }
  return true;
}

// In any order: what kind of sharding it is, and what qualifies that.
void ParseWords(Lexer& lexer, Sharding& sharding) {
  const Location location = lexer.Here();
  int kinds = 0;
  bool has_device = false;
  while (!lexer.PeekWord().empty() || (kinds > 0 && lexer.Accept(','))) {
    if (AcceptQualifier(lexer, sharding)) continue;
    if (lexer.AcceptWord("device")) {
      lexer.Expect('=');
      sharding.device = lexer.Int();
      has_device = true;
      continue;
    }
    ++kinds;
    if (lexer.AcceptWord("devices")) {
      lexer.Expect('=');
      sharding.kind = kTiled;
      sharding.tiles = ParseDeviceGrid(lexer);
    } else {
      ParseKind(lexer, sharding);
    }
  }
  if (lexer.Peek() != '}') lexer.Expect('}');
  if (kinds != 1) {
    lexer.Fail(
        location,
        "a sharding is one of replicated, maximal, manual, unreduced, unknown and devices=[...]");
  } else if (has_device != (sharding.kind == kMaximal)) {
    lexer.Fail(location, "a sharding on one device is written as in {{maximal device=0}}");
  } else if (sharding.last_tile_dims.size() + (sharding.last_tile_dim_replicate ? 1 : 0) >
             sharding.tiles.sizes.size()) {
    lexer.Fail(location,
               "this sharding has more last tile dimensions than its grid has dimensions");
  }
}

// `{'a', 'b', ?}`
Sharding::Dimension ParseDimension(Lexer& lexer, const Mesh& mesh) {
  Sharding::Dimension dimension;
  lexer.List('{', '}', [&] {
    if (lexer.Accept('?')) {
      dimension.is_open = true;
    } else {
      dimension.axes.push_back(ParseMeshAxis(lexer, mesh));
    }
  });
  return dimension;
}

// `manual={'a'}` or `unreduced=max{'a'}`
void ParseAxisSet(Lexer& lexer, const Mesh& mesh, Sharding& sharding) {
  for (const auto& [kind, axes] : kAxisSets) {
    if (!lexer.AcceptWord(Spelling(kind))) continue;
    lexer.Expect('=');
    if (kind == kUnreduced && lexer.Peek() != '{') {
      sharding.reduction = ParseKeyword<PendingReduction>(lexer, "unreduced");
    }
    sharding.*axes = ParseMeshAxes(lexer, mesh);
    return;
  }
  lexer.Expected("replicated, unreduced, manual or metadata");
}

// What follows the word `mesh`, or the word for a mesh of one device.
void ParseNamed(Lexer& lexer, bool has_one_device, Sharding& sharding) {
  const Mesh& mesh = sharding.mesh.emplace(has_one_device ? Mesh() : ParseMesh(lexer));
  if (has_one_device) {
    sharding.kind = kMaximal;
    lexer.Expect('[');
    if (!lexer.AcceptWord("device_id")) lexer.Expected("'device_id'");
    lexer.Expect('=');
    sharding.device = lexer.Int();
    lexer.Expect(']');
  } else if (lexer.Expect(','); lexer.Peek() == '[') {
    sharding.kind = kTiled;
    lexer.List('[', ']', [&] { sharding.dimensions.push_back(ParseDimension(lexer, mesh)); });
  } else {
    if (lexer.PeekWord() == Spelling(kMaximal)) lexer.Expected("'['");
    ParseKind(lexer, sharding);
  }
  while (lexer.Accept(',')) {
    if (lexer.AcceptWord("metadata")) {
      ParseMetadataList(lexer, sharding);
    } else {
      ParseAxisSet(lexer, mesh, sharding);
    }
  }
}

Sharding ParseLeaf(Lexer& lexer) {
  Sharding sharding;
  lexer.Expect('{');
  const bool has_one_device = lexer.AcceptWord("maximal_mesh") || lexer.AcceptWord("single_device");
  if (has_one_device || lexer.AcceptWord("mesh")) {
    ParseNamed(lexer, has_one_device, sharding);
  } else {
    ParseWords(lexer, sharding);
  }
  lexer.Expect('}');
  return sharding;
}

std::string Braced(const std::vector<std::string>& items) {
  return Format("{{{}}}", fmt::join(items, ", "));
}

std::string MetadataText(const Sharding& sharding) {
  std::vector<std::string> texts;
  for (const Provenance& provenance : sharding.metadata)
    AppendMetadata(texts.emplace_back(), provenance);
  return "metadata=" + (texts.size() == 1 ? texts[0] : Braced(texts));
}

// A sum goes without saying.
std::string_view ReductionText(const Sharding& sharding, ShardingKind kind) {
  const bool is_said = kind == kUnreduced && sharding.reduction != PendingReduction::kSum;
  return is_said ? Spelling(sharding.reduction) : "";
}

std::string KindText(const Sharding& sharding) {
  const std::string_view reduction = ReductionText(sharding, sharding.kind);
  return Format("{}{}{}", sharding.kind, reduction.empty() ? "" : "=", reduction);
}

std::string WordsText(const Sharding& sharding) {
  std::string text =
      sharding.kind == kTiled ? "devices=" + DeviceGridText(sharding.tiles) : KindText(sharding);
  if (sharding.kind == kMaximal) text += Format(" device={}", sharding.device);
  if (sharding.last_tile_dim_replicate) text += " last_tile_dim_replicate";
  if (!sharding.last_tile_dims.empty()) {
    text += Format(" last_tile_dims={{{}}}", fmt::join(sharding.last_tile_dims, ", "));
  }
  if (const auto& group = sharding.group) {
    text += Format(" {} {}", group->is_binding ? "shard_as" : "shard_like", group->id);
  }
  if (!sharding.metadata.empty()) text += ' ' + MetadataText(sharding);
  return '{' + text + '}';
}

std::string DimensionsText(const Sharding& sharding, const Mesh& mesh) {
  std::vector<std::string> texts;
  for (const Sharding::Dimension& dimension : sharding.dimensions) {
    std::vector<std::string> axes = MeshAxisTexts(dimension.axes, mesh);
    if (dimension.is_open) axes.emplace_back("?");
    texts.push_back(Braced(axes));
  }
  return Format("[{}]", fmt::join(texts, ", "));
}

std::string NamedText(const Sharding& sharding, const Mesh& mesh) {
  std::vector<std::string> parts;
  if (sharding.kind == kMaximal) {
    parts = {Format("maximal_mesh[device_id={}]", sharding.device)};
  } else {
    parts = {MeshText(mesh),
             sharding.kind == kTiled ? DimensionsText(sharding, mesh) : KindText(sharding)};
  }
  for (const auto& [kind, axes] : kAxisSets) {
    if ((sharding.*axes).empty()) continue;
    parts.push_back(Format("{}={}{}", kind, ReductionText(sharding, kind),
                           Braced(MeshAxisTexts(sharding.*axes, mesh))));
  }
  if (!sharding.metadata.empty()) parts.push_back(MetadataText(sharding));
  return Braced(parts);
}

}  // namespace

Sharding ParseSharding(Lexer& lexer) {
  if (Lexer ahead = lexer; !ahead.Accept('{') || (ahead.Peek() != '{' && ahead.Peek() != '}')) {
    return ParseLeaf(lexer);
  }
  Sharding tuple = {.kind = kTuple};
  lexer.List('{', '}', [&] { tuple.elements.push_back(ParseLeaf(lexer)); });
  return tuple;
}

std::string ShardingText(const Sharding& sharding) {
  if (sharding.mesh) return NamedText(sharding, *sharding.mesh);
  if (sharding.kind != kTuple) return WordsText(sharding);
  std::vector<std::string> elements;
  for (const Sharding& element : sharding.elements) elements.push_back(ShardingText(element));
  return Braced(elements);
}

}  // namespace hlocc
