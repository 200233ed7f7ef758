// Emits a matrix product as product_plan.h describes it:
//
//   for each block of rows and columns in this task's share:
//     for each block of the depth:
//       pack the columns
//       for each tile of rows:
//         for each panel: run the micro-kernel
//         after the last block of the depth, run the epilogue on the tile's sums
//
// Operands are read through the element emitter, so transposes, slices, converts and the patches
// of a convolution take no pass of their own. Each block of the depth is summed from zero, and then
// added to those before it.

#include <llvm/IR/MDBuilder.h>

#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/kernels/register_tile.h"
#include "targets/cpu/planning/product_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

using cpu_tuning::kPrefetchSteps, cpu_tuning::kRowPrefetchSteps;

// LLVM takes every loop to be equally long. It would spill the sums of the micro-kernel, to keep
// registers for an epilogue that lies in as many loops.
void MarkAsHot(llvm::BasicBlock& latch) {
  auto* branch = llvm::dyn_cast_or_null<llvm::BranchInst>(latch.getTerminator());
  if (branch == nullptr || !branch->isConditional()) return;
  branch->setMetadata(llvm::LLVMContext::MD_prof,
                      llvm::MDBuilder(latch.getContext()).createLikelyBranchWeights());
}

class ProductEmitter {
 public:
  ProductEmitter(KernelJob& job, const Instruction& product)
      : job_(job),
        loops_(job.loops),
        indices_(loops_.indices()),
        b_(loops_.ir()),
        emitter_(loops_, job.arithmetic, job.kernel, job.inputs),
        plan_(*job.plan().product),
        space_(SpaceOf(product, plan_.transposed, job.RegionOf(product.dims()))),
        multiplier_(FindMultiplier(product, job.features, plan_).value()),
        layout_(space_, plan_, multiplier_, job.carried_tile.has_value()),
        lanes_(static_cast<int>(plan_.lanes)),
        steps_(static_cast<int>(plan_.steps)),
        depth_(Product(layout_.depth_block)),
        packed_columns_(Scratch(layout_.packed_columns)),
        packed_rows_(Scratch(layout_.packed_rows)),
        zeros_(Scratch(layout_.zeros)),
        sums_(Scratch(layout_.sums)) {}

  void Emit() {
    const Dims grid = {space_.batches(), plan_.column_blocks, plan_.row_blocks};
    loops_.For(Product(grid), job_.share, [&](const IndexExpr& number) {
      const Index block = indices_.Delinearize(number, grid);
      batch_ = Name(block[0], space_.batches());
      panel_part_ = Part(layout_.panels, block[1], plan_.column_blocks);
      const Span tiles = Part(layout_.tiles, block[2], plan_.row_blocks);
      if (zeros_.base != nullptr)
        b_.CreateMemSet(zeros_.base, b_.getInt8(0), layout_.zeros.shape.byte_size(), {});
      const IndexExpr first_strip = job_.carried_tile ? number * layout_.strips : 0;
      auto multiply = [&](const IndexExpr& depth_block) {
        EnterDepthBlock(depth_block);
        if (plan_.pack_columns != Packing::kNone) PackColumns();
        Walk(tiles, [&](const IndexExpr& tile, const IndexExpr& local) {
          if (plan_.prefetches) ahead_ = DistanceToPrefetch(block[2], local);
          EmitTileOfRows(tile, IsDeep() ? first_strip + local : 0);
        });
      };
      job_.carried_tile ? multiply(*job_.carried_tile)
                        : loops_.For(Product(layout_.depth_blocks), multiply);
    });
  }

 private:
  // `count` items from `first` on, of `total`.
  struct Span {
    IndexExpr first;
    IndexExpr count;
    int64_t total;
  };

  bool IsDeep() const { return Product(layout_.depth_blocks) > 1; }
  int64_t TopLevel() const { return std::ssize(layout_.sum_periods); }

  ArrayRef Scratch(const ScratchArray& array) const {
    if (array.shape.byte_size() == 0) return {};
    return ArrayRef::Of(job_.ScratchAt(array.offset), array.shape);
  }

