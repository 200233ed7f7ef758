/* Prints the checksums of the module that ../../cpu/Inputs/integer_products.py makes. */
#include "integer_products.h"

#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int32_t sums[39];
  const size_t bytes = INTEGER_PRODUCTS_SCRATCH_BYTES;
  if (integer_products(sums, malloc(bytes), bytes, NULL) != HLOCC_OK) return 1;
  for (size_t i = 0; i < sizeof sums / sizeof *sums; ++i) printf("%d\n", (int)sums[i]);
  return 0;
}
