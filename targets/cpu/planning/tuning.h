// The numbers by which the CPU's passes and planners choose, with the reason for each. None changes
// a result beyond the order of a sum. They were tuned on Zen 3 (AVX2) and Zen 5 (AVX-512);
// docs/performance.md says on which programs. Sizes of code are in the units of Footprint::size,
// about one vector instruction.
#pragma once

#include <array>
#include <cstdint>

namespace hlocc::cpu_tuning {

// What a core does in a cycle, when a kernel's cost decides on its tasks.
inline constexpr double kFlopsPerCycle = 24;  // Three quarters of two 8-lane multiply-adds.
inline constexpr double kTranscendentalsPerCycle = 0.7;
inline constexpr double kBytesPerCycle = 24;  // From the second-level cache.
inline constexpr double kCyclesOfScatteredAccess = 3;
// Waking the pool takes about a microsecond, so a task should take a few.
inline constexpr int64_t kTaskCycles = 6000;
inline constexpr int64_t kMostTasks = 64;
inline constexpr int64_t kCopiedBytesInTask = 128 << 10;
inline constexpr int64_t kCacheLineBytes = 64;
inline constexpr int64_t kMinWorkerBytes =
    2048;  // Of scratch, or a core prefetches the next one's.

// Inline kernels keep their arrays in registers, which pays most in a loop.
inline constexpr int64_t kMaxInlineElements = 4;
inline constexpr int64_t kMaxInlineElementsInLoop = 64;
// LLVM's time grows faster than the size of a function.
inline constexpr int64_t kMaxInlinedInstructions = 2000;

// A microcontroller keeps only the smallest arrays on the stack. The arena reuses its bytes.
inline constexpr int64_t kLittleStackArrayBytes = 32;
inline constexpr int64_t kLittleStackBytes = 1024;

// Under -Os: the most that is unrolled, and the rows and the vectors of a product's tile.
inline constexpr int64_t kMaxSmallUnrolledSize = 8;
inline constexpr int64_t kMaxSmallTileSide = 2;

// Without vectors, a short body is repeated, so that it pays less for its loop and waits less for
// its loads.
inline constexpr int64_t kScalarSteps = 4;
inline constexpr int64_t kMaxSizeForScalarSteps = 8;

// Loops: how much code a nest may make. LLVM takes about 45 us for each instruction.
inline constexpr int64_t kMaxUnrolledSize = 160;
inline constexpr double kMaxCopiesOfGivenPlan = 4096;  // More would take LLVM minutes.
inline constexpr int64_t kMaxUnrolledElements = 64;  // Arrays this small may be kept in registers,
inline constexpr int64_t kMaxScalarElements = 4;     // and these in scalar ones.
inline constexpr int64_t kMaxUnrolledFoldSize = 24;
inline constexpr int64_t kMaxTransposedSize = 600;  // Of all the rows of a square.
inline constexpr double kLongRunWork = 2e7;         // A kernel with more is worth twice the code.
// A border that only costs a select is cut out if the kernel is small, and runs for long enough to
// repay three copies of it.
inline constexpr int64_t kMaxSizeToCut = 50;
inline constexpr int64_t kMinExtentToCut = 8;
inline constexpr double kMinWorkToCut = 1e6;
// Borders this near an end of a loop share one piece, or past this size are not cut out at all.
inline constexpr int64_t kMaxRim = 8;
inline constexpr int64_t kRimsInExtent = 6;
inline constexpr int64_t kMaxSizeWithRims = 1500;

// Loops: what an access costs, beside 1 for a whole vector of neighbours.
inline constexpr double kShuffleCost = 5;  // Of a vector that comes from loads and shuffles,
inline constexpr double kShuffleCostOfStride = 1.25;   // or this times the stride.
inline constexpr int64_t kMaxStrideOfWideVectors = 4;  // Past it, more registers are too much code.
inline constexpr double kStridedLaneCost = 2.5;  // Otherwise each lane is loaded or stored alone,
inline constexpr double kGatheredLaneCost = 4;   // and may have its address worked out too.
inline constexpr double kChainLatency = 3;       // Each step of a scalar fold waits for the last.
inline constexpr double kLaneMergeCost = 8;      // Of folding a vector of totals into one.
inline constexpr double kJointMergeCost = 3;     // The same for each of several at once.
inline constexpr int64_t kMinTransposedLanes = 4;

// Loops: the registers in one vector value. Their instructions overlap, so small bodies get more. A
// fold needs enough of them to hide the latency of its sums.
struct Registers {
  int64_t max_size;
  int64_t count;
};
inline constexpr std::array<Registers, 2> kPlainRegisters = {{{8, 4}, {64, 2}}};
inline constexpr std::array<Registers, 3> kFoldedRegisters = {{{6, 8}, {12, 4}, {24, 2}}};
inline constexpr std::array<Registers, 2> kAcrossFoldRegisters = {{{10, 4}, {40, 2}}};
inline constexpr int64_t kLongRunRegisters = 2;
// A polynomial is a chain of latencies, longer than the processor can see past.
inline constexpr Registers kChainRegisters = {96, 4};
inline constexpr int64_t kMinChainElements = 512;

// A fold down the rows of a matrix past the first-level cache takes as much of each row as the
// registers hold, since the cache delivers long runs up to twice as fast as short ones.
inline constexpr int64_t kMaxSizeForWholeRows = 12;
inline constexpr int64_t kShareOfL1ForWholeRows = 2;

// Loops: rows that are emitted side by side, to share the loads of a fold.
inline constexpr int64_t kMaxSharingSize = 16;
inline constexpr int64_t kSharingRows = 4;
inline constexpr int64_t kMinExtentWithRemainder = 17;  // Shorter loops take rows that divide them.
inline constexpr double kRegistersForTotals = 0.75;     // Of all; the rest hold what is loaded.
inline constexpr int64_t kMaxSimpleFoldSize = 8;        // Past it, a total needs temporaries:
inline constexpr int64_t kRegistersOfComplexTotal = 3;
// A long sum with fewer registers of results than this keeps several totals of each.
inline constexpr int64_t kTotalsUnderWay = 8;
inline constexpr int64_t kMaxTotals = 4;
inline constexpr int64_t kMinStepsForTotals = 64;

// Loops: a vector of results that each fold along their own row. It is more code, so it must be
// clearly cheaper.
inline constexpr double kGainOfRowsInLanes = 0.8;
inline constexpr int64_t kMaxSizeOfRowsInLanes = 160;
inline constexpr int64_t kMaxUnrolledVectorsOfFold = 3;

// Loops: transposes. A plain copy of a large array takes squares as wide as a line of the cache,
// and tiles of them whose pages the processor can remember.
inline constexpr int64_t kMaxSquareSide = 16;
inline constexpr int64_t kMaxWideSquareSize = 2;
inline constexpr int64_t kMinWideSquareElements = 1 << 16;
inline constexpr int64_t kMinWideSquares = 4;  // Along each side.
inline constexpr int64_t kTransposeTile = 256;

// A running total along memory takes this many registers at a time. Across it, one register of sums
// would wait for each addition, and two steps at a time wait for one.
inline constexpr int64_t kScanRegisters = 2;
inline constexpr int64_t kScanSteps = 2;

// Of one task's part of a scatter's rows, or one core prefetches the lines of the next.
inline constexpr int64_t kMinScatterPartBytes = 1024;
// Fewer indices are read one by one, and a smaller array is not shared out by ranges.
inline constexpr int64_t kMinIndicesToOwn = 64;
inline constexpr int64_t kMinIndicesInLanes = 8;
inline constexpr int64_t kScatterRegisters = 2;  // Of 32-bit indices.
inline constexpr int64_t kMinOwnedBytes = 4096;
// Each copy of a crowded array must get several updates for each element that it adds.
inline constexpr int64_t kMinUpdatesInCopy = 16384;
inline constexpr int64_t kUpdatesForCopiedElement = 16;
inline constexpr int64_t kMaxScatterCopies = 16;

// Products: the tile in registers. A core starts two multiply-adds or two loads in a cycle, and
// needs nine sums under way to hide their four cycles of latency.
inline constexpr int64_t kMaxTileRows = 8;  // Each may need an address register.
inline constexpr int64_t kMaxTileVectors = 4;
inline constexpr double kIssueWidth = 2;
inline constexpr int64_t kSumsToHideLatency = 9;
// Panels come from the second-level cache, which a tile of few rows waits for.
inline constexpr double kPanelBytesPerCycle = 32;
// These break ties in favour of few loads, and then of tall tiles.
inline constexpr double kCyclesOfVectorLoad = 0.1;
inline constexpr double kCyclesOfRowLoad = 0.045;

// Pairs of bf16 halve the multiplying, and add to the packing.
inline constexpr int64_t kMinSideOfBf16 = 16;
inline constexpr int64_t kMinRunOfBf16 = 16;

// Products: the cycles that it takes to bring in an element, by how it lies, and to store a sum.
inline constexpr double kColumnAcrossCycles = 0.3;
inline constexpr double kColumnAlongCycles = 0.8;  // Through a transpose in registers.
inline constexpr double kColumnScatteredCycles = 2;
inline constexpr double kRowInPlaceCycles = 0.15;
inline constexpr double kRowAlongCycles = 0.4;
inline constexpr double kRowScatteredCycles = 0.7;
inline constexpr double kVectorStoreCycles = 0.2;
inline constexpr double kScalarStoreCycles = 1.5;
inline constexpr double kTransposedStoreCycles = 0.4;
// Stores a multiple of this apart fall into few sets of the caches, and evict each other.
inline constexpr int64_t kAliasingBytes = 2048;
inline constexpr double kThrashingStoreCycles = 30;

// Products: blocks. A row of a block of the depth is a page, so a tile of rows fits the first-level
// cache; a narrow product goes deeper, until its panels take a quarter of the second.
inline constexpr int64_t kDepthBlockBytes = 4096;
inline constexpr int64_t kDeepPanelsShareOfL2 = 4;
inline constexpr int64_t kBlockShareOfL2 = 2;   // For the panels, and again for waiting sums.
inline constexpr int64_t kDepthBlockSlack = 4;  // A block may be this part longer, to end a loop.
inline constexpr int64_t kDepthOverlapShare = 16;  // What overlaps is packed twice.
inline constexpr int64_t kMaxExtraBlocks = 64;  // Of columns, tried past what the cache asks for.
// Each doubling of the cores counts this much less, since more blocks for them slow the others.
inline constexpr double kWeightOfMoreCores = 8;
// More blocks than cores let the faster ones take more, down to these sizes.
inline constexpr int64_t kWantedBlocks = 32;
inline constexpr int64_t kMinTilesInBlock = 16;
inline constexpr int64_t kMinPanelsInBlock = 2;
// Rows whose steps lie this far apart fall into few sets of the cache. They are packed if they are
// long, and used for several panels.
inline constexpr int64_t kScatteredRowBytes = 512;
inline constexpr int64_t kMaxScatteredRowDepth = 32;
inline constexpr int64_t kMinPanelsToPackRows = 3;
// They are asked for this many steps ahead. If they lie a multiple of that far apart, the cache
// holds only so many lines of them for the next tile.
inline constexpr int64_t kRowPrefetchSteps = 24;
inline constexpr int64_t kMaxAliasedRowDepth = 256;
// How many steps of the depth ahead packing asks for the columns, which often come from far away.
inline constexpr int64_t kPrefetchSteps = 8;
// A tile fetches a few lines after so many steps, and a shallower one could not hide their wait.
inline constexpr int64_t kStepsBetweenFetches = 16;
inline constexpr int64_t kMinDepthToFetch = 32;
inline constexpr int64_t kMaxUnrolledFetches = 8;
// A band of scattered rows takes a few lines in each step.
inline constexpr int64_t kBandBytes = 384;
inline constexpr int64_t kMaxBand = 16;
inline constexpr int64_t kMinBands = 2;  // In a block of rows, since the first is not fetched.
inline constexpr int64_t kStepsBetweenTilesOfBand = 2;
// Columns that are read where they lie: up to so many tiles of rows widen them each for itself, and
// a block takes this part of the second-level cache, since the next is fetched beside it.
inline constexpr int64_t kMaxTilesToWiden = 3;
inline constexpr int64_t kFetchedShareOfL2 = 4;
// Up to so many tiles read a plain matrix in place, in so many runs at a time of these lengths.
inline constexpr int64_t kMaxTilesToStream = 2;
inline constexpr int64_t kStreamedDepth = 32;
inline constexpr int64_t kMinStreamedRunBytes = 512;
inline constexpr int64_t kMaxStreamedRunBytes = 4096;
// A few tiles multiply a panel as fast as memory delivers it, so they wait for all of the first
// block. It is short: of a panel, so many bytes times the square of the tiles, between these.
inline constexpr int64_t kFetchedBytesOfTile = 1024;
inline constexpr int64_t kMinFetchingTiles = 4;
inline constexpr int64_t kMaxFetchingTiles = 32;
// A small operand of a skinny product is transposed first if each element is used this often.
inline constexpr int64_t kUsesToTranspose = 16;
// Operands that are packed ahead: the most padding, and the tiles of rows that share attention's
// keys.
inline constexpr int64_t kPaddedShareOfColumns = 8;
inline constexpr int64_t kRowTilesToPackAhead = 8;

// Weights. A strip is as wide as a tile in registers, or less if that saves padding. A tile that
// unpacks narrow weights is tall, so that more rows share the work.
inline constexpr int64_t kRegistersForStripVector = 8;
inline constexpr int64_t kNarrowStripVectors = 2;
// Past these, it is quicker to unpack a block once than in each tile of rows.
inline constexpr int64_t kMaxRowsToUnpackInTiles = 24;
inline constexpr int64_t kMaxSizeToUnpackInTiles = 24;
inline constexpr int64_t kPaddedShareOfWideStrips = 32;
inline constexpr int64_t kMinElementsInWords = 1024;  // A smaller array saves less than the code.
inline constexpr int64_t kMinElementsInGroups = 4096;
inline constexpr int64_t kTermsForScale = 8;  // That are summed before they are scaled.
inline constexpr int64_t kMinDepthToScaleSums = 128;
// A processor's own prefetcher stops at each page, and starts slowly on the next.
inline constexpr int64_t kStreamAheadBytes = 4096;
inline constexpr int64_t kMinPrefetchedBytes = 8 << 10;
inline constexpr int64_t kCachesToStream = 8;  // From nearer by, asking ahead costs a third more.

// Products: the epilogue. A long one takes several registers at a time. A short one is unrolled
// into the tile, where the product is too shallow to hide a trip through memory.
inline constexpr int64_t kMinWideEpilogueSize = 17;
inline constexpr int64_t kMaxWideEpilogueSize = 256;  // Of all its registers.
inline constexpr int64_t kMaxUnrolledEpilogueSize = 8;
inline constexpr int64_t kMaxDepthInRegisters = 128;

// Attention: the least that is worth a sweep, for each head. Without a mask it takes more scores.
inline constexpr int64_t kMinSweptRows = 64;
inline constexpr int64_t kMinSweptKeys = 128;
inline constexpr int64_t kMinSweptScores = 128 * 128;
inline constexpr int64_t kMinSweptRowsOfAll = 256;  // Tasks cannot share the keys of a row.
// A narrower head is mostly padding, and the panel of a wider one leaves the first-level cache.
inline constexpr int64_t kMinQuickWidth = 8;
inline constexpr int64_t kMaxQuickWidth = 256;
// The least for several sweeps: under a mask, in a gradient, and otherwise.
inline constexpr int64_t kMinMaskedSideToSweepAgain = 512;
inline constexpr int64_t kMinScoresToSweepAgain = 2048 * 2048;
inline constexpr int64_t kMinKeysToSweepAgain = 8192;

// Attention: the tile in registers, where a load costs this part of a multiply-add.
inline constexpr int64_t kMaxSweepSteps = 12;
inline constexpr double kCostOfSweepLoad = 0.4;
inline constexpr int64_t kMaxSweptWidth = 512;
// A chunk's scores share the first-level cache with a panel's rows, or with the chunk's values.
inline constexpr int64_t kKeysInChunk = 128;
inline constexpr int64_t kKeysInMaskedChunk = 64;
inline constexpr int64_t kMinKeysToSkip = 128;
// Each group of panels packs the keys again, and so does each task.
inline constexpr int64_t kMaxSweepPanels = 48;
inline constexpr int64_t kSweptRowsInTask = 1024;
inline constexpr int64_t kMinSweptRowsInTask = 64;  // Where that would leave too few tasks.

// Sorts. Without vectors, insertion beats a radix sort's tables on short rows.
inline constexpr int64_t kMaxInsertionLength = 48;
inline constexpr int64_t kMinRankedLength = 5;  // A vector waits for the stores of its records.
// A quicksort splits until a part has so many bytes of keys. It needs wide vectors to beat a radix
// sort, and unless it compares 64 bits at once, a row that is not long and a key that is not short.
inline constexpr int64_t kRankedKeyBytes = 256;
inline constexpr int64_t kMinQuickSortBytes = 32;
inline constexpr int64_t kMaxQuickSortLength = 2048;
inline constexpr int64_t kMaxRadixKeyBits = 16;
// A top-k keeps candidates where the row is several times k, and then mostly compares vectors with
// the worst of them.
inline constexpr int64_t kMaxVectorsToSortWhole = 4;
inline constexpr int64_t kRowsOfKToSelect = 4;
inline constexpr double kSelectedElementsPerCycle = 4;
inline constexpr double kCyclesOfSelected = 400;
inline constexpr double kCyclesOfComparison = 20;  // Mostly a branch that cannot be predicted.
inline constexpr double kCyclesOfSortedByKey = 20;

// Fourier transforms. A longer line leaves the second-level cache, so it is folded into a matrix;
// sooner if there are too few lines to fill a vector.
inline constexpr int64_t kMaxFftPoints = 1 << 14;
inline constexpr int64_t kMaxFftPointsOfFewLines = 1 << 8;
inline constexpr int64_t kFewFftLines = 4;
inline constexpr double kCyclesToMoveFftPoint = 12;  // Into the lanes of a vector, and back.
inline constexpr double kCyclesOfFftLevel = 2;
inline constexpr int64_t kFftRowsShareOfL2 = 4;     // For a group in the widest vectors.
inline constexpr int64_t kMinFftColumnsBytes = 32;  // Of one part of each. Fewer are transposed.
// Once the transforms are this short, each is finished while it is in the first-level cache.
inline constexpr int64_t kCachedFftBytes = 16 << 10;

// Small matrices, whose code is generated for their sizes. Reflectors may be longer than the order.
inline constexpr int64_t kMaxSmallOrder = 64;
inline constexpr int64_t kMaxSmallSolveOrder = 128;
inline constexpr int64_t kMaxSmallLength = 1024;
inline constexpr int64_t kMaxSmallElements = 8192;
// The code that may be unrolled, and the same in a loop or for a batch of so many.
inline constexpr double kMaxUnrolledMatrixSize = 150;
inline constexpr double kMaxHotMatrixSize = 600;
inline constexpr int64_t kMinHotBatch = 256;
// In a loop, these are inline. Their workspace is then on the stack.
inline constexpr int64_t kMaxInlineOrder = 12;
inline constexpr int64_t kMaxMatrixStackBytes = 64 << 10;  // Only an edited plan comes near it.
inline constexpr double kSizeOfInlinedInstruction = 6;
// A sum down a column of so many vectors takes two at a time, to hide its latency.
inline constexpr int64_t kMinVectorsToPair = 12;
// Lanes inside a matrix gain as much as one more matrix in the lanes does, for each so many rows,
// up to half of the lanes.
inline constexpr int64_t kRowsForLane = 8;
inline constexpr int64_t kSidesToFillLanes = 8;  // A triangle then needs no packing.
inline constexpr int64_t kMaxScalarRows = 7;     // Masks and sums across lanes would cost more.
inline constexpr int64_t kMaxScalarSides = 3;
inline constexpr double kCyclesOfSpectrumWork = 4;  // Its iteration repeats.

// Blocked factorizations. A wider block makes the products deeper, and leaves more work outside
// them. All these columns are multiples of the tallest panel, of 48.
struct Block {
  int64_t max_order;
  int64_t columns;
};
inline constexpr std::array<Block, 2> kCholeskyBlocks = {{{1200, 96}, {INT64_MAX, 192}}};
inline constexpr std::array<Block, 4> kLuBlocks = {
    {{96, 96}, {600, 48}, {2500, 96}, {INT64_MAX, 192}}};
inline constexpr std::array<Block, 3> kQrBlocks = {{{192, 192}, {1200, 48}, {INT64_MAX, 96}}};
// A matrix in the cache gains nothing from joining more than a narrow block's reflections.
inline constexpr int64_t kMaxQrBlock = 192;
inline constexpr int64_t kMaxQrBlockBytes = 512 << 10;
inline constexpr int64_t kSidesForJoined =
    6;  // The columns that pay for each reflection of a block.
// The columns of a part. It packs the other operand again, so it is wider once there are many.
inline constexpr int64_t kGrain = 48;
inline constexpr int64_t kMaxGrain = 96;
inline constexpr int64_t kManyGrains = 12;
inline constexpr int64_t kWantedSolveParts = 16;
inline constexpr int64_t kLanesForNarrowSide = 4;  // Fewer sides than fill them are solved singly.
// QR in chunks of rows does three times the arithmetic on a block, so only one that is well past
// the cache gains.
inline constexpr int64_t kMinTallBlockBytes = 8 << 20;
inline constexpr int64_t kMinTallAspect = 12;
inline constexpr int64_t kMaxTallBlock = 56;
inline constexpr int64_t kChunkBytes = 256 << 10;
// Threads share the rows of columns that are long enough to pay for a few steps each. Such an LU
// reads all earlier columns for each eight.
inline constexpr int64_t kMinLongColumnBytes = 32 << 10;
inline constexpr int64_t kColumnBytesOfChunk = 16 << 10;
inline constexpr int64_t kMaxTallLuColumns = 160;
// Threads share one matrix if each step has this much work, unless each can have its own.
inline constexpr double kMinCyclesOfStep = 150000;
inline constexpr int64_t kMinBatchForWorkers = 4;
inline constexpr int64_t kMaxBytesOfWorkersMatrix = 2 << 20;
inline constexpr double kCyclesOfMatrixEntry = 3;  // To copy it, pack it and divide it.
inline constexpr double kLapackFlopsPerCycle = 4;

// Tile fusions.
inline constexpr int64_t kWantedTiles = 16;  // So that tasks can be shared out.
inline constexpr int64_t kMinTiles = 4;
inline constexpr int64_t kMinTileRunBytes = 512;     // Of neighbours in a tile of a large array.
inline constexpr int64_t kMinFoldedRunBytes = 2048;  // The same where a fold goes down its columns.
inline constexpr int64_t kMinTileProductRows = 64;   // To pay for packing the other operand again.
// Arrays under this part of the second-level cache stay in it untiled, and tiles with a product in
// them aim at that size.
inline constexpr int64_t kTileShareOfL2 = 4;
inline constexpr int64_t kCachesToRepack = 4;  // The size of an array that is worth packing again.
inline constexpr int64_t kAspectToRepack =
    16;  // Of the cut side to the narrowest, as in attention.
// So many products of this depth, which are added up, may be cut along both sides.
inline constexpr int64_t kMinGroups = 4;
inline constexpr int64_t kMaxGroupBytes = 1024;
inline constexpr int64_t kMinRowsOfGroups = 32;
// The work that overlapping tiles may add, for arrays of at least so many caches and for the rest.
inline constexpr int64_t kCachesForHalos = 2;
inline constexpr double kMaxRedundancy = 1.125;
inline constexpr double kMaxRedundancyInCache = 1.065;
// An array of so many caches is worth a carried loop even if that leaves cores idle.
inline constexpr int64_t kCachesToSerialize = 1024;
// The runs of an array do not matter if it is under this many first-level caches, or under this
// part of the largest array.
inline constexpr int64_t kCachesOfSmallArray = 4;
inline constexpr int64_t kShareOfSmallArray = 16;
inline constexpr double kFlopsOfTranscendental = 16;  // In finding the busiest kernel.

// Split reductions.
inline constexpr int64_t kMinBytesInPart = 32768;  // About a task's worth.
inline constexpr int64_t kMinReducedInPart = 16;   // So that the partial sums stay few.
inline constexpr int64_t kMinParts = 4;
inline constexpr int64_t kMaxParts = 256;
// A matrix past the cache is read in bands of whole rows, few enough for the prefetcher to follow.
inline constexpr int64_t kMinStreamedBytes = 1 << 20;
inline constexpr int64_t kStreamedRows = 16;
inline constexpr int64_t kMinStreamedRowBytes = 1024;
// A smaller one with rows this long is cut too, which leaves the fused work out of their loop.
inline constexpr int64_t kMinCutRowBytes = 512;
inline constexpr int64_t kMaxSplitProductElements = 4096;
inline constexpr int64_t kMinSplitProductDepth = 1024;  // Of a part.

}  // namespace hlocc::cpu_tuning
