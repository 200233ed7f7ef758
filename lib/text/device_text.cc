#include "lib/text/device_text.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <charconv>

#include "lib/text/shape_parser.h"

namespace hlocc {
namespace {

// A sharding's grid has the array's dimensions, and some more.
constexpr int kMaxGridRank = 2 * Shape::kMaxRank;

Location Since(const Lexer& lexer, int64_t start) { return lexer.Of(lexer.Since(start)); }

// The product of `sizes`, whose text began at `start`.
int64_t CountPlaces(Lexer& lexer, int64_t start, const Dims& sizes) {
  if (std::ssize(sizes) > kMaxGridRank) {
    lexer.Fail(Since(lexer, start), "a grid has at most {} dimensions", kMaxGridRank);
  }
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 1) {
      lexer.Fail(Since(lexer, start), "a grid's sizes are 1 or more, not {}", size);
    } else if (__builtin_mul_overflow(count, size, &count)) {
      lexer.Fail(Since(lexer, start), "the size of this grid does not fit in 64 bits");
    }
    if (!lexer.ok()) break;
  }
  return count;
}

// `1,0,3,2` or `[2,2]T(1,0)`, for a grid whose text began at `start` and whose sizes are read.
void ParseIds(Lexer& lexer, int64_t start, bool is_iota, DeviceGrid& grid) {
  const int64_t places = CountPlaces(lexer, start, grid.sizes);
  if (is_iota) {
    grid.iota_sizes = ParseIntList(lexer, '[', ']');
    const Dims identity = Iota(std::ssize(grid.iota_sizes));
    grid.iota_order = identity;
    const int64_t order_start = lexer.offset();
    if (lexer.AcceptWord("T")) grid.iota_order = ParseIntList(lexer, '(', ')');
    Dims sorted = grid.iota_order;
    std::ranges::sort(sorted);
    if (sorted != identity) {
      lexer.Fail(Since(lexer, order_start),
                 "T needs a permutation of the {} dimension(s) before it", identity.size());
    }
  } else {
    do grid.listed.push_back(lexer.Int());
    while (lexer.Accept(','));
  }
  const int64_t ids =
      is_iota ? CountPlaces(lexer, start, grid.iota_sizes) : std::ssize(grid.listed);
  if (ids != places) {
    lexer.Fail(Since(lexer, start), "this grid has {} places, but {} devices", places, ids);
  }
}

std::string IdsText(const DeviceGrid& grid) {
  if (!grid.listed.empty()) return Format("{}", fmt::join(grid.listed, ","));
  if (grid.iota_sizes.size() <= 1) return Format("[{}]", grid.count());
  return Format("[{}]T({})", fmt::join(grid.iota_sizes, ","), fmt::join(grid.iota_order, ","));
}

std::string ParseAxisName(Lexer& lexer) {
  if (lexer.Peek() == '\'' || lexer.Peek() == '"') return lexer.String();
  return std::string(lexer.Word("an axis"));
}

// An axis goes by its name, or else by its number.
int64_t FindAxis(const Mesh& mesh, const std::string& name) {
  int64_t axis = IndexOf(mesh.axis_names, name);
  if (axis >= 0) return axis;
  const char* end = name.data() + name.size();
  const bool is_number = std::from_chars(name.data(), end, axis).ptr == end;
  return is_number && axis < std::ssize(mesh.axis_names) ? axis : -1;
}

bool Overlap(std::vector<MeshAxis> axes) {
  std::ranges::sort(axes, {},
                    [](const MeshAxis& a) { return std::tuple(a.axis, a.outer, a.size); });
  return std::ranges::adjacent_find(axes, [](const MeshAxis& a, const MeshAxis& b) {
           return a.axis == b.axis && b.outer % (a.outer * a.size) != 0;
         }) != axes.end();
}

}  // namespace

DeviceGrid ParseDeviceGrid(Lexer& lexer) {
  const int64_t start = lexer.offset();
  DeviceGrid grid = {.sizes = ParseIntList(lexer, '[', ']')};
  ParseIds(lexer, start, /*is_iota=*/lexer.Accept("<="), grid);
  return grid;
}

Mesh ParseMesh(Lexer& lexer) {
  const int64_t start = lexer.offset();
  Mesh mesh;
  lexer.List('[', ']', [&] {
    const Location location = lexer.Here();
    std::string name = ParseAxisName(lexer);
    if (Contains(mesh.axis_names, name)) lexer.Fail(location, "'{}' is given twice", name);
    mesh.axis_names.push_back(std::move(name));
    lexer.Expect('=');
    mesh.grid.sizes.push_back(lexer.Int());
    CountPlaces(lexer, start, mesh.grid.sizes);
  });
  if (Lexer ahead = lexer; ahead.Accept(',') && ahead.AcceptWord("device_ids")) {
    lexer = ahead;
    lexer.Expect('=');
    lexer.Expect('(');
    ParseIds(lexer, start, /*is_iota=*/lexer.Peek() == '[', mesh.grid);
    lexer.Expect(')');
  }
  return mesh;
}