  // `e` as one variable, which is known to lie in [0, size).
  IndexExpr Name(const IndexExpr& e, int64_t size) {
    return size == 1 ? 0 : loops_.Bind(loops_.Evaluate(e), {0, size - 1});
  }

  Span Part(int64_t total, const IndexExpr& part, int64_t parts) {
    const IndexExpr first = indices_.FloorDiv(part * total, parts);
    if (total % parts == 0) return {first, total / parts, total};
    const IndexExpr count = indices_.FloorDiv((part + 1) * total, parts) - first;
    return {first, loops_.Bind(loops_.Evaluate(count), {total / parts, total / parts + 1}), total};
  }

  // Calls `body` with each item's number, and its number within the span.
  void Walk(const Span& span, absl::FunctionRef<void(const IndexExpr&, const IndexExpr&)> body) {
    loops_.For(0, span.count, {0, span.count.Range().hi - 1}, [&](const IndexExpr& local) {
      const IndexExpr item = span.first + local;
      body(item.Range().hi < span.total ? item : Name(item, span.total), local);
    });
  }

  // Calls `body` for each vector of the block's columns, with its first column within the block.
  void ForEachVector(
      int lanes, absl::FunctionRef<void(const IndexExpr& column, const IndexExpr& local)> body) {
    const int64_t whole = space_.columns() / lanes;
    const IndexExpr first = indices_.FloorDiv(panel_part_.first * plan_.panel_width(), lanes);
    IndexExpr count = indices_.FloorDiv(panel_part_.count * plan_.panel_width(), lanes);
    if (whole * lanes < layout_.panels * plan_.panel_width()) {
      const IndexExpr inside = indices_.Clamp(first + count, {0, whole}) - first;
      count = loops_.Bind(loops_.Evaluate(inside),
                          {std::min<int64_t>(inside.Range().lo, 0), count.Range().hi});
    }
    if (whole > 0) {
      Walk({first, count, whole}, [&](const IndexExpr& vector, const IndexExpr& local) {
        body(vector * lanes + indices_.Lane(lanes), local * lanes);
      });
    }
    const int rest = static_cast<int>(space_.columns() % lanes);
    if (rest == 0) return;
    const int64_t last_first = layout_.panels - layout_.block_panels;
    loops_.If(IsLastBlock(), [&] {
      body(whole * lanes + indices_.Lane(rest), whole * lanes - last_first * plan_.panel_width());
    });
  }

  llvm::Value* Equals(const IndexExpr& e, int64_t value) {
    return loops_.Holds({{Guard{e, {value, value}}}}).value;
  }
  llvm::Value* IsLastBlock() {
    return Equals(panel_part_.first + panel_part_.count, layout_.panels);
  }

  void EnterDepthBlock(const IndexExpr& number) {
    depth_block_ = number;
    depth_origin_ = indices_.Delinearize(number, layout_.depth_blocks);
    overlap_ = 0;
    for (size_t i = 0; i < depth_origin_.size(); ++i) {
      const int64_t length = layout_.depth_block[i];
      const int64_t last = layout_.depth_extents[i] - length;
      const IndexExpr start = depth_origin_[i] * length;
      depth_origin_[i] = start;
      if (last % length == 0) continue;
      depth_origin_[i] = Name(indices_.Clamp(start, {0, last}), last + 1);
      overlap_ = Name(start - depth_origin_[i], length);
    }
  }

