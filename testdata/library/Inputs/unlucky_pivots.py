"""Prints sorts of rows on which every pivot that the quicksort samples is among the least keys.

It follows SamplePivot in targets/cpu/routines/vector_sort.cc. The keys that are left then lie at
the top of their range, so that every halving of the range leaves another part waiting.
"""

import random

LENGTH = 400
SAMPLED_SPLITS = 40


def unlucky_row(bits: int) -> list[int]:
    keys: dict[int, int] = {}
    part = list(range(LENGTH))
    for _ in range(SAMPLED_SPLITS):
        step = 21 * len(part) // 64
        samples = part[step // 2 :: step][:3]
        for position in samples:
            keys.setdefault(position, len(keys))
        pivot = sorted(keys[position] for position in samples)[1]
        part = [position for position in part if keys.get(position, LENGTH) > pivot]
    top = 2**bits - 1
    return [keys.get(i, top >> random.choice([0, 0, 0, 1, 9]) ^ i % 2) for i in range(LENGTH)]


random.seed(0)
for bits in (32, 64):
    row = ", ".join(map(str, unlucky_row(bits)))
    print(f"""less {{
  ROOT less = pred[] compare(u{bits}[] parameter(0), u{bits}[] parameter(1)), direction=LT
}}
less_of_pair {{
  ROOT less = pred[] compare(u{bits}[] parameter(0), u{bits}[] parameter(1)), direction=LT
  i = s32[] parameter(2)
  j = s32[] parameter(3)
}}
ENTRY main {{
  x = u{bits}[{LENGTH}] opt-barrier(u{bits}[{LENGTH}] constant({{{row}}}))
  alone = sort(x), dimensions={{0}}, to_apply=less
  positions = s32[{LENGTH}] iota(), iota_dimension=0
  pair = sort(x, positions), dimensions={{0}}, is_stable=true, to_apply=less_of_pair
  ROOT both = tuple(alone, pair)
}}""")
    if bits == 32:
        print("// -----")
