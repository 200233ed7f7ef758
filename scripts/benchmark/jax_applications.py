"""Three programs as people write them, on JAX's libraries. None knows of hlocc.

Each function sets one up, and returns another that runs it and gives its results.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Run = Callable[[], dict[str, Any]]


def training(steps: int = 300) -> Run:
    """Flax and Optax: Adam on a small convolutional classifier, with normalization and dropout."""
    import flax.linen as nn
    import optax

    class Net(nn.Module):  # type: ignore[misc]
        @nn.compact  # type: ignore[untyped-decorator]
        def __call__(self, x: Any) -> Any:
            for features in (16, 32):
                x = nn.avg_pool(nn.relu(nn.Conv(features, (3, 3))(x)), (2, 2), (2, 2))
            x = nn.LayerNorm()(nn.Dense(128)(x.reshape(len(x), -1)))
            return nn.Dense(10)(nn.Dropout(0.1, deterministic=False)(nn.gelu(x)))

    rng = np.random.default_rng(0)
    labels = rng.integers(0, 10, (16, 32))
    images = (0.2 * rng.normal(size=(10, 16, 16, 1))[labels]).astype(np.float32)
    images += rng.normal(size=images.shape).astype(np.float32)
    net, optimizer = Net(), optax.adam(1e-3)

    def loss_of(params: Any, x: Any, y: Any, key: Any) -> Any:
        logits = net.apply(params, x, rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    def update(params: Any, state: Any, x: Any, y: Any, key: Any) -> Any:
        loss, gradient = jax.value_and_grad(loss_of)(params, x, y, key)
        changes, state = optimizer.update(gradient, state)
        return optax.apply_updates(params, changes), state, loss

    step = jax.jit(update, donate_argnums=(0, 1))

    def run() -> dict[str, Any]:
        key = jax.random.key(0)
        params = net.init(key, images[0])
        state, losses = optimizer.init(params), []
        for i in range(steps):
            key, own = jax.random.split(key)
            params, state, loss = step(params, state, images[i % 16], labels[i % 16], own)
            losses.append(float(loss))
        return {"first losses": losses[:20], "last losses": np.mean(losses[-16:])}

    return run


def ode_gradient(steps: int = 100) -> Run:
    """diffrax, with its default adjoint: fitting the rates of predators and prey by descent."""
    import diffrax

    def field(t: Any, y: Any, rates: Any) -> Any:
        prey, predators = y
        return jnp.stack(
            [prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])]
        )

    def solve(rates: Any) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Tsit5(),
            t0=0,
            t1=10,
            dt0=0.1,
            y0=jnp.array([1.0, 1.0]),
            args=rates,
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 10, 50)),
            stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-6),
        ).ys

    gradient_of = jax.jit(
        jax.value_and_grad(lambda rates, seen: jnp.mean((solve(rates) - seen) ** 2))
    )

    def run() -> dict[str, Any]:
        seen = solve(jnp.array([1.5, 1.0, 3.0, 1.0]))
        rates = jnp.array([1.4, 1.1, 2.9, 1.05])
        first = gradient_of(rates, seen)[1]
        for _ in range(steps):
            rates = rates - 1e-3 * gradient_of(rates, seen)[1]
        return {"first gradient": first, "rates": rates}

    return run


def sampler(steps: int = 1000) -> Run:
    """NumPyro: NUTS on a regression with an intercept for each group."""
    import numpyro
    import numpyro.distributions as dist

    rng = np.random.default_rng(0)
    groups, x = rng.integers(0, 8, 200), rng.normal(size=(200, 4)).astype(np.float32)
    y = x @ [1.0, -2.0, 0.5, 3.0] + rng.normal(size=8)[groups] + 0.5 * rng.normal(size=200)

    def model() -> None:
        spread = numpyro.sample("spread", dist.HalfNormal(1.0))
        with numpyro.plate("groups", 8):
            intercepts = numpyro.sample("intercepts", dist.Normal(0.0, spread))
        slopes = numpyro.sample("slopes", dist.Normal(jnp.zeros(4), 5.0))
        noise = numpyro.sample("noise", dist.HalfNormal(1.0))
        numpyro.sample("y", dist.Normal(intercepts[groups] + x @ slopes, noise), obs=y)

    kernel = numpyro.infer.NUTS(model)
    chain = numpyro.infer.MCMC(kernel, num_warmup=steps // 2, num_samples=steps, progress_bar=False)

    def run() -> dict[str, Any]:
        chain.run(jax.random.key(0))
        return {name: chain.get_samples()[name].mean(axis=0) for name in ("slopes", "noise")}

    return run


# With the absolute and relative error that each result may have beside XLA's. Training and
# sampling magnify rounding: their late results agree only as two seeds' would.
APPLICATIONS: dict[str, tuple[Callable[..., Run], dict[str, tuple[float, float]]]] = {
    "training": (training, {"first losses": (0, 1e-3), "last losses": (0.01, 0.05)}),
    "ode_gradient": (ode_gradient, {"first gradient": (0, 1e-3), "rates": (0, 1e-3)}),
    "sampler": (sampler, {"slopes": (0.02, 0), "noise": (0.02, 0)}),
}
