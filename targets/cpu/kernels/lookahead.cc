#include "targets/cpu/kernels/lookahead.h"

#include "targets/cpu/planning/tuning.h"

namespace hlocc {

void FetchShare(LoopBuilder& loops, const Runs& runs, const IndexExpr& share, int64_t shares) {
  IndexContext& indices = loops.indices();
  const int64_t line = cpu_tuning::kCacheLineBytes / ByteWidth(runs.array.type);
  const int64_t lines = CeilDiv(runs.length, line);
  // A share is one piece of a run, or else several whole runs.
  const int64_t piece = CeilDiv(lines, std::clamp<int64_t>(shares / runs.count, 1, lines));
  const int64_t pieces = CeilDiv(lines, piece);
  const int64_t together = CeilDiv(runs.count, shares);
  const int64_t needed = CeilDiv(runs.count, together) * pieces;
  const int64_t period = PowerOfTwoBelow(shares / needed);

  std::vector<Guard> is_due;
  if (share.Range().hi >= needed * period) is_due.push_back({share, {0, needed * period - 1}});
  if (period > 1) is_due.push_back({indices.Mod(share, period), {0, 0}});
  loops.If(loops.Holds(is_due).value, [&] {
    // It has that range only here, so nothing that follows from it may be hoisted.
    const Placed value = loops.Here(loops.Evaluate(indices.FloorDiv(share, period)).value);
    const IndexExpr number = needed == 1 ? 0 : loops.Bind(value, {0, needed - 1});
    auto repeat = [&](int64_t count, absl::FunctionRef<void(const IndexExpr&)> body) {
      if (count > cpu_tuning::kMaxUnrolledFetches) return loops.For(count, body);
      for (int64_t i = 0; i < count; ++i) body(i);
    };
    loops.For(together, [&](const IndexExpr& i) {
      const IndexExpr run = indices.FloorDiv(number, pieces) * together + i;
      const IndexExpr first = runs.offset(indices.Clamp(run, {0, runs.count - 1})) +
                              indices.Mod(number, pieces) * (piece * line);
      repeat(piece,
             [&](const IndexExpr& j) { Prefetch(loops, runs.array, first + j * line, runs.soon); });
    });
  });
}

}  // namespace hlocc
