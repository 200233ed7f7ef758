#!/usr/bin/env python3
"""An extended Kalman filter that tracks a drone's attitude from its gyroscope and accelerometer.

Writes attitude.mlir, one step of the filter, and flight.inc: a simulated flight, with what JAX
makes of it. Both are kept beside this file, so building the firmware needs no JAX.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any

DT = 0.02
GRAVITY = 9.81
DRIFT = np.diag(np.array([1e-6] * 4 + [1e-7] * 3, np.float32))
NOISE = 0.05 * np.eye(3, dtype=np.float32)


def advance(state: Array, gyro: Array) -> Array:
    """The state is a quaternion, and then the gyroscope's bias."""
    q, bias = state[:4], state[4:]
    turn = (gyro - bias) * (DT / 2)
    q += jnp.concatenate([-(q[1:] @ turn)[None], q[0] * turn + jnp.cross(q[1:], turn)])
    return jnp.concatenate([q / jnp.linalg.norm(q), bias])


def felt_gravity(state: Array) -> Array:
    w, x, y, z = state[:4]
    return GRAVITY * jnp.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)])


def step(state: Array, covariance: Array, gyro: Array, accel: Array) -> tuple[Array, Array, Array]:
    """The next state and covariance, and the roll and the pitch."""
    f = jax.jacfwd(advance)(state, gyro)
    state, covariance = advance(state, gyro), f @ covariance @ f.T + DRIFT

    h = jax.jacfwd(felt_gravity)(state)
    spread = jax.scipy.linalg.cho_factor(h @ covariance @ h.T + NOISE)
    gain = jax.scipy.linalg.cho_solve(spread, h @ covariance).T
    state += gain @ (accel - felt_gravity(state))
    kept = jnp.eye(7) - gain @ h
    covariance = kept @ covariance @ kept.T + gain @ NOISE @ gain.T

    x, y, z = felt_gravity(state)
    return state, covariance, jnp.stack([jnp.arctan2(y, z), jnp.arctan2(-x, jnp.hypot(y, z))])


def main() -> None:
    folder = Path(__file__).parent
    random = np.random.default_rng(1)
    truth = state = jnp.array([1.0, 0, 0, 0, 0, 0, 0])
    covariance = 0.01 * jnp.eye(7)
    jitted = jax.jit(step, donate_argnums=(0, 1))
    lowered = jitted.lower(state, covariance, jnp.zeros(3), jnp.zeros(3))
    (folder / "attitude.mlir").write_text(lowered.as_text())

    rows = ["/* Written by attitude.py: the gyroscope, the accelerometer, and JAX's angles. */"]
    for i in range(100):
        rate = np.sin(i * DT * np.array([3, 2, 1]))
        truth = advance(truth, rate)
        gyro = np.round(rate + [0.02, -0.01, 0.01] + random.normal(0, 0.01, 3), 4)
        accel = np.round(np.array(felt_gravity(truth), float) + random.normal(0, 0.2, 3), 4)
        state, covariance, angles = jitted(jnp.array(state), covariance, gyro, accel)
        parts = [[f"{x:.4f}f" for x in gyro], [f"{x:.4f}f" for x in accel]]
        parts.append([f"{x:.7f}f" for x in angles])
        rows.append("{" + ", ".join("{" + ", ".join(part) + "}" for part in parts) + "},")
    (folder / "flight.inc").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