  // The loops over one block of the depth, with the innermost `step` at a time.
  LoopNest DepthNest(int64_t step = 1, bool vector = false) const {
    LoopNest nest = LoopNest::Plain(layout_.depth_block);
    if (nest.loops.empty()) return nest;
    for (Loop& loop : nest.loops) loop.unrolled = plan_.depth.loops[loop.dims[0]].unrolled;
    nest.loops.back().step = step;
    nest.loops.back().vector = vector;
    return nest;
  }
  // Walks the steps of the current block that the one before it did not take. Only the fields of
  // a word are unrolled: LLVM would gather the loads of several steps, and spill sums to hold them.
  void ForEachNewStep(Values& sums, absl::FunctionRef<void(const Index&)> body) {
    LoopNest nest = DepthNest();
    if (overlap_ == 0) {
      return loops_.ForEach(nest, sums, [&](std::span<const Index> steps) { body(steps[0]); });
    }
    const Loop cut = nest.loops.front();  // Those outside it take one step in a block.
    nest.loops.erase(nest.loops.begin());
    loops_.For(overlap_, cut.extent, {0, cut.extent - 1}, sums, [&](const IndexExpr& i) {
      loops_.ForEach(nest, sums, [&](std::span<const Index> steps) {
        Index step = steps[0];
        step[cut.dims[0]] = i;
        body(step);
      });
    });
  }
  IndexExpr Depth(const Index& local) const { return Linearize(local, layout_.depth_block); }

  // The read of one operand at a point of the current block of the depth, and a step of its group.
  Read ReadOf(int operand, const IndexExpr& row, const IndexExpr& column, const Index& local,
              const IndexExpr& in_group = 0) {
    const Dims sizes = FoldSizes(space_.product());
    Index step(sizes.size());
    std::optional<Guard> inside;
    for (size_t i = 0; i < plan_.depth.loops.size(); ++i) {
      const Loop& loop = plan_.depth.loops[i];
      IndexExpr position = depth_origin_[i] + local[i];
      if (&loop == &plan_.depth.loops.back()) {
        position = position * steps_ + in_group;
        if (loop.extent % steps_ != 0 && position.Range().hi >= loop.extent) {
          inside = {position, {0, loop.extent - 1}};
          position = indices_.Clamp(position, inside->bounds);
        }
      }
      const Index parts = indices_.Delinearize(position, Pick(sizes, loop.dims));
      for (size_t j = 0; j < parts.size(); ++j) step[loop.dims[j]] = parts[j];
    }
    Read read = FoldReadsOf(indices_, space_.product(), space_.At(indices_, batch_, row, column),
                            step)[operand];
    if (inside) read.guards.push_back(*inside);
    return read;
  }

  // In the type that the instruction takes.
  Values Elements(int operand, std::span<const Read> reads) {
    std::vector<Element> elements;
    for (const Read& read : reads) elements.push_back({read.operand, read.index});
    Values values;
    for (const Placed& element : emitter_.EmitTogether(elements)) {
      llvm::Value* value = emitter_.arithmetic().Convert(element.value, elements[0].inst->type(),
                                                         multiplier_.TypeOf(operand));
      const std::vector<Guard>& inside = reads[values.size()].guards;
      values.push_back(inside.empty() ? value
                                      : Select(b_, loops_.Holds(inside).value, value,
                                               llvm::Constant::getNullValue(value->getType())));
    }
    return values;
  }

  // The operand's groups at one point, where the steps of each are neighbours in memory.
  llvm::Value* Groups(int operand, const IndexExpr& row, const IndexExpr& column,
                      const Index& local) {
    const int groups = std::max({row.lanes(), column.lanes(), LanesOf(local)});
    const IndexExpr lane = indices_.Lane(groups * steps_);
    auto spread = [&](const auto& e) {
      return steps_ == 1 ? e : indices_.AtLane(e, indices_.FloorDiv(lane, steps_)).value();
    };
    const Read read =
        ReadOf(operand, spread(row), spread(column), spread(local), indices_.Mod(lane, steps_));
    return Elements(operand, {&read, 1})[0];
  }

  // Its groups at several points, from a vector for each step.
  Values InterleavedGroups(int operand, const IndexExpr& row, const IndexExpr& column,
                           std::span<const Index> locals) {
    std::vector<Read> reads;
    for (const Index& local : locals) {
      for (int step = 0; step < steps_; ++step)
        reads.push_back(ReadOf(operand, row, column, local, step));
    }
    const Values elements = Elements(operand, reads);
    if (steps_ == 1) return elements;
    Values groups;
    const int lanes = RegisterLanes(std::max(row.lanes(), column.lanes()));
    for (auto first = elements.begin(); first != elements.end(); first += steps_) {
      // Interleave takes only vectors.
      llvm::Value* all = Interleave(b_, Values(first, first + steps_), std::max(lanes, 2));
      groups.push_back(SliceLanes(b_, all, 0, lanes * steps_));
    }
    return groups;
  }

