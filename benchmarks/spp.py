"""spp-fpe on the thesis's three cases. DATA holds obs_N*.csv, density_N*.csv and reference.json.

spp.py DATA accuracy CASE DENSITY SEED...   posteriors against the reference
spp.py DATA speed CASE DENSITY              the command's first run, with seed 1
spp.py DATA densities CASE                  each density at the truth, against a long run's
spp.py DATA precision CASE                  the simulator's 32 bits against plain 64-bit arrays
spp.py DATA metropolis CASE                 the emulator against plain Metropolis-Hastings
spp.py DATA cthmm                           the emulator against laplace, on tracks
spp.py DATA simulator                       the simulator against an N by N array
"""

import json
import resource
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import command
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from numpyro import handlers

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference import pointwise
from movezoo.inference.backends.surrogate import surrogate
from movezoo.inference.execution import batches
from movezoo.models.parts.simulators.self_propelled import self_propelled
from movezoo.models.parts.simulators.simulator import each, run

DATA = Path(sys.argv[1])
CASES = json.loads((DATA / "reference.json").read_text())["cases"]


def problem(case, density):
    settings = {"particles": CASES[case]["particles"], **CASES[case]["fixed"], "density": density}
    return DATA / CASES[case]["observations"], settings


def truth(case):
    return CASES[case]["fixed"] | {k: v["truth"] for k, v in CASES[case]["posterior"].items()}


def at_truth(case):
    return self_propelled(**truth(case), particles=int(case[1:]), length=36, speed=1, lone="slow")


def show(case, fit):
    """Each median's error in reference standard deviations, and the ratio of the spreads."""
    table, record = fit.parameters.set_index("parameter"), fit.summary["inference"]
    print(case, fit.summary["options"]["density"], "seed", fit.summary["seed"], end="  ")
    for name, wanted in CASES[case]["posterior"].items():
        shift = (table["estimate"][name] - wanted["q50"]) / wanted["sd"]
        print(f"{name} {shift:+.2f} x{table['sd'][name] / wanted['sd']:.2f}", end="  ")
    print(
        f"{record['simulations']} simulations, ESS {record['ess']:.0f}", *fit.warnings, flush=True
    )


def accuracy(case, density, *seeds):
    file, settings = problem(case, density)
    for seed in seeds:
        began = time.process_time()
        fit = movezoo.fit("spp-fpe", file, seed=int(seed), progress=False, **settings)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{time.process_time() - began:4.0f} s of CPU, peak so far {peak:.2f} GB", end="  ")
        show(case, fit)


