// Dots and convolutions. The operands are transposed into one standard order and widened to the
// type that sums are kept in (s64, f64 or c128), so each op is a few loops around one matrix
// product.
#include <bit>
#include <cmath>

#include "lib/eval/elementwise.h"
#include "lib/eval/ops.h"
#include "lib/eval/strided.h"
#include "lib/eval/window.h"
#include "lib/ir/op_forms.h"
#include "lib/ir/product_precision.h"

namespace hlocc::eval {
namespace {

ElementType SumType(ElementType result) {
  return IsComplex(result) ? ElementType::kC128
         : IsFloat(result) ? ElementType::kF64
                           : ElementType::kS64;
}

// A row-major matrix inside an array.
struct Block {
  int64_t offset;
  int64_t row_stride;
};

// sum[m, n] += lhs[m, k] * rhs[k, n], on blocks of three arrays of one type.
struct Products {
  void Add(Block lhs_block, Block rhs_block, Block sum_block) {
    if (sum.type() == ElementType::kF64) return Add<double>(lhs_block, rhs_block, sum_block);
    if (sum.type() == ElementType::kS64) return Add<uint64_t>(lhs_block, rhs_block, sum_block);
    Add<Complex>(lhs_block, rhs_block, sum_block);
  }

  template <typename T>
  void Add(Block lhs_block, Block rhs_block, Block sum_block) {
    const T* a = reinterpret_cast<const T*>(lhs.data()) + lhs_block.offset;
    const T* b = reinterpret_cast<const T*>(rhs.data()) + rhs_block.offset;
    T* c = reinterpret_cast<T*>(sum.mutable_data()) + sum_block.offset;
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t p = 0; p < k; ++p) {
        AddScaled(a[i * lhs_block.row_stride + p], b + p * rhs_block.row_stride,
                  c + i * sum_block.row_stride, n);
      }
    }
  }

  template <typename T>
  static void AddScaled(T factor, const T* __restrict row, T* __restrict total, int64_t count) {
    for (int64_t j = 0; j < count; ++j) {
      if constexpr (std::is_same_v<T, Complex>) {
        total[j] += Multiply(factor, row[j]);
      } else {
        total[j] += factor * row[j];
      }
    }
  }

  Literal lhs;
  Literal rhs;
  Literal sum;
  int64_t m;
  int64_t k;
  int64_t n;
};

// Each element of the scale covers an equal block of the operand.
Literal Scaled(const Literal& operand, const Literal& scale) {
  const Dims& sizes = operand.shape().dims();
  const ScalarType operand_type(operand.type());
  const ScalarType scale_type(scale.type());
  const ScalarType wide(ElementType::kF64);
  const View view = View::Of(scale);
  const int64_t rank = scale.shape().element_count() == 1 ? 0 : scale.shape().rank();
  Literal result(Shape(wide.type(), sizes));
  for (Odometer at(sizes); !at.done(); at.Next()) {
    int64_t block = 0;
    for (int64_t d = 0; d < rank; ++d) {
      block += at.index()[d] / (sizes[d] / scale.shape().dim(d)) * view.strides[d];
    }
    const double value =
        ConvertScalar(operand_type, wide, operand_type.Load(operand, at.count())).real;
    wide.Store(
        result, at.count(),
        {.real = value * ConvertScalar(scale_type, wide, scale_type.Load(scale, block)).real});
  }
  return result;
}

// Copies the elements of `source` that lie in a group into the same places of `target`.
void CopyGroup(const Literal& group_sizes, int64_t group, int64_t ragged_dim, const Dims& size_dims,
               const Literal& source, Literal& target) {
  const View size_view = View::Of(group_sizes);
  Dims box = source.shape().dims();
  const int64_t length = box[ragged_dim];
  for (int64_t d : size_dims) box[d] = 1;
  for (Odometer at(Pick(source.shape().dims(), size_dims)); !at.done(); at.Next()) {
    const int64_t first = size_view.At(Concat(at.index(), {0}));
    int64_t begin = 0;
    int64_t end = 0;
    for (int64_t g = 0; g <= group; ++g) {
      begin = end;
      end += std::clamp<int64_t>(LoadIndex(group_sizes, first + g), 0, length - end);
    }
    View view = View::Of(source);
    view.offset = view.Along(size_dims).At(at.index()) + begin * view.strides[ragged_dim];
    box[ragged_dim] = end - begin;
    CopyBox(box, source, view, target, view);
  }
}