  // Where so many groups from `first` on lie along a packed array.
  IndexExpr Packed(const IndexExpr& first, int groups) {
    return first * steps_ + indices_.Lane(groups * steps_);
  }

  llvm::Value* Zero(int lanes) {
    return llvm::Constant::getNullValue(RegisterType(b_.getContext(), layout_.type, lanes));
  }

  void PackColumns() {
    const int64_t width = plan_.panel_width();
    if (space_.columns() % width != 0) {
      // Stale bytes past the last column would do no harm, except as slow denormals.
      const IndexExpr last = packed_columns_.Offset({panel_part_.count - 1, 0, 0});
      llvm::Type* type = StorageType(b_.getContext(), packed_columns_.type);
      loops_.If(IsLastBlock(), [&] {
        b_.CreateMemSet(loops_.Address(packed_columns_.base, type, last).value, b_.getInt8(0),
                        depth_ * width * multiplier_.GroupBytes(), llvm::MaybeAlign());
      });
    }
    const int operand = 1 - space_.row_operand();
    // With a loop of their own, the steps of a group come from `interleave-weights`.
    const bool is_interleaved = steps_ > 1 && plan_.pack_columns == Packing::kAcross &&
                                plan_.depth.loops.back().extent == steps_;
    auto pack = [&](const IndexExpr& column, const IndexExpr& local, std::span<const Index> steps) {
      const Values values = is_interleaved ? Values{Groups(operand, 0, column, steps[0])}
                                           : InterleavedGroups(operand, 0, column, steps);
      const IndexExpr place = Packed(indices_.Mod(local, width), column.lanes());
      for (size_t i = 0; i < steps.size(); ++i) {
        emitter_.Write(packed_columns_, {indices_.FloorDiv(local, width), Depth(steps[i]), place},
                       values[i]);
      }
    };
    if (plan_.pack_columns == Packing::kAlong) {
      return ForEachVector(lanes_, [&](const IndexExpr& column, const IndexExpr& local) {
        loops_.ForEach(DepthNest(column.lanes() == lanes_ ? CeilDiv(lanes_, steps_) : 1), Share{},
                       [&](std::span<const Index> steps) { pack(column, local, steps); });
      });
    }
    loops_.ForEach(DepthNest(), Share{}, [&](std::span<const Index> steps) {
      ForEachVector(lanes_, [&](const IndexExpr& column, const IndexExpr& local) {
        pack(column, local, steps);
        if (column.lanes() == lanes_ && steps_ == 1) PrefetchColumns(column, steps[0]);
      });
    });
  }

  void PrefetchColumns(const IndexExpr& column, Index local) {
    if (depth_ < 4 * kPrefetchSteps) return;
    local.back() = local.back() + kPrefetchSteps;
    const IndexExpr first = column - indices_.Lane(lanes_);
    const Read read = ReadOf(1 - space_.row_operand(), 0, first, local);
    emitter_.Prefetch({read.operand, read.index});
  }

  // The elements by which a tile's prefetches advance in each step, so that all the tiles of a
  // block of rows cover the columns once.
  int64_t PrefetchStride() const {
    return CeilDiv(plan_.panel_width() * steps_, layout_.tiles / plan_.row_blocks);
  }

