/* Runs the filter over a recorded flight, and compares each step's angles with JAX's. It prints
   only integers, since printf would take a float as a double. */
#include <math.h>
#include <stdio.h>

#include "attitude.h"

static const struct {
  float gyro[3], accel[3], jax_angles[2];
} kFlight[] = {
#include "flight.inc"
};

static float state[7] = {1}, covariance[7 * 7];
static char scratch[ATTITUDE_SCRATCH_BYTES];

int main(void) {
  for (size_t i = 0; i < 7; ++i) covariance[i * 7 + i] = 0.01f;
  float angles[2];
  float worst = 0;
  for (size_t i = 0; i < sizeof kFlight / sizeof *kFlight; ++i) {
    /* JAX donated the state and the covariance, so they are updated in place. */
    const int status = attitude(state, covariance, kFlight[i].gyro, kFlight[i].accel, state,
                                covariance, angles, scratch, sizeof scratch, NULL);
    if (status != HLOCC_OK) return status;
    for (int j = 0; j < 2; ++j) {
      const float error = fabsf(angles[j] - kFlight[i].jax_angles[j]);
      if (isnan(error) || error > worst) worst = error;
    }
  }
  printf("roll %d mrad, pitch %d mrad\n", (int)(angles[0] * 1e3f), (int)(angles[1] * 1e3f));
  printf("at most %d nrad from JAX\n", (int)(worst * 1e9f));
  printf("scratch %d bytes, stack %d bytes\n", (int)sizeof scratch, (int)ATTITUDE_STACK_BYTES);
  return worst < 1e-5f ? 0 : 1;
}
