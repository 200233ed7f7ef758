// The threads that work on one matrix of a batch, and the arithmetic that they do.
//
// A team is a grid of threads: `x` runs down a column and `y` across the columns. It is a whole
// block for a large matrix and a single thread for a tiny one. It copies its matrices into shared
// memory, or into the workspace if they do not fit, and works on them a column at a time. All teams
// take the same steps, so a barrier of the block serves as that of each.
#pragma once

#include "targets/gpu/kernels/thread_code.h"
#include "targets/gpu/planning/matrix_plan.h"

namespace hlocc {

// A team's own copy of a matrix.
struct TeamMatrix {
  ThreadCode& code;
  ArrayRef array;
  lanes::Lanes start;
  int64_t pitch;  // Between columns.

  lanes::Lanes operator()(lanes::Lanes i, lanes::Lanes j) const {
    return code.Read(array, start + j * pitch + i);
  }
  void Set(lanes::Lanes i, lanes::Lanes j, lanes::Lanes value) const {
    code.Write(array, start + j * pitch + i, value);
  }
};

class MatrixTeam {
 public:
  using Lanes = lanes::Lanes;
  using State = ThreadCode::State;
  using Size = MatrixSize;

  // Starts a function with a team for each problem of the kernel. Its matrices have the type of the
  // first operand.
  explicit MatrixTeam(GpuJob& job);

  const TeamLayout& layout() const { return plan_; }
  GpuFunction& function() { return f_; }
  ThreadCode& code() { return code_; }
  ElementType type() const { return type_; }
  Lanes problem() const { return problem_; }
  const TeamMatrix& matrix(size_t number) const { return matrices_[number]; }

  Lanes y() const { return y_; }
  int64_t width() const { return plan_.width; }  // The number of values of `y`.

  // Share [begin, end) between the threads along x, along y, or all of them.
  void ForX(Lanes begin, lanes::Term end, State& state, absl::FunctionRef<void(Lanes)> body);
  void ForX(Lanes begin, lanes::Term end, absl::FunctionRef<void(Lanes)> body);
  void ForY(Lanes begin, int64_t end, absl::FunctionRef<void(Lanes)> body);
  void ForAll(lanes::Term begin, lanes::Term end, absl::FunctionRef<void(Lanes)> body);
  // Visits the entries of a matrix that is stored by columns, with their offsets in the batch.
  void ForEntries(Size size, absl::FunctionRef<void(Lanes i, Lanes j, Lanes offset)> body);

  // Combines values of these types along x, and gives each thread the result. `combine` must be
  // commutative. The whole block must get here.
  using Combiner = absl::FunctionRef<State(const State&, const State&)>;
  State Reduce(State values, const std::vector<ElementType>& types, Combiner combine);
  Lanes Reduce(Lanes value, ElementType type, Opcode opcode);

  // Writes to a result of the kernel, unless the team only fills up the last block.
  void Output(size_t result, Lanes offset, Lanes value);
  // The same for a value that the whole team has.
  void OutputOnce(size_t result, Lanes offset, Lanes value);

  // Arithmetic on real or complex numbers of the matrices' type.
  Lanes Apply(Opcode opcode, Lanes z, Lanes w);
  Lanes AddProduct(Lanes sum, Lanes z, Lanes w);
  Lanes SubtractProduct(Lanes sum, Lanes z, Lanes w);
  Lanes Number(double value);
  Lanes FromReal(Lanes x) const;
  Lanes RealPart(Lanes z) const;
  Lanes ImagPart(Lanes z) const;
  Lanes Conjugate(Lanes z) const;
  Lanes Magnitude(Lanes z) const;  // |re| + |im|, as LAPACK has it.
  Lanes MapParts(Lanes z, absl::FunctionRef<Lanes(Lanes)> function) const;
  Lanes Choose(Lanes condition, Lanes z, Lanes w) const;

 private:
  State ReduceInWarp(State values, int64_t lanes, Combiner combine);

  const ElementType type_;
  const TeamLayout plan_;
  GpuFunction f_;
  ThreadCode code_;
  const Lanes member_;  // The thread's number in its team.
  const Lanes x_;
  const Lanes y_;
  const Lanes team_;  // The team's number in the grid.
  const Lanes is_needed_;
  const Lanes problem_;
  std::vector<TeamMatrix> matrices_;
};

void EmitTriangularSolve(GpuJob& job);

}  // namespace hlocc