  // From where a panel starts in this block to a tile's share of the same panel in the next. Panels
  // follow each other, each with all of its depth.
  IndexExpr DistanceToPrefetch(const IndexExpr& row_block, const IndexExpr& tile) {
    const int64_t width = plan_.panel_width() * steps_;
    const int64_t last_share = CeilDiv(width, PrefetchStride()) - 1;
    const int64_t blocks = Product(layout_.depth_blocks);
    const IndexExpr moves_on = blocks == 1 ? 1 : indices_.FloorDiv(row_block + 1, plan_.row_blocks);
    const IndexExpr next_columns =
        loops_.Bind(loops_.Here(b_.CreateMul(loops_.Evaluate(panel_part_.count).value,
                                             loops_.Evaluate(moves_on).value)),
                    {0, layout_.block_panels}) *
            Product(layout_.depth_extents) -
        Linearize(depth_origin_, layout_.depth_extents);
    llvm::Value* steps = b_.CreateSelect(Equals(depth_block_, blocks - 1),
                                         loops_.Evaluate(next_columns).value, b_.getInt64(depth_));
    const int64_t all = layout_.panels * Product(layout_.depth_extents);
    return loops_.Bind(loops_.Here(steps), {-all, all}) * width +
           indices_.Clamp(tile, {0, last_share}) * (depth_ * PrefetchStride());
  }

  // The same element in an input of the kernel, if only ops of one read lie between.
  std::optional<Read> InInput(Read read) {
    while (job_.kernel.InputNumber(read.operand) < 0) {
      if (!HasIndexMap(*read.operand) || IsFold(*read.operand)) return std::nullopt;
      const Reads reads = ReadsOf(indices_, *read.operand, read.index,
                                  std::bind_front(&ElementEmitter::ReadIndex, &emitter_));
      if (reads.size() != 1) return std::nullopt;
      read = reads[0];
    }
    return read;
  }

  // The processor does not foresee rows whose steps lie far apart.
  void PrefetchRows(const IndexExpr& first_row, const Index& step) {
    if (job_.features.wants_small_code || depth_ < 2 * kRowPrefetchSteps || !step.back().AsAtom())
      return;
    const std::optional<Read> read =
        InInput(ReadOf(space_.row_operand(), first_row + (plan_.rows - 1), 0, step));
    if (!read) return;
    const ArrayRef& array = emitter_.input(read->operand);
    const IndexExpr offset = array.Offset(read->index);
    const int64_t stride = offset.CoefficientOf(step.back().AsAtom());
    const bool is_tile = !array.origin.empty();  // And so in the cache.
    if (!is_tile && std::abs(stride) * ByteWidth(array.type) >= cpu_tuning::kScatteredRowBytes)
      Prefetch(loops_, array, offset + stride * kRowPrefetchSteps, /*soon=*/false);
  }

  void PrefetchNextBlock(const IndexExpr& panel, const Index& step) {
    const std::optional<Read> read = InInput(
        ReadOf(1 - space_.row_operand(), 0, panel * plan_.panel_width(), Index(step.size())));
    if (!read) return;
    const ArrayRef& array = emitter_.input(read->operand);
    const IndexExpr first = array.Offset(read->index) + ahead_ + Depth(step) * PrefetchStride();
    const int64_t line = cpu_tuning::kCacheLineBytes / ByteWidth(array.type);
    for (int64_t i = 0; i < PrefetchStride(); i += line)
      Prefetch(loops_, array, first + i, /*soon=*/false);
  }

  void PackRows(const IndexExpr& first_row) {
    const int operand = space_.row_operand();
    if (plan_.pack_rows == Packing::kAcross) {
      const IndexExpr rows = first_row + indices_.Lane(static_cast<int>(plan_.rows));
      return loops_.ForEach(DepthNest(), Share{}, [&](std::span<const Index> steps) {
        emitter_.Write(packed_rows_, {Depth(steps[0]), Packed(0, RegisterLanes(plan_.rows))},
                       InterleavedGroups(operand, rows, 0, steps)[0]);
        PrefetchRows(first_row, steps[0]);
      });
    }
    loops_.For(plan_.rows, [&](const IndexExpr& row) {
      loops_.ForEach(DepthNest(lanes_, true), Share{}, [&](std::span<const Index> steps) {
        const IndexExpr groups = Depth(steps[0]);
        emitter_.Write(packed_rows_,
                       {row, Packed(indices_.AtLane(groups, 0).value(), groups.lanes())},
                       Groups(operand, first_row + row, 0, steps[0]));
      });
    });
  }

