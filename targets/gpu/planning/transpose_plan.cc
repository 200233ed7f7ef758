#include "targets/gpu/planning/transpose_plan.h"

#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

constexpr int64_t kBankBytes = 4;

struct Tiling {
  TransposeAxis read;
  TransposeAxis write;
};

std::optional<Tiling> PlanTiling(const Instruction& transpose) {
  const Dims& sizes = transpose.dims();
  auto without_units = [&](Dims dims) {
    dims.erase(std::remove_if(dims.begin(), dims.end(), [&](int64_t d) { return sizes[d] == 1; }),
               dims.end());
    return dims;
  };
  Dims orders[] = {without_units(InversePermutation(transpose.Get(attr::kDimensions))),
                   without_units(Iota(transpose.rank()))};
  if (orders[0].empty() || orders[0].back() == orders[1].back()) return std::nullopt;
  const int64_t width = ByteWidth(transpose.type());
  const bool is_large = width <= kBankBytes && Product(sizes) >= t::kMinElementsForWideTiles;
  const int64_t side = kWarpSize * (is_large && width == 1           ? 4
                                    : is_large || width < kBankBytes ? 2
                                                                     : 1);
  TransposeAxis axes[2];
  // Takes in the next dimension of its side, unless the other axis has it.
  auto grow = [&](int i) {
    if (orders[i].empty() || Contains(axes[1 - i].dims, orders[i].back())) return false;
    if (axes[i].size >= side && axes[0].size * axes[1].size >= side * side) return false;
    axes[i].dims.insert(axes[i].dims.begin(), orders[i].back());
    axes[i].size *= sizes[orders[i].back()];
    orders[i].pop_back();
    return true;
  };
  for (bool grew = true; grew;) {
    const int shorter = axes[0].size <= axes[1].size ? 0 : 1;
    grew = grow(shorter) || grow(1 - shorter);
  }
  if (axes[0].size * axes[1].size < t::kMinTransposeElements) return std::nullopt;
  for (int i : {0, 1}) {
    const int64_t across = PowerOfTwoAbove(std::min(axes[1 - i].size, side));
    axes[i].tile = std::min(axes[i].size, side * side / across);
  }
  // Rows that start inside a sector are written in longer runs, which leave fewer half written.
  auto& [read, write] = axes;
  if (is_large && write.size * width % kSectorBytes != 0 && read.tile == side &&
      write.size >= 2 * write.tile) {
    read.tile /= 2;
    write.tile *= 2;
  }
  return Tiling{read, write};
}

// The last transpose that is worth a tile, and those that can share its walk.
std::vector<const Instruction*> FindTransposes(const Kernel& kernel) {
  std::vector<const Instruction*> found;
  if (std::ranges::any_of(kernel.body(), [](auto* inst) { return IsLongFold(*inst); }))
    return found;
  IndexContext context;
  Index point;
  int64_t bytes = 0;
  for (auto it = kernel.body().rbegin(); it != kernel.body().rend(); ++it) {
    const Instruction* inst = *it;
    if (!inst->Is(Opcode::kTranspose) || !PlanTiling(*inst) || !MapsOneToOne(kernel, *inst))
      continue;
    if (found.empty()) {
      point = context.Variables(inst->dims());
    } else if (inst->dims() != found[0]->dims() ||
               inst->Get(attr::kDimensions) != found[0]->Get(attr::kDimensions) ||
               OutputIndex(context, kernel, inst, point) !=
                   OutputIndex(context, kernel, found[0], point) ||
               bytes + ByteWidth(inst->type()) > t::kMaxStagedBytes) {
      continue;
    }
    found.push_back(inst);
    bytes += ByteWidth(inst->type());
  }
  return found;
}

}  // namespace

Dims TransposeLayout::SharedSizes(ElementType type) const {
  const int64_t in_word = std::max<int64_t>(kBankBytes / ByteWidth(type), 1);
  return {write.tile, (CeilDiv(read.tile, in_word) | 1) * in_word};
}

bool TransposeLayout::HasVectors(int64_t lanes) const {
  return (read.size | read.tile | write.size | write.tile) % lanes == 0;
}

std::optional<TransposeLayout> LayOutTranspose(const Kernel& kernel, const Dims& tile) {
  std::vector<const Instruction*> transposes = FindTransposes(kernel);
  if (transposes.empty()) return std::nullopt;
  auto [read, write] = PlanTiling(*transposes[0]).value();
  if (tile.size() == 2) std::tie(read.tile, write.tile) = std::pair(tile[0], tile[1]);
  return TransposeLayout{std::move(transposes), read, write};
}

}  // namespace hlocc