Literal DotSums(const Instruction& inst, const Literal& lhs, const Literal& rhs) {
  const Dims& lhs_batch = inst.Get(attr::kLhsBatchDims);
  const Dims& rhs_batch = inst.Get(attr::kRhsBatchDims);
  const Dims& lhs_summed = inst.Get(attr::kLhsContractingDims);
  const Dims& rhs_summed = inst.Get(attr::kRhsContractingDims);
  const Dims rows = OtherDims(lhs.shape().rank(), lhs_batch, lhs_summed);
  const Dims columns = OtherDims(rhs.shape().rank(), rhs_batch, rhs_summed);
  const int64_t m = Product(Pick(lhs.shape().dims(), rows));
  const int64_t k = Product(Pick(lhs.shape().dims(), lhs_summed));
  const int64_t n = Product(Pick(rhs.shape().dims(), columns));
  Products products = {Transposed(lhs, Concat(Concat(lhs_batch, rows), lhs_summed)),
                       Transposed(rhs, Concat(Concat(rhs_batch, rhs_summed), columns)),
                       Literal(inst.shape().WithType(lhs.type())),
                       m,
                       k,
                       n};
  for (int64_t b = 0, count = Product(Pick(lhs.shape().dims(), lhs_batch)); b < count; ++b) {
    products.Add({b * m * k, k}, {b * k * n, n}, {b * m * n, n});
  }
  return products.sum;
}

// In the standard order the input is [spatial..., batch, feature], the kernel [spatial..., in, out]
// and the result [spatial..., batch, out], so each tap of each group adds one matrix product.
Literal ConvolutionSums(const Instruction& inst, const Literal& lhs, const Literal& rhs) {
  const ConvLabels& labels = inst.Get(attr::kDimLabels);
  const Dims input_order = Concat(labels.input_spatial, {labels.input_batch, labels.input_feature});
  const Dims kernel_order =
      Concat(labels.kernel_spatial, {labels.kernel_input_feature, labels.kernel_output_feature});
  const Dims order = Concat(labels.output_spatial, {labels.output_batch, labels.output_feature});

  const Shape& input = lhs.shape();
  const int64_t feature_groups = inst.Get(attr::kFeatureGroupCount);
  const int64_t batch_groups = inst.Get(attr::kBatchGroupCount);
  const int64_t groups = feature_groups * batch_groups;
  const int64_t input_batch = input.dim(labels.input_batch);
  const int64_t features = input.dim(labels.input_feature);
  const int64_t outputs = inst.dims()[labels.output_feature];
  const int64_t m = input_batch / batch_groups;
  const int64_t k = features / feature_groups;
  const int64_t n = outputs / groups;
  Products products = {Transposed(lhs, input_order),
                       Transposed(rhs, kernel_order),
                       Literal(Shape(lhs.type(), Pick(inst.dims(), order))),
                       m,
                       k,
                       n};

  SlidingWindow window(inst.Get(attr::kWindow), Pick(input.dims(), labels.input_spatial));
  for (Odometer at(Pick(inst.dims(), labels.output_spatial)); !at.done(); at.Next()) {
    for (const SlidingWindow::Tap& tap : window.At(at.index())) {
      for (int64_t g = 0; g < groups; ++g) {
        const int64_t first_row = tap.input * input_batch + g % batch_groups * m;
        products.Add({first_row * features + g % feature_groups * k, features},
                     {tap.window * k * outputs + g * n, outputs},
                     {at.count() * m * outputs + g * n, outputs});
      }
    }
  }
  return Transposed(products.sum, InversePermutation(order));
}

// To nearest even.
double RoundToTf32(float x) {
  if (!std::isfinite(x) || x == 0) return x;
  const int last_place = std::max(std::ilogb(x), -126) - kTf32MantissaBits;
  return std::ldexp(std::nearbyint(std::ldexp(x, -last_place)), last_place);
}