  // A row's element, where each pixel may be padding. The test stays outside the loop over the
  // pixel's channels, by choosing between its address and that of zeros. Null if it cannot.
  llvm::Value* ReadPixelOrZeros(const IndexExpr& row, const Index& step) {
    const Read read = ReadOf(space_.row_operand(), row, 0, step);
    const Instruction* source = read.operand;
    while (IsView(*source) || source->Is(Opcode::kSlice)) source = source->operand(0);
    const IndexExpr& channel = step.back();
    if (read.guards.empty() || job_.kernel.InputNumber(source) < 0 || source->type() != zeros_.type)
      return nullptr;
    const ArrayRef& array = emitter_.input(source);
    const IndexExpr first = array.Offset(InInput(read).value().index) - channel;
    const Placed inside = loops_.Holds(read.guards);
    if (std::max(first.level(), inside.level) >= channel.level()) return nullptr;
    const Placed pixel =
        loops_.Address(array.base, StorageType(b_.getContext(), array.type), first);
    ArrayRef chosen = zeros_;
    chosen.base =
        loops_
            .Place(std::max(inside.level, pixel.level),
                   [&] { return b_.CreateSelect(inside.value, pixel.value, zeros_.base); })
            .value;
    return emitter_.Read(chosen, {channel});
  }

  // Walks the steps of a block for a tile, but for the pixels that are padding in all its rows.
  void ForEachNeededStep(const IndexExpr& first_row, Values& sums,
                         absl::FunctionRef<void(const Index&)> body) {
    if (zeros_.base == nullptr || overlap_ != 0 || layout_.depth_block.back() == 1)
      return ForEachNewStep(sums, body);
    LoopNest pixels = DepthNest();
    const int64_t channels = pixels.loops.back().extent;
    pixels.loops.pop_back();
    loops_.ForEach(pixels, sums, [&](std::span<const Index> steps) {
      Index step = steps[0];
      // Unless the last loop has channels alone, the guards differ along it.
      llvm::Value* is_needed =
          b_.getInt1(plan_.depth.loops.back().dims != Dims{std::ssize(plan_.depth.sizes) - 1});
      for (int64_t i = 0; i < plan_.rows; ++i) {
        const Read read = ReadOf(space_.row_operand(), first_row + i, 0, step);
        is_needed = b_.CreateOr(is_needed, loops_.Holds(read.guards).value);
      }
      loops_.If(is_needed, sums, [&] {
        loops_.For(0, channels, {0, channels - 1}, sums, [&](const IndexExpr& channel) {
          step.back() = channel;
          body(step);
        });
      });
    });
  }

  // A vector of columns, which a short last panel may have only a part of, or none.
  llvm::Value* ColumnsInPlace(const IndexExpr& first, const Index& step) {
    const int64_t left = first.is_constant() ? space_.columns() - first.constant() : lanes_;
    const int operand = 1 - space_.row_operand();
    if (left <= 0) {
      return llvm::Constant::getNullValue(
          RegisterType(b_.getContext(), multiplier_.TypeOf(operand), lanes_ * steps_));
    }
    const int lanes = static_cast<int>(std::min<int64_t>(left, lanes_));
    llvm::Value* groups = Groups(operand, 0, first + indices_.Lane(lanes), step);
    return LanesOf(groups) == 1 ? groups : SliceLanes(b_, groups, 0, lanes_ * steps_);
  }

  // Calls `body` with each panel of the block, and its number within that. A short last one that is
  // read in place gets code of its own.
  void ForEachPanel(absl::FunctionRef<void(const IndexExpr&, const IndexExpr&)> body) {
    const int64_t whole = space_.columns() / plan_.panel_width();
    if (plan_.pack_columns != Packing::kNone || whole == layout_.panels)
      return Walk(panel_part_, body);
    const IndexExpr inside =
        indices_.Clamp(panel_part_.first + panel_part_.count, {0, whole}) - panel_part_.first;
    const IndexExpr count = loops_.Bind(loops_.Evaluate(inside), {0, layout_.block_panels});
    if (whole > 0) Walk({panel_part_.first, count, whole}, body);
    loops_.If(IsLastBlock(), [&] { loops_.Fence([&] { body(whole, layout_.block_panels - 1); }); });
  }

