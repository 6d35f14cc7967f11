"""Chapter 4's experiment for each kernel: sigma 1 and 5, and gamma bouts of shape 10 and mean 250.

Each kernel first runs alone at the true parameters, from a sequence drawn without the data. That
gives the plot. It then runs inside `gibbs`, which gives the effective samples a CPU second.

    uv run python benchmarks/kernels.py docs/kernels.png
"""

import logging
import sys
import time

import jax
import numpy as np
from arviz_stats.base import array_stats
from gibbs_speed import Stopwatch
from matplotlib.figure import Figure

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference.backends.gibbs import sample
from movezoo.inference.kernels.catalogue import KERNELS
from movezoo.inference.mcmc import complete_data
from movezoo.inference.optimise.mode import laplace_approximation

NAMES = ["exact", "mutation", "rescaling", "virtual"]  # with two states, multi-mutation is mutation
SETTINGS = {"mu": 0, "shared_dwell": True}
TRUTH = {"sigma": [1, 5], "dwell_mean": 250, "dwell_shape": 10}
ROWS, STEPS, CHAINS, DRAWS = 3000, 150, 2, 400


def simulated(seed):
    return movezoo.simulate(
        "gaussian-hsmm", animals=1, fixes=ROWS, interval=1.0, seed=seed, **SETTINGS, **TRUTH
    )


def alone(kernel, target, states):
    """The share of the last third of the steps that each row spends in the second state."""
    point, rng, drawn = np.log(np.hstack(list(TRUTH.values()))), np.random.default_rng(0), []
    for _ in range(STEPS):
        states, _ = complete_data.advance(kernel, target, point, states, rng)
        drawn.append(states)
    return np.mean(drawn[-STEPS // 3 :], axis=0)


def within_gibbs(kernel, start):
    """The estimate, and the CPU seconds spent drawing."""
    watch, logger = Stopwatch(), logging.getLogger("movezoo")
    logger.handlers = [watch]
    logger.setLevel(logging.INFO)
    estimate = sample(start, 0, kernel, CHAINS, DRAWS)
    return estimate, time.process_time() - watch.began["Drawing"]


def main(picture):
    table = simulated(1)
    truth, blind = (each["state"].to_numpy(np.int8) - 1 for each in (table, simulated(2)))
    series = movezoo.read_series(table, columns=["value"])
    start = laplace_approximation(
        bind(find_model("gaussian-hsmm"), series, SETTINGS), 0, use_prior=True
    )

    figure = Figure(figsize=(9, 7), layout="constrained")
    top, *panels = figure.subplots(len(NAMES) + 1, sharex=True)
    top.plot(table["value"], color="0.4", linewidth=0.3)
    top.set_title("The series", loc="left")
    print(f"rows right at the blind start: {np.mean(blind == truth):.1%}")
    print("kernel     right alone  in gibbs  ESS a second: sigma  dwell  time in state  R-hat")
    for name, panel in zip(NAMES, panels, strict=True):
        chance = alone(KERNELS[name], start.target, blind)
        estimate, seconds = within_gibbs(KERNELS[name], start)
        right = [np.mean((p > 0.5) == truth) for p in (chance, estimate.sequences.mean((0, 1)))]
        chains = np.array([*np.moveaxis(estimate.draws, -1, 0), estimate.sequences.mean(axis=-1)])
        rate = array_stats.ess(chains) / seconds
        print(
            f"{name:10}{right[0]:12.1%}{right[1]:10.1%}{rate[:2].min():21.1f}{rate[2:4].min():7.1f}"
            f"{rate[4]:15.1f}{array_stats.rhat(chains).max():7.2f} ",
            {move: round(share, 4) for move, share in estimate.record["acceptance"].items()},
        )
        panel.fill_between(np.arange(ROWS), truth, color="0.85", step="mid", label="True state 2")
        panel.plot(chance, color="#0072B2", label="Recovered")
        panel.set_title(f"{name}: {right[0]:.1%} of rows right", loc="left")
        panel.set_ylabel("P(state 2)")
    panels[-1].set_xlabel("Minutes")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    with jax.enable_x64():
        main(sys.argv[1])