// The parts into which `algorithm` splits an operand, the largest first, as f64.
std::vector<Literal> Parts(const Literal& operand, const DotAlgorithmInfo& algorithm) {
  const int64_t count = operand.shape().element_count();
  const bool from_f32 = algorithm.parts > 1 || algorithm.is_tf32;
  Literal rest =
      ConvertArray(operand, from_f32 ? ElementType::kF32 : algorithm.operand_type).Clone();
  std::vector<Literal> parts;
  while (std::ssize(parts) + 1 < algorithm.parts) {
    Literal& part = parts.emplace_back(operand.shape().WithType(ElementType::kF64));
    for (int64_t i = 0; i < count; ++i) {
      const double x = rest.GetDouble(i);
      const float cut = std::bit_cast<float>(uint32_t(rest.GetBits(i) & algorithm.part_mask()));
      part.SetDouble(i, std::isfinite(x) ? cut : x);
      rest.SetDouble(i, x - cut);
    }
  }
  for (int64_t i = 0; algorithm.is_tf32 && i < count; ++i) {
    rest.SetDouble(i, RoundToTf32(static_cast<float>(rest.GetDouble(i))));
  }
  parts.push_back(ConvertArray(ConvertArray(rest, algorithm.operand_type), ElementType::kF64));
  return parts;
}

// `sums` takes operands of the type that sums are kept in, and gives that type.
Literal Contract(const Instruction& inst, const Literal& lhs, const Literal& rhs,
                 Literal (*sums)(const Instruction&, const Literal&, const Literal&)) {
  const DotAlgorithmInfo* algorithm = AlgorithmOf(inst);
  if (algorithm == nullptr) {
    const ElementType type = ProductType(lhs.type(), rhs.type(), inst.type());
    const Literal total =
        sums(inst, ConvertArray(lhs, SumType(type)), ConvertArray(rhs, SumType(type)));
    return ConvertArray(ConvertArray(total, type), inst.type());
  }
  const std::vector<Literal> lhs_parts = Parts(lhs, *algorithm);
  const std::vector<Literal> rhs_parts = Parts(rhs, *algorithm);
  Literal total = sums(inst, lhs_parts[0], rhs_parts[0]);
  for (int i = 0; i < algorithm->parts; ++i) {
    for (int j = i == 0 ? 1 : 0; j < algorithm->parts && algorithm->Multiplies(i, j); ++j) {
      const Literal term = sums(inst, lhs_parts[i], rhs_parts[j]);
      for (int64_t e = 0, count = total.shape().element_count(); e < count; ++e) {
        // An infinity has no small parts, and the first term alone has the right limit.
        if (std::isfinite(term.GetDouble(e)))
          total.SetDouble(e, total.GetDouble(e) + term.GetDouble(e));
      }
    }
  }
  if (algorithm->operand_type != ElementType::kF64) total = ConvertArray(total, ElementType::kF32);
  return ConvertArray(total, inst.type());
}

}  // namespace

Literal Dot(const Instruction& inst, const Literal& lhs, const Literal& rhs) {
  return Contract(inst, lhs, rhs, DotSums);
}

Literal ScaledDot(const Instruction& inst, Values operands) {
  return Dot(inst, Scaled(operands[0], operands[2]), Scaled(operands[1], operands[3]));
}

Literal RaggedDot(const Instruction& inst, Values operands) {
  const RaggedDotForm form(inst);
  const Literal& lhs = operands[0];
  const Literal& rhs = operands[1];
  const Literal& sizes = operands[2];
  if (form.mode == RaggedDotForm::kBatch) return Dot(inst, lhs, rhs);
  const bool by_rows = form.mode == RaggedDotForm::kRows;
  const Shape product(inst.type(),
                      Dims(inst.dims().begin() + (by_rows ? 0 : 1), inst.dims().end()));
  const Instruction dot(Opcode::kDot, product, {}, form.dot_attributes);
  Literal result(inst.shape());
  for (int64_t g = 0; g < sizes.shape().dims().back(); ++g) {
    if (by_rows) {
      const Literal all_rows = Dot(dot, lhs, SliceAt(rhs, inst.Get(attr::kRhsGroupDims)[0], g));
      CopyGroup(sizes, g, form.other_ragged_dim, form.other_size_dims, all_rows, result);
      continue;
    }
    Literal lhs_group(lhs.shape());
    Literal rhs_group(rhs.shape());
    CopyGroup(sizes, g, form.ragged_dim, form.size_dims, lhs, lhs_group);
    CopyGroup(sizes, g, form.other_ragged_dim, form.other_size_dims, rhs, rhs_group);
    SetSliceAt(result, 0, g, Dot(dot, lhs_group, rhs_group));
  }
  return result;
}

Literal Convolution(const Instruction& inst, Values operands) {
  return Contract(inst, operands[0], operands[1], ConvolutionSums);
}

}  // namespace hlocc::eval
