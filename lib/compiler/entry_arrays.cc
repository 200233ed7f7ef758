#include "lib/compiler/entry_arrays.h"

namespace hlocc {
namespace {

// How many arrays come before the one of `shape` at `path`.
int ArrayNumber(const Shape& shape, const Dims& path) {
  const Shape* part = &shape;
  int first = 0;
  for (int64_t index : path) {
    for (const Shape& earlier : part->elements().first(index)) first += ArrayLeaves(earlier).size();
    part = &part->element(index);
  }
  return first;
}

}  // namespace

std::vector<Shape> ArrayLeaves(const Shape& shape) {
  std::vector<Shape> leaves = shape.Leaves();
  std::erase_if(leaves, [](const Shape& leaf) { return !leaf.is_array(); });
  return leaves;
}

std::vector<Literal> ArraysIn(const Literal& value) {
  std::vector<Literal> arrays = value.Leaves();
  std::erase_if(arrays, [](const Literal& leaf) { return !leaf.shape().is_array(); });
  return arrays;
}

EntryArrays::EntryArrays(const Module& module) {
  const Shape& result = module.entry()->root()->shape();
  results = ArrayLeaves(result.WithoutLayout());
  const std::vector<Instruction*> parameters = module.entry()->Parameters();
  std::vector<int> first_array;
  for (const Instruction* parameter : parameters) {
    first_array.push_back(arguments.size());
    std::ranges::move(ArrayLeaves(parameter->shape().WithoutLayout()),
                      std::back_inserter(arguments));
  }
  donated_to.assign(arguments.size(), -1);
  for (const InputOutputAlias& alias : module.header.aliases) {
    const int within = ArrayNumber(parameters[alias.parameter]->shape(), alias.parameter_index);
    donated_to[first_array[alias.parameter] + within] = ArrayNumber(result, alias.output_index);
  }
}

}  // namespace hlocc