def speed(case, density):
    file, settings = problem(case, density)
    flags = [f"--set={name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "fit"
        print(command.fit("spp-fpe", file, *flags, "--seed=1", f"--out={out}", cache=Path(folder)))
        show(case, movezoo.load(out))


@jax.enable_x64()
def densities(case):
    """The Kullback-Leibler divergence from the long run's density, and the spread of abs(U)."""
    table = pd.read_csv(DATA / f"density_{case}.csv").query("density > 0")
    value, true = table["U"].to_numpy(), table["density"].to_numpy()

    def log_density(density):
        with handlers.seed(rng_seed=0):
            return movezoo.Stationary(at_truth(case), density, effort=2).log_prob(value)

    for density in ("direct", "kernel", "thesis"):
        found = np.asarray(jax.jit(log_density, static_argnums=0)(density))
        divergence = np.average(np.log(true) - found, weights=true)
        ratio = np.sqrt(
            np.cov(value, aweights=np.exp(found), ddof=0) / np.cov(value, aweights=true, ddof=0)
        )
        print(f"{case} {density}: KL {divergence:.5f}, spread x{ratio:.3f}", flush=True)


@jax.enable_x64()
def metropolis(case, steps=300):
    """The plain chains get a head start: the emulator's draws give their starts and proposals."""
    file, settings = problem(case, "direct")
    emulated = surrogate(bind(find_model("spp-fpe"), movezoo.read_series(file), settings), 1)
    target, rng = replace(emulated.target, seed=2), np.random.default_rng(0)

    def log_posterior(points):
        return batches.simulate(target, points).terms.sum(axis=1) + pointwise.log_prior(
            target, points
        )

    points, path = emulated.draws[:, 0], []
    heights, jump = log_posterior(points), 2.38**2 / points.shape[1] * emulated.spread
    for _ in range(steps):
        proposals = points + rng.multivariate_normal(0 * points[0], jump, len(points))
        proposed = log_posterior(proposals)
        accept = proposed > heights - rng.exponential(size=len(points))
        points = np.where(accept[:, None], proposals, points)
        heights = np.where(accept, proposed, heights)
        path.append(points)

    runs = {
        "surrogate": (emulated.draws, emulated.record["simulations"]),
        "plain": (np.stack(path, axis=1), steps * len(points)),
    }
    for name, (draws, spent) in runs.items():
        ess = array_stats.ess(draws, chain_axis=0, draw_axis=1).min()
        print(f"{name}: {spent} simulations, ESS {ess:.0f}, {spent / ess:.2f} for each")


def cthmm():
    table = movezoo.simulate("cthmm", animals=2, fixes=400, seed=1)
    exact, emulated = (movezoo.fit("cthmm", table, method=m) for m in ("laplace", "surrogate"))
    a, b = (fit.parameters.query("sd > 0") for fit in (exact, emulated))
    print(a.iloc[:, :2].assign(shift=(b.estimate - a.estimate) / a.sd, spread=b.sd / a.sd))
    print(emulated.summary["inference"]["simulations"], "evaluations")


def with_arrays(key, x, u, alpha, delta, eta):
    """The plain way, on (..., particle) arrays. It also gives the mean of u before its noise."""
    apart = abs(x[..., None] - x[..., None, :])
    near = (jnp.minimum(apart, 36 - apart) < delta) & ~jnp.eye(x.shape[-1], dtype=bool)
    mean = jnp.where(near, u[..., None, :], 0).sum(-1) / near.sum(-1, dtype=u.dtype).clip(1)
    noise = jax.lax.optimization_barrier(jax.random.normal(key, u.shape, u.dtype))
    calm = u + alpha * ((mean + jnp.sign(mean)) / 2 - u)
    return (x + u) % 36, calm + eta * noise, calm.mean(-1)


@jax.enable_x64()
def precision(case, repeats=12):
    """Means and standard errors over independent simulations with density=direct."""
    observed = pd.read_csv(problem(case, "direct")[0])["U"].to_numpy()
    count, theta, grid = CASES[case]["particles"], truth(case), np.arange(0.005, 2, 0.01)
    plain = replace(
        at_truth(case),
        start=lambda key: (36 * jax.random.uniform(key, (count,)), jnp.ones(count), jnp.ones(())),
        step=lambda key, state: with_arrays(key, *state[:2], **theta),
        summary=lambda state: state[1].mean(),
        forecast=lambda state: (state[2], jnp.asarray(theta["eta"] / count**0.5)),
    )

    def measure(rules, key):
        with handlers.seed(rng_seed=key):
            found = movezoo.Stationary(rules, "direct").log_prob(jnp.r_[grid, observed])
        mass = jax.nn.softmax(found[: len(grid)])
        mean = mass @ grid
        return jnp.array([found[len(grid) :].sum(), mean, (mass @ (grid - mean) ** 2) ** 0.5])

    for bits, rules in {32: at_truth(case), 64: plain}.items():
        keys = jax.random.split(jax.random.key(bits), int(repeats))
        found = np.array(list(map(jax.jit(partial(measure, rules)), keys)))
        table = pd.DataFrame(found, columns=["log likelihood", "mean |U|", "sd |U|"])
        print(f"{case}, {bits} bits", table.agg(["mean", "sem", "std"]), sep="\n", flush=True)


def simulator(groups=64, steps=500):
    key, theta = jax.random.key(0, impl="philox4x32"), np.float32([0.3, 2.0, 0.25])

    def ours(count, key, theta):
        rules = self_propelled(*theta, count, 36.0, 1.0, "slow")
        return run(rules, key, each(rules.start)(jax.random.split(key, groups)), steps)[1]

    def arrays(count, key, theta):
        def step(state, key):
            x, u, _ = with_arrays(key, *state, *theta)
            return (x, u), u.mean(axis=1)

        x = 36 * jax.random.uniform(key, (groups, count), jnp.float32)
        return jax.lax.scan(step, (x, jnp.ones_like(x)), jax.random.split(key, steps))[1]

    for count in (20, 100):
        costs = []
        for way in (ours, arrays):
            compiled, times = jax.jit(way, static_argnums=0), []
            for _ in range(6):
                began = time.process_time()
                summaries = compiled(count, key, theta).block_until_ready()
                times.append(time.process_time() - began)
            costs.append(1e9 * min(times) / (count * groups * steps))
            level = abs(summaries[200:]).mean()
            print(f"N={count} {way.__name__}: {costs[-1]:.0f} ns a particle-step, |U| {level:.3f}")
        print(f"N={count}: {costs[1] / costs[0]:.1f} times as fast")


if __name__ == "__main__":
    studies = accuracy, speed, densities, precision, metropolis, cthmm, simulator
    commands = {study.__name__: study for study in studies}
    commands[sys.argv[2]](*sys.argv[3:])
