// The changes that make a near miss of a valid module. None asks whether it makes sense.
#pragma once

#include <span>

#include "lib/debug/test_case.h"
#include "lib/fuzz/chance.h"
#include "lib/ir/builder.h"

namespace hlocc::generation {

struct Mutation {
  struct Subject {
    Instruction* Add() const { return b.computation()->Add(inst); }

    Chance& chance;
    Builder& b;  // Adds instructions where the op stood.
    TestCase& test;
    Instruction& inst;  // A copy of the op that is in no computation yet.
  };

  int weight;
  // Returns what takes the place of the op.
  Instruction* (*apply)(const Subject&);
};

std::span<const Mutation> Mutations();

// One change to all of a module, or to its header.
void MutateModule(Chance& chance, TestCase& test);

}  // namespace hlocc::generation