  // Adds one step of the depth, or one group of them, to the tile's sums.
  void MultiplyStep(const IndexExpr& first_row, const IndexExpr& panel,
                    const IndexExpr& local_panel, const Index& step, RegisterTile& sums) {
    const int operand = space_.row_operand();
    Values columns;
    for (int64_t first = 0; first < plan_.panel_width(); first += lanes_) {
      columns.push_back(
          plan_.pack_columns == Packing::kNone
              ? ColumnsInPlace(panel * plan_.panel_width() + first, step)
              : emitter_.Read(packed_columns_, {local_panel, Depth(step), Packed(first, lanes_)}));
    }
    if (plan_.prefetches) PrefetchNextBlock(panel, step);
    if (plan_.pack_rows == Packing::kNone) PrefetchRows(first_row, step);
    auto row = [&](int64_t i) {
      if (llvm::Value* element = zeros_.base ? ReadPixelOrZeros(first_row + i, step) : nullptr)
        return element;
      if (plan_.pack_rows == Packing::kNone) return Groups(operand, first_row + i, 0, step);
      return emitter_.Read(packed_rows_, plan_.pack_rows == Packing::kAlong
                                             ? Index{i, Packed(Depth(step), 1)}
                                             : Index{Depth(step), Packed(i, 1)});
    };
    sums.Multiply(row, columns);
  }

  void Finish(const IndexExpr& row, const IndexExpr& column, llvm::Value* sum) {
    const Instruction& product = space_.product();
    emitter_.Supply(&product,
                    loops_.Here(emitter_.arithmetic().Convert(sum, layout_.type, product.type())));
    const Index point = space_.At(indices_, batch_, row, column);
    emitter_.WriteOutputs(job_.outputs, {{OutputIndex(indices_, job_.kernel, &product, point)}});
  }

  // Transposes the sums a square at a time, for outputs in which the rows are neighbours.
  void FinishAlongRows(const IndexExpr& first_row, const IndexExpr& strip) {
    const ArrayRef square = Scratch(layout_.square);
    const int side = RegisterLanes(plan_.rows);
    const IndexExpr all = indices_.Lane(side);
    ForEachVector(side, [&](const IndexExpr& columns, const IndexExpr& local) {
      Values sums;
      for (int64_t i = 0; i < side; ++i)
        sums.push_back(
            emitter_.Read(sums_, {strip, TopLevel(), std::min(i, plan_.rows - 1), local + all}));
      TransposeLanes(b_, sums);
      for (int64_t i = 0; i < side; ++i) emitter_.Write(square, {i, all}, sums[i]);
      loops_.For(columns.lanes(), [&](const IndexExpr& i) {
        Finish(first_row + indices_.Lane(static_cast<int>(plan_.rows)),
               indices_.AtLane(columns, i).value(), emitter_.Read(square, {i, all}));
      });
    });
  }

  llvm::Value* Add(llvm::Value* a, llvm::Value* b) {
    return emitter_.arithmetic().Emit(Opcode::kAdd, layout_.type, {{a, b}});
  }

  // After the last block of each period, a level of a strip's sums goes into the next.
  void CarrySums(const IndexExpr& strip, llvm::Value* is_last) {
    for (int64_t level = 0; level < TopLevel(); ++level) {
      llvm::Value* is_full = Equals(indices_.Mod(depth_block_ + 1, layout_.sum_periods[level]), 0);
      loops_.If(b_.CreateOr(is_full, is_last), [&] {
        loops_.For(plan_.rows, [&](const IndexExpr& row) {
          loops_.For(layout_.block_panels * plan_.vectors, [&](const IndexExpr& vector) {
            const IndexExpr column = vector * lanes_ + indices_.Lane(lanes_);
            const Index lower = {strip, level, row, column};
            const Index upper = {strip, level + 1, row, column};
            emitter_.Write(sums_, upper,
                           Add(emitter_.Read(sums_, upper), emitter_.Read(sums_, lower)));
            emitter_.Write(sums_, lower, Zero(lanes_));
          });
        });
      });
    }
  }

