// Emits a triangular-solve whose matrix is small; the pass expand-factorizations leaves no other.
//
// A team takes the matrix and a few right-hand sides. As it copies them in, it transposes and
// reverses them so that every form of the op becomes a forward substitution, L x = b.
#include "targets/gpu/kernels/matrix_team.h"

namespace hlocc {

using lanes::Lanes;

void EmitTriangularSolve(GpuJob& job) {
  const Instruction& inst = job.kernel.instruction();
  const bool left = inst.Get(attr::kLeftSide);
  const Transposition op = inst.Get(attr::kTransposeA);
  // x op(a) = b is op(a)^T x^T = b^T.
  const bool transposed =
      (op == Transposition::kTranspose || op == Transposition::kAdjoint) == left;
  const bool reversed = inst.Get(attr::kLower) == transposed;
  const int64_t n = inst.operand(0)->dims().back();
  const int64_t sides = SidesOfSolve(inst);

  // Each right-hand side is a row of x, so that a thread keeps to one.
  MatrixTeam team(job);
  const int64_t in_team = team.layout().matrices[0].rows;
  const int64_t groups = CeilDiv(sides, in_team);
  ThreadCode& code = team.code();
  const std::vector<ArrayRef>& inputs = team.function().inputs();
  const TeamMatrix& x = team.matrix(0);
  const TeamMatrix& l = team.matrix(1);
  const Lanes batch = Quotient(team.problem(), groups);
  const Lanes first_side = Remainder(team.problem(), groups) * in_team;
  auto turned = [&](Lanes i) { return reversed ? (n - 1) - i : i; };
  // In the order of memory. The last group may reach past the last side.
  auto for_unknowns = [&](absl::FunctionRef<void(Lanes own, Lanes i, Lanes offset)> body) {
    const MatrixTeam::Size size = {left ? in_team : n, left ? n : in_team};
    team.ForEntries(size, [&](Lanes minor, Lanes major, Lanes) {
      const Lanes own = left ? minor : major;
      const Lanes i = left ? major : minor;
      const Lanes side = first_side + own;
      const Lanes in_matrix = i * (left ? sides : 1) + side * (left ? 1 : n);
      code.If(side < sides, [&] { body(own, turned(i), batch * (n * sides) + in_matrix); });
    });
  };
  auto solved = [&](Lanes own, Lanes i) {
    const Lanes rest = x(own, i);
    return inst.Get(attr::kUnitDiagonal) ? rest : team.Apply(Opcode::kDivide, rest, l(i, i));
  };

  team.ForEntries({n, n}, [&](Lanes column, Lanes row, Lanes) {
    const Lanes entry = code.Read(inputs[0], (batch * n + row) * n + column);
    const Lanes i = turned(transposed ? column : row);
    const Lanes j = turned(transposed ? row : column);
    l.Set(i, j, op == Transposition::kAdjoint ? team.Conjugate(entry) : entry);
  });
  for_unknowns([&](Lanes own, Lanes i, Lanes at) { x.Set(own, i, code.Read(inputs[1], at)); });
  code.Barrier();
  // An unknown is divided by the diagonal wherever it is used, which saves a barrier in each step.
  const Lanes own_sides = AtMost(sides - first_side, in_team);
  code.For(0, n - 1, 1, [&](Lanes j) {
    team.ForX(code.Int(0), own_sides, [&](Lanes own) {
      const Lanes known = solved(own, j);
      team.ForY(j + 1, n, [&](Lanes i) {
        const Lanes rest = x(own, i);
        x.Set(own, i, team.SubtractProduct(rest, l(i, j), known));
      });
    });
    code.Barrier();
  });
  for_unknowns([&](Lanes own, Lanes i, Lanes at) { team.Output(0, at, solved(own, i)); });
  team.function().Finish();
}

}  // namespace hlocc
