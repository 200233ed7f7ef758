// One product of the types and sizes that run in tiles, on tensor cores where a target has them.
// Its operands come through the views and the dequantization that networks have.

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

using ElementType::kF8E4M3FN, ElementType::kF8E5M2, ElementType::kS4;

constexpr double kOperandBound = 9;  // Of a small number times a small scale.

// Often a multiple of a vector, and often near one.
int64_t Length(Generator& g, int64_t most) {
  const int64_t step = g.Choose({1, 8, 16, 16, 64});
  return std::max<int64_t>(RoundUp(g.Between(1, most), step) + g.Choose({0, 0, 0, 0, 1, -3}), 5);
}

Instruction* Stored(Generator& g, ElementType type, const Dims& sizes) {
  Builder& b = g.b();
  const int64_t last = std::ssize(sizes) - 1;
  switch (g.Between(0, 7)) {
    case 0: {  // Part of each line.
      Dims wider = sizes;
      const int64_t start = g.Choose({0, 0, 16, 3});
      wider.back() = RoundUp(start + sizes.back() + 1, g.Choose({1, 16, 16}));
      return b.SliceInDim(g.Small(type, wider).inst, last, start, start + sizes.back());
    }
    case 1: {  // One of a stack of layers.
      Operands operands = {g.Small(type, Concat({2}, sizes)).inst, g.Index(2)};
      operands.insert(operands.end(), sizes.size(), b.SplatInt(Shape(kS32), 0));
      return b.Reshape(
          b.Op(kDynamicSlice, operands, {attr::kDynamicSliceSizes(Concat({1}, sizes))}), sizes);
    }
    case 2: {
      const Dims order = g.Permutation(last + 1);
      return b.Transpose(g.Small(type, Pick(sizes, InversePermutation(order))).inst, order);
    }
    default:
      return g.Small(type, sizes).inst;
  }
}

Instruction* Operand(Generator& g, ElementType type, const Dims& sizes) {
  if (BitWidth(type) < 16 || !g.OneIn(4)) return Stored(g, type, sizes);
  Builder& b = g.b();
  Instruction* wide = b.Convert(Stored(g, g.Choose({kS8, kS8, kS4, kF8E4M3FN}), sizes), type);
  if (g.OneIn(2)) return wide;
  const int64_t channels = g.Between(0, std::ssize(sizes) - 1);
  return b.Op(kMultiply,
              {wide, b.Broadcast(g.Small(type, {sizes[channels]}).inst, sizes, {channels})});
}

// Gives the instruction, and its number of terms.
std::pair<Instruction*, int64_t> Dot(Generator& g, ElementType type, ElementType result,
                                     int64_t most) {
  const Dims batch = g.OneIn(4) ? Dims{g.Between(2, 3)} : Dims{};
  const Dims summed =
      g.OneIn(8) ? Dims{g.Between(2, 3), Length(g, most)} : Dims{Length(g, 3 * most)};
  Dims sizes = batch;
  Operands operands;
  std::vector<Attribute> attributes;
  for (const auto& [batch_key, summed_key] :
       {std::pair(attr::kLhsBatchDims, attr::kLhsContractingDims),
        {attr::kRhsBatchDims, attr::kRhsContractingDims}}) {
    sizes.push_back(Length(g, g.OneIn(4) ? 24 : most));
    const Dims own = Concat(Concat(batch, summed), {sizes.back()});
    const Dims order = g.Permutation(std::ssize(own));
    const Dims places = InversePermutation(order);
    const auto first_summed = places.begin() + std::ssize(batch);
    if (!batch.empty()) attributes.push_back(batch_key(Dims(places.begin(), first_summed)));
    attributes.push_back(summed_key(Dims(first_summed, places.end() - 1)));
    operands.push_back(Operand(g, type, Pick(own, order)));
  }
  if (type == kF32 && g.OneIn(2))
    attributes.push_back(attr::kDotAlgorithm(DotAlgorithm::kTf32Tf32F32));
  return {g.b().Op(kDot, Shape(result, sizes), operands, attributes), Product(summed)};
}

std::pair<Instruction*, int64_t> Convolution(Generator& g, ElementType type, ElementType result,
                                             int64_t most) {
  // Batch, features, and two dimensions of space.
  auto layout = [&] { return g.Choose({Dims{0, 3, 1, 2}, Dims{0, 1, 2, 3}, g.Permutation(4)}); };
  const Dims in = layout();
  const Dims kernel = g.Choose({Dims{3, 2, 0, 1}, layout()});
  const Dims out = g.OneIn(4) ? layout() : in;
  const int64_t groups = g.OneIn(6) ? 2 : 1;
  const int64_t features = g.OneIn(4) ? 3 : Length(g, most / 4);
  Dims images = {g.Between(1, 3), groups * features};
  Dims filters = {groups * Length(g, most / 2), features};
  Dims sizes = {images[0], filters[0]};
  std::vector<WindowDim> window(2);
  for (WindowDim& w : window) {
    w.size = g.Between(1, 3);
    w.stride = g.Choose({1, 1, 1, 2});
    w.pad_low = w.pad_high = g.Between(0, w.size / 2);
    images.push_back(g.Between(3, 4 + most / 16));
    filters.push_back(w.size);
    sizes.push_back((images.back() + 2 * w.pad_low - w.size) / w.stride + 1);
  }
  const ConvLabels labels = {in[0],     in[1],     {in[2], in[3]},
                             kernel[1], kernel[0], {kernel[2], kernel[3]},
                             out[0],    out[1],    {out[2], out[3]}};
  const Operands operands = {Operand(g, type, Pick(images, InversePermutation(in))),
                             Operand(g, type, Pick(filters, InversePermutation(kernel)))};
  return {
      g.b().Op(kConvolution, Shape(result, Pick(sizes, InversePermutation(out))), operands,
               {attr::kWindow(window), attr::kDimLabels(labels), attr::kFeatureGroupCount(groups)}),
      Product(filters) / filters[0]};
}

}  // namespace

Value TiledProduct(Generator& g) {
  const ElementType type = g.Choose({kBF16, kBF16, kBF16, kF16, kS8, kF32, kF8E4M3FN, kF8E5M2});
  // The sum is exact in f32, so it rounds to a narrower result in one way.
  const ElementType result = type == kS8 ? kS32 : g.Choose({kF32, type == kF16 ? kF16 : kBF16});
  const int64_t most = g.Choose({48, 100, 300, 500});
  const auto [product, terms] =
      g.OneIn(3) ? Convolution(g, type, result, most) : Dot(g, type, result, most);
  const double bound = kOperandBound * kOperandBound * static_cast<double>(terms);
  return g.Loose({product, IsFloat(result) && bound > ExactLimit(result) ? kUnbounded : bound});
}

}  // namespace hlocc::generation