  // `strip` says where in `sums_` the tile's sums are kept.
  void EmitTileOfRows(const IndexExpr& tile, const IndexExpr& strip) {
    // Rather than have fewer rows, the last tile overlaps the one before it.
    const IndexExpr first_row = indices_.Clamp(tile * plan_.rows, {0, space_.rows() - plan_.rows});
    if (plan_.pack_rows != Packing::kNone) PackRows(first_row);
    if (IsDeep()) {
      loops_.If(Equals(depth_block_, 0), [&] {
        llvm::Type* type = StorageType(b_.getContext(), layout_.type);
        b_.CreateMemSet(
            loops_.Address(sums_.base, type, sums_.Offset({strip, 0, 0, 0})).value, b_.getInt8(0),
            sums_.Offset({1, 0, 0, 0}).constant() * ByteWidth(layout_.type), llvm::MaybeAlign());
      });
    }
    ForEachPanel([&](const IndexExpr& panel, const IndexExpr& local_panel) {
      RegisterTile sums(b_, emitter_.arithmetic(), plan_, multiplier_);
      llvm::BasicBlock* innermost = nullptr;
      ForEachNeededStep(first_row, sums.registers(), [&](const Index& step) {
        MultiplyStep(first_row, panel, local_panel, step, sums);
        innermost = b_.GetInsertBlock();
      });
      if (innermost != nullptr) MarkAsHot(*innermost);  // Or else every window is padding.
      // A column at a time, so that few registers hold what its rows share.
      for (int64_t vector = 0; vector < plan_.vectors; ++vector) {
        for (int64_t row = 0; row < plan_.rows; ++row) {
          const IndexExpr column = vector * lanes_ + indices_.Lane(lanes_);
          llvm::Value* sum = sums.Sums(row, vector);
          if (plan_.epilogue_in_registers) {
            Finish(first_row + row, panel * plan_.panel_width() + column, sum);
            continue;
          }
          const Index place = {strip, 0, row, local_panel * plan_.panel_width() + column};
          emitter_.Write(sums_, place, IsDeep() ? Add(emitter_.Read(sums_, place), sum) : sum);
        }
      }
    });
    if (plan_.epilogue_in_registers) return;
    llvm::Value* is_last = Equals(depth_block_, Product(layout_.depth_blocks) - 1);
    CarrySums(strip, is_last);
    loops_.If(is_last, [&] {
      if (plan_.epilogue_along_rows) return FinishAlongRows(first_row, strip);
      loops_.For(plan_.rows, [&](const IndexExpr& row) {
        ForEachVector(lanes_ * static_cast<int>(plan_.epilogue_vectors),
                      [&](const IndexExpr& column, const IndexExpr& local) {
                        Finish(first_row + row, column,
                               emitter_.Read(sums_, {strip, TopLevel(), row,
                                                     local + indices_.Lane(column.lanes())}));
                      });
      });
    });
  }

  KernelJob& job_;
  LoopBuilder& loops_;
  IndexContext& indices_;
  llvm::IRBuilder<>& b_;
  ElementEmitter emitter_;
  const ProductPlan& plan_;
  const ProductSpace space_;
  const Multiplier multiplier_;
  const ProductLayout layout_;
  const int lanes_;
  const int steps_;
  const int64_t depth_;  // Of one block.
  const ArrayRef packed_columns_;
  const ArrayRef packed_rows_;
  const ArrayRef zeros_;
  const ArrayRef sums_;

  // Where the open loops are.
  IndexExpr batch_;
  Span panel_part_{};
  IndexExpr depth_block_;
  Index depth_origin_;
  IndexExpr ahead_;    // What DistanceToPrefetch gave.
  IndexExpr overlap_;  // The steps of its outermost loop that the block before it has taken.
};

}  // namespace

void EmitProductKernel(KernelJob& job) { ProductEmitter(job, *FindProduct(job.kernel)).Emit(); }

}  // namespace hlocc
