#include "targets/gpu/kernels/matrix_team.h"

#include "targets/codegen/arithmetic/elementwise_ops.h"

namespace hlocc {

using lanes::Lanes;
using lanes::Term;
using State = ThreadCode::State;

MatrixTeam::MatrixTeam(GpuJob& job)
    : type_(job.kernel.instruction().operand(0)->type()),
      plan_(job.kernel.instruction(), job.device),
      f_(job, "", plan_.blocks(), plan_.teams * plan_.members()),
      code_(f_),
      member_(Remainder(code_.thread(), plan_.members())),
      x_(Remainder(member_, plan_.height)),
      y_(Quotient(member_, plan_.height)),
      team_(code_.block() * plan_.teams + Quotient(code_.thread(), plan_.members())),
      is_needed_(team_ < plan_.problems),
      problem_(AtMost(team_, plan_.problems - 1)) {
  const ArrayRef memory = plan_.workspace ? f_.Workspace(*plan_.workspace)
                                          : f_.Shared(type_, {plan_.teams * plan_.elements});
  Lanes start =
      (plan_.workspace ? team_ : Quotient(code_.thread(), plan_.members())) * plan_.elements;
  for (const Size& size : plan_.matrices) {
    matrices_.push_back({code_, memory, start, size.pitch()});
    start = start + size.pitch() * size.columns;
  }
}

void MatrixTeam::ForX(Lanes begin, Term end, State& state, absl::FunctionRef<void(Lanes)> body) {
  code_.For(begin + x_, end, plan_.height, state, body);
}

void MatrixTeam::ForX(Lanes begin, Term end, absl::FunctionRef<void(Lanes)> body) {
  code_.For(begin + x_, end, plan_.height, body);
}

void MatrixTeam::ForY(Lanes begin, int64_t end, absl::FunctionRef<void(Lanes)> body) {
  code_.For(begin + y_, end, plan_.width, body);
}

void MatrixTeam::ForAll(Term begin, Term end, absl::FunctionRef<void(Lanes)> body) {
  code_.For(member_ + begin, end, plan_.members(), body);
}

void MatrixTeam::ForEntries(Size size, absl::FunctionRef<void(Lanes, Lanes, Lanes)> body) {
  const int64_t count = size.rows * size.columns;
  ForAll(0, count, [&](Lanes entry) {
    const Lanes j = Quotient(entry, size.rows);
    const Lanes i = entry - j * size.rows;
    body(i, j, problem_ * count + entry);
  });
}

State MatrixTeam::ReduceInWarp(State values, int64_t lanes, Combiner combine) {
  for (int mask = 1; mask < lanes; mask *= 2) {
    State others;
    for (Lanes value : values) others.push_back(code_.Of(f_.ShuffleXor(value.value(), mask)));
    values = combine(values, others);
  }
  return values;
}

State MatrixTeam::Reduce(State values, const std::vector<ElementType>& types, Combiner combine) {
  values = ReduceInWarp(values, std::min(plan_.height, kWarpSize), combine);
  const int64_t warps = plan_.height / kWarpSize;
  if (warps <= 1) return values;
  std::vector<ArrayRef> partial;
  for (ElementType type : types) partial.push_back(f_.Shared(type, {f_.threads() / kWarpSize}));
  const Lanes warp = Quotient(code_.thread(), kWarpSize);
  code_.If(Equal(Remainder(x_, kWarpSize), 0), [&] {
    for (size_t i = 0; i < values.size(); ++i) code_.Write(partial[i], warp, values[i]);
  });
  code_.Barrier();
  const Lanes other = warp ^ Remainder(x_, warps);
  for (size_t i = 0; i < values.size(); ++i) values[i] = code_.Read(partial[i], other);
  code_.Barrier();
  return ReduceInWarp(values, warps, combine);
}

Lanes MatrixTeam::Reduce(Lanes value, ElementType type, Opcode opcode) {
  return Reduce({value}, {type}, [&](const State& a, const State& b) {
    return State{code_.Of(code_.arithmetic().Emit(opcode, type, {{a[0].value(), b[0].value()}}))};
  })[0];
}

void MatrixTeam::Output(size_t result, Lanes offset, Lanes value) {
  code_.If(is_needed_, [&] { code_.Write(f_.outputs()[result], offset, value); });
}

void MatrixTeam::OutputOnce(size_t result, Lanes offset, Lanes value) {
  code_.If(Equal(member_, 0), [&] { Output(result, offset, value); });
}

Lanes MatrixTeam::Apply(Opcode opcode, Lanes z, Lanes w) {
  return code_.Of(code_.arithmetic().Emit(opcode, type_, {{z.value(), w.value()}}));
}

Lanes MatrixTeam::AddProduct(Lanes sum, Lanes z, Lanes w) {
  return code_.Of(code_.arithmetic().Accumulate(type_, z.value(), w.value(), sum.value()));
}

Lanes MatrixTeam::SubtractProduct(Lanes sum, Lanes z, Lanes w) {
  return AddProduct(sum, z, MapParts(w, [](Lanes part) { return -part; }));
}

Lanes MatrixTeam::Number(double value) {
  llvm::Type* real = RegisterType(f_.ir().getContext(), ComponentType(type_));
  return FromReal(code_.Of(llvm::ConstantFP::get(real, value)));
}

Lanes MatrixTeam::FromReal(Lanes x) const {
  return IsComplex(type_) ? MakeComplex(x, Term(0).Like(x)) : x;
}

Lanes MatrixTeam::RealPart(Lanes z) const { return IsComplex(type_) ? Real(z) : z; }

Lanes MatrixTeam::ImagPart(Lanes z) const { return IsComplex(type_) ? Imag(z) : Term(0).Like(z); }

Lanes MatrixTeam::Conjugate(Lanes z) const {
  if (!IsComplex(type_)) return z;
  const Lanes real = Real(z);
  return MakeComplex(real, -Imag(z));
}

Lanes MatrixTeam::Magnitude(Lanes z) const {
  const Lanes real = Abs(RealPart(z));
  return IsComplex(type_) ? real + Abs(Imag(z)) : real;
}

Lanes MatrixTeam::MapParts(Lanes z, absl::FunctionRef<Lanes(Lanes)> function) const {
  const Lanes real = function(RealPart(z));
  return IsComplex(type_) ? MakeComplex(real, function(Imag(z))) : real;
}

Lanes MatrixTeam::Choose(Lanes condition, Lanes z, Lanes w) const {
  return IsComplex(type_) ? SelectComplex(condition, z, w) : Select(condition, z, w);
}

}  // namespace hlocc
