// The numbers by which the GPU's passes and planners choose, with the reason for each. Those
// for products, attention, sorts and memory-bound kernels are tuned on an H100. The rest come from
// published rates and latencies. Sizes of code are in the units of Footprint::size.
#pragma once

#include <cstdint>

namespace hlocc::gpu_tuning {

// Fusion. Memory hides the arithmetic of a large array, so it is computed again rather than stored.
inline constexpr int64_t kOpsInLoad = 32;
inline constexpr int64_t kMaxRepeats = 8;

inline constexpr int64_t kMaxMultiprocessors = 1024;

// Loops.
inline constexpr int64_t kMaxCodeSize = 512;      // Of the lanes of one item,
inline constexpr int64_t kMaxUnrolledSize = 256;  // and of copies of them.
inline constexpr int64_t kMaxUnroll = 4;          // Loads in flight, each of 16 bytes,
inline constexpr int64_t kMaxNarrowUnroll = 8;    // and of one or two.
inline constexpr int64_t kMinWithRemainder = 1
                                             << 16;  // Fewer elements do not pay for a second body.
// An array this many times smaller than the loop mostly comes from the cache.
inline constexpr int64_t kNegligible = 8;

// Folds that threads share.
inline constexpr int64_t kMinStepsInThread = 4;
inline constexpr int64_t kMinStepsInPart =
    64;                                  // So that partial results add little to the traffic.
inline constexpr int64_t kMinParts = 4;  // Fewer do not pay for a second launch.
inline constexpr int64_t kMaxParts = 1024;
// A fold is busy if its steps take more instructions than this for each byte, as with quantized
// weights or several rows. Few of its threads then fit a multiprocessor, so it takes small blocks,
// and twice as many threads, lest the last wave of them leave the device idle.
inline constexpr int64_t kMaxIdleSizeOfByte = 3;
inline constexpr int64_t kBusyBlockThreads = 128;
inline constexpr int64_t kBusyGroups =
    16;  // In a block. Their vectors make two lines of the cache.
inline constexpr int64_t kMinBusyGroup = 4;  // Along a fold.
inline constexpr int64_t kBytesInFlight = 64;
inline constexpr int64_t kMaxUnrolledSteps = 3072;  // The code of a large fold's loop.
inline constexpr int64_t kMaxTotals = 32;           // Of a thread, in all its lanes and rows.
// In a smaller kernel all that is read again comes from the cache, and threads are scarce.
inline constexpr int64_t kMinStepsToShareLoads = 1 << 16;
inline constexpr int64_t kMaxStrands = 8;  // The nibbles of a word.
// Reductions of one array that become one.
inline constexpr int64_t kMinElementsToMerge = 1 << 16;
inline constexpr uint64_t kMaxMergedReductions = 4;
inline constexpr uint64_t kMaxMovedToMerge = 32;
// A fold that must keep its order becomes a tree if it is long, and has too few results to fill the
// device. The last steps stay a fold.
inline constexpr int64_t kMinTreeSteps = 512;
inline constexpr int64_t kMaxStepsAfterTree = 32;
inline constexpr int64_t kMaxIndependentFolds = 8192;

// A concatenation of a few short rows is better written whole, by threads that choose.
inline constexpr int64_t kMaxChoices = 4;
inline constexpr int64_t kMaxPiecesInLaunch = 32;  // Each block tests for each.

// Transposes.
inline constexpr int64_t kMinTransposeElements = 256;
inline constexpr int64_t kTransposeElementsInThread = 8;
inline constexpr int64_t kMaxUnrolledTranspose = 16;          // Instructions of the kernel.
inline constexpr int64_t kMinElementsForWideTiles = 1 << 22;  // Even those fill the device.
inline constexpr int64_t kMaxStagedBytes = 8;  // For one position, if several share a walk.

// Running totals. Segments read the line twice, so they must be several, and long.
inline constexpr int64_t kMinStretchesInSegment = 8;
inline constexpr int64_t kMinSegments = 4;
inline constexpr int64_t kMaxSegments = 2048;  // One warp runs through their totals.
inline constexpr int64_t kMaxScanLanes = 4;
inline constexpr int64_t kMaxUnrolledScan = 16;  // Instructions of the kernel.

// Tile fusions. A tile is a block, and many must share a multiprocessor.
inline constexpr int64_t kWantedTileElements = 2048;  // Of the largest array.
inline constexpr double kMaxRedundancy = 1.125;       // The work that overlapping tiles may add.
inline constexpr int64_t kMinTileRunBytes = 128;      // A line of the cache.
inline constexpr int64_t kShareOfSmallArray = 8;      // Below it, an array's runs do not matter.
inline constexpr int64_t kMaxWorkInIdleDevice = 1 << 15;  // Elements, or steps of folds, in a tile.
inline constexpr int64_t kLargeArraysAtOnce = 2;
inline constexpr int64_t kTileElementsInThread = 24;  // At most, and at least half as many.
inline constexpr int64_t kMinTileThreads = 64;
inline constexpr int64_t kMaxTileThreads = 512;
// From global to shared memory.
inline constexpr int64_t kCopiesInFlight = 32;
inline constexpr int64_t kCopiedBytesInFlight = 128;

// Scatters. A thread takes several elements of a long window, for which it finds the place once.
inline constexpr int64_t kUpdatesInThread = 4;

// Resident kernels: those that one block finishes in about the time of a launch.
inline constexpr int64_t kMaxResidentElements = 2048;  // That a kernel writes to one array.
inline constexpr int64_t kMaxResidentWork = 1 << 16;   // In the units of ElementCost.
inline constexpr int64_t kMaxResidentRoutineElements = 256;
inline constexpr int64_t kMaxResidentCopyBytes = 16 << 10;
inline constexpr int64_t kCostOfFoldStep = 4;  // With its loads.
inline constexpr int64_t kWorkInMicrosecond = 4096;
inline constexpr int64_t kRoutineMicroseconds = 32;
inline constexpr int64_t kSliceMicroseconds = 1 << 17;  // Well inside a display's watchdog.
inline constexpr int64_t kSharedStateBytes = 32 << 10;  // Half of what every device has.
// LLVM's time grows with the square of a function's length. A loop repays more code.
inline constexpr int64_t kMaxSeriesArrays = 256;
inline constexpr int64_t kMaxSeriesKernels = 128;
inline constexpr int64_t kMaxLoopArrays = 2048;
inline constexpr int64_t kMaxLoopKernels = 1024;

// Products: what the search may try.
inline constexpr int64_t kMaxWarps = 8;
inline constexpr int64_t kMaxRegisters = 248;  // Of a thread's 255, by our estimate.
inline constexpr int64_t kMaxRuns = 16;        // That a thread moves for each slab.
inline constexpr int64_t kMaxUnrolledFmas = 1024;
inline constexpr int64_t kMaxSplits = 128;
inline constexpr int64_t kMaxSplitBlocks = 8;  // For each multiprocessor.
inline constexpr int64_t kSplitGrowth = 4;     // Each try has this part more than the last.
// Slabs in a ring. The last stage of cp.async's must leave room for a second block.
inline constexpr int64_t kStagesThroughRegisters = 2;
inline constexpr int64_t kAsyncStages = 4;
// Blocks that run at the same time take a band of up to this many rows of tiles, column by column,
// so that the second-level cache serves both operands many times.
inline constexpr int64_t kMaxBand = 16;
// Several runs of a short epilogue are emitted together, so that their loads overlap.
inline constexpr int64_t kMaxRunsTogether = 4;
inline constexpr int64_t kMaxSizeTogether = 64;

// A product whose operands do not suit tensor cores takes over twice as long. Copying an element
// costs as much as that adds to this many uses of it, and the launch as much as it adds to this
// work.
inline constexpr int64_t kMinReuseToArrange = 256;
inline constexpr int64_t kMinWorkToArrange = 1 << 28;
// Up to a tile of rows, a product dequantizes weights on their way to shared memory.
inline constexpr int64_t kMaxExpandedReuse = 128;

// Products: a multiprocessor.
inline constexpr int64_t kRegisterFile = 65536;
inline constexpr int64_t kMaxResidentBlocks = 16;
inline constexpr double kSchedulers = 4;
inline constexpr double kSharedBytesPerCycle = 128;
inline constexpr double kCacheBytesPerCycle = 32;
inline constexpr double kDeviceMemoryBytes = 1700;  // In a cycle, for all of them together.
inline constexpr double kLoadCycles = 600;
inline constexpr double kBarrierCycles = 50;
inline constexpr double kLaunchCycles = 3000;
inline constexpr double kPartialSumsInFlight = 16;  // In the launch that adds the splits.
// Its multiply-adds in a cycle. From sm_86 on, twice as many lanes take floats.
inline constexpr double kF64MmaRate = 64;
inline constexpr double kF64FmaRate = 16;
inline constexpr double kMmaBytesRate = 2048;
inline constexpr double kFmaRate = 64;

// Products: a model of the code. Registers and instructions are a thread's.
inline constexpr int64_t kOverheadRegisters = 24;
inline constexpr int64_t kAddressRegisters = 2;  // For each run, and one more with padding.
inline constexpr double kLoopInstructions = 24;
inline constexpr int64_t kAddressInstructions = 3;  // For each run,
inline constexpr int64_t kPaddedAddressInstructions = 8;
inline constexpr int64_t kTransitInstructions = 3;  // more if it passes through registers,
inline constexpr int64_t kConvertInstructions = 4;  // and more for each element that is computed.
// Reads that are shorter than a line of the cache take more requests. This part of their time is
// spent for each line that they touch.
inline constexpr double kRequestShare = 0.1;
// The units overlap, but not quite: this part of the time of the others is added to the busiest's.
inline constexpr double kSerialShare = 0.2;
inline constexpr double kTransitSlabCycles = 200;  // For each slab that passes through registers.
inline constexpr double kCyclesOfLoneInstruction = 2.7;  // Of a warp that has no other beside it.
// Memory is slower by this part for each further piece in which a line of the cache is read.
inline constexpr double kCostOfPiece = 0.25;
inline constexpr double kSlabShareAwaited = 0.25;  // A load is awaited before the last step.
inline constexpr double kMinSlabsAhead = 0.75;

// Products on warp groups: what the search may try.
inline constexpr int64_t kMaxGroupSums = 128;     // Of a thread,
inline constexpr int64_t kMaxSumsWithCopy = 96;   // or as many as leave room for a second set.
inline constexpr int64_t kMaxHeldRegisters = 64;  // Of a slab on its way through registers.
inline constexpr int64_t kMaxGroupStages = 8;
inline constexpr int64_t kPrefetchedSlabs = 4;  // Ahead of the one that goes through registers.
inline constexpr int64_t kSumLineBytes =
    256;  // Of the sums that pass through shared memory at once.
// Tensor cores keep only about 14 bits of a sum of f8 products, so those are added up this deep.
inline constexpr int64_t kF8SlabsInBlock = 4;

// Products on warp groups: an H100, as measured, in cycles of one multiprocessor.
inline constexpr double kGroupBytesRate = 4096;    // Multiply-adds, times an element's bytes.
inline constexpr double kGroupCacheBytes = 84;     // That one fetches in a cycle,
inline constexpr double kDeviceCacheBytes = 7000;  // and all of them together.
inline constexpr double kGroupStoreBytes = 24;
inline constexpr double kGroupStartCycles = 1000;
inline constexpr double kTensorMapCycles = 900;
inline constexpr double kGroupTileCycles = 500;
inline constexpr double kSlabInRegistersCycles = 200;
inline constexpr double kGroupSlabCycles = 190;  // The least for fetching one,
inline constexpr double kCyclesOfRun = 15;       // and more for each run that a thread copies.
inline constexpr double kCostOfShortRows = 1.5;
inline constexpr double kGroupSerialShare = 0.05;

// Attention: what is fused, as measured on an H100.
inline constexpr int64_t kMinSweptSide = 32;  // With fewer rows, to read the keys again costs more.
inline constexpr int64_t kMinSweptMatrix = 64 * 64;  // Fewer scores leave a tile part empty,
inline constexpr int64_t kMinSweptScores = 1 << 14;  // or in all batches, may be resident.
inline constexpr int64_t kSweptRowsToFill = 60;      // On a multiprocessor, to match stored scores.
inline constexpr int64_t kKeysInLaunchTime = 192;
inline constexpr int64_t kMaxSweptKeys = 1 << 20;  // Two levels of sums keep their bound.
inline constexpr int64_t kMaxSweptLineBytes = 512;
inline constexpr int64_t kMaxSweptWidth = 256;  // Whose sums take half of a thread's registers.
// Attention: its plans.
inline constexpr int64_t kSweepOverheadRegisters = 32;
inline constexpr int64_t kMaxSweepBlocks = 4;       // On a multiprocessor. More would need spills.
inline constexpr int64_t kMinTallTiles = 16;        // Of two groups, which halve the loads of keys.
inline constexpr int64_t kMinWarpsTimesKeys = 128;  // Less is not worth a second block.
inline constexpr int64_t kMinKeysToSkip = 512;      // With fewer, a survey costs what it saves.
inline constexpr int64_t kMaxSurveyedBytes = 1;     // Of a mask or a bias, for each score.

// Sorts. The code has a comparison for each step of each pair of records that a thread holds.
inline constexpr int64_t kMaxRecordBytes = 32;  // A comparator reads the rest from the operands.
inline constexpr int64_t kMostRecordsInThread = 16;
inline constexpr int64_t kMaxTinyComparison = 2;    // These get the most records,
inline constexpr int64_t kMaxSmallComparison = 16;  // these half as many, and the rest a quarter.
inline constexpr int64_t kMaxSmallRecordBytes = 16;
inline constexpr int64_t kSortLoadsInFlight = 4;
inline constexpr int64_t kRadixBytesInThread = 128;
// In the time that one launch of merges takes.
inline constexpr double kTileSortCost = 4;
inline constexpr double kRadixPassCost = 1.5;

// Fourier transforms. A thread holds one point of each of the transforms that a pass joins.
inline constexpr int64_t kMinFftPointsInBlock = 1024;
inline constexpr int kUsualFftRadixBits = 3;
inline constexpr int64_t kUsualFftRadix = 1 << kUsualFftRadixBits;
inline constexpr int64_t kMaxFftRadixInRegisters = 13;  // The code grows with its square.

// Matrices. A thread has at most about this many rows, and at least this many columns.
inline constexpr int64_t kRowsPerThread = 8;
inline constexpr int64_t kColumnsPerThread = 4;
inline constexpr int64_t kPanelColumns = 32;  // Of a large factorization: one for each lane.
// Past this order, the products that a loop wastes take longer than its panels. Each stage has code
// of its own, and three of them save half the work.
inline constexpr int64_t kStagedOrder = 4096;
inline constexpr int64_t kStages = 3;
inline constexpr int64_t kMaxTeamSize = 512;
inline constexpr int64_t kMinTeamBlockThreads = 128;
inline constexpr int64_t kSharedBytesOfSmallTeams = 32 << 10;  // So that several blocks fit.

}  // namespace hlocc::gpu_tuning