MeshAxis ParseMeshAxis(Lexer& lexer, const Mesh& mesh) {
  const int64_t start = lexer.offset();
  const std::string name = ParseAxisName(lexer);
  const int64_t axis = FindAxis(mesh, name);
  if (axis < 0) lexer.Fail(Since(lexer, start), "the mesh has no axis '{}'", name);
  if (!lexer.ok()) return {};
  const int64_t whole = mesh.grid.sizes[axis];
  if (!lexer.Accept(':')) return {axis, 1, whole};
  lexer.Expect('(');
  const int64_t outer = lexer.Int();
  lexer.Expect(')');
  const int64_t size = lexer.Int();
  if (outer >= 1 && size >= 1 && whole % outer == 0 && whole / outer % size == 0) {
    return {axis, outer, size};
  }
  lexer.Fail(Since(lexer, start), "({}){} does not divide the axis '{}' of size {}", outer, size,
             name, whole);
  return {};
}

std::vector<MeshAxis> ParseMeshAxes(Lexer& lexer, const Mesh& mesh) {
  const int64_t start = lexer.offset();
  std::vector<MeshAxis> axes;
  lexer.List('{', '}', [&] { axes.push_back(ParseMeshAxis(lexer, mesh)); });
  if (Overlap(axes)) lexer.Fail(Since(lexer, start), "these axes overlap");
  return axes;
}

DeviceGroups ParseDeviceGroups(Lexer& lexer) {
  if (lexer.AcceptWord("mesh")) {
    DeviceGroups::AlongAxes along = {.mesh = ParseMesh(lexer)};
    along.axes = ParseMeshAxes(lexer, along.mesh);
    return {std::move(along)};
  }
  if (lexer.Peek() != '[') {
    std::vector<Dims> lists;
    lexer.List('{', '}', [&] { lists.push_back(ParseIntList(lexer)); });
    return {std::move(lists)};
  }
  const int64_t start = lexer.offset();
  const DeviceGrid grid = ParseDeviceGrid(lexer);
  if (grid.sizes.size() != 2) lexer.Fail(Since(lexer, start), "a grid of groups is [groups,size]");
  if (!lexer.ok()) return {};
  // XLA reads listed ids only as lists.
  return grid.listed.empty() ? DeviceGroups{grid}
                             : DeviceGroups{*DeviceGroups{grid}.Lists(grid.count())};
}

std::string DeviceGridText(const DeviceGrid& grid) {
  return Format("[{}]{}{}", fmt::join(grid.sizes, ","), grid.listed.empty() ? "<=" : "",
                IdsText(grid));
}

std::string MeshText(const Mesh& mesh) {
  std::vector<std::string> axes;
  for (size_t i = 0; i < mesh.axis_names.size(); ++i) {
    axes.push_back(Format("'{}'={}", absl::CEscape(mesh.axis_names[i]), mesh.grid.sizes[i]));
  }
  const bool counts_from_zero = mesh.grid.listed.empty() && mesh.grid.iota_sizes.size() <= 1;
  return Format("mesh[{}]{}", fmt::join(axes, ","),
                counts_from_zero ? "" : Format(", device_ids=({})", IdsText(mesh.grid)));
}

std::vector<std::string> MeshAxisTexts(std::span<const MeshAxis> axes, const Mesh& mesh) {
  std::vector<std::string> texts;
  for (const auto& [axis, outer, size] : axes) {
    texts.push_back(Format("'{}'", absl::CEscape(mesh.axis_names[axis])));
    if (size != mesh.grid.sizes[axis]) texts.back() += Format(":({}){}", outer, size);
  }
  return texts;
}

std::string DeviceGroupsText(const DeviceGroups& groups) {
  if (const auto* grid = std::get_if<DeviceGrid>(&groups.form)) return DeviceGridText(*grid);
  if (const auto* along = std::get_if<DeviceGroups::AlongAxes>(&groups.form)) {
    return Format("{} {{{}}}", MeshText(along->mesh),
                  fmt::join(MeshAxisTexts(along->axes, along->mesh), ","));
  }
  std::vector<std::string> lists;
  for (const Dims& list : std::get<std::vector<Dims>>(groups.form)) {
    lists.push_back(Format("{{{}}}", fmt::join(list, ",")));
  }
  return Format("{{{}}}", fmt::join(lists, ","));
}

}  // namespace hlocc
