"""What a reader should be told before trusting a fit, in plain words."""

from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from numpyro.distributions import constraints

from movezoo.groups.parameters import Parameters
from movezoo.inference.effect_layout import layout_of, population_size, steps_in_groups
from movezoo.inference.target import Target
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Data, Tracks
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.handlers.pooling import GROUPS, OFFSET
from movezoo.models.parts.midpoints import WholeSteps
from movezoo.models.parts.unobserved import observed_rows
from movezoo.reading.options import some
from movezoo.results.runs import runs

_FEW_BOUTS, _FEW_GROUPS = 5, 3
_FEWER, _MORE = " Try fewer states.", " Try more states or another model."
_COARSER = (
    " Report shares of time in place of bout lengths, or decide how brief a bout can be for your "
    "question, and give that to a semi-Markov model as its shortest_bout."
)
_MOST_EFFECTS = 2000  # their covariance is taken from 4,000 draws


def refuse_unfit_data(target: Target) -> None:
    """Stop before any long work if the data cannot support the model at all."""
    structure, data = target.structure, target.data
    if structure.hidden is None:
        return
    steps, states = observed_steps(data), structure.hidden.chain.states
    _refuse_unfit_groups(target)
    if steps <= 3 * (size := population_size(target)):
        advice = "Give more data or ask for fewer states" if states > 1 else "Give more data"
        raise InputError(
            f"Too few observations: {steps} step(s) cannot support the {size} parameters of "
            f"{states} state(s), which need at least {3 * size + 1}. {advice}; if the bursts "
            "are short, see --max-gap."
        )
    if structure.free and isinstance(data, Tracks) and not _moves(data).any():
        raise InputError("No animal ever moves: every step has length zero. Check the columns.")


def observed_steps(data: Data) -> int:
    """How many steps end at an observation."""
    observed = observed_rows(data)
    return int(np.count_nonzero(data.clock.step if observed is None else data.clock.step[observed]))


def usual_step(data: Data) -> float:
    """The median minutes between observations."""
    if (observed := observed_rows(data)) is None:
        return float(data.clock.interval())
    return float(Clock.of_fixes(*(np.cumsum(each)[observed] for each in data.clock)).interval())


def _refuse_unfit_groups(target: Target) -> None:
    if not (layout := layout_of(target)):
        return
    sites, by = target.structure.sites, target.data.derived[GROUPS].memory["by"]
    if replaced := [name for name in target.priors if sites[name].role == OFFSET]:
        raise InputError(f"{replaced[0]} takes its prior from its spread. Give that the prior.")
    count = np.count_nonzero(steps_in_groups(target))
    if count < _FEW_GROUPS and layout.spreads.size:
        raise InputError(
            f"Column {by!r} gives {count} group(s) with data, and a spread between them takes at "
            f"least {_FEW_GROUPS} to measure. Give more, choose another column with --set "
            "pool_by=, or fit each alone."
        )
    if layout.own.size > _MOST_EFFECTS:
        raise InputError(
            f"Column {by!r} gives {len(layout.own):,} groups, with {layout.own.size:,} values of "
            f"their own, and the limit is {_MOST_EFFECTS:,}. Pool fewer parameters, or choose a "
            "coarser column with --set pool_by=. To decode, give fewer at a time."
        )


def _moves(tracks: Tracks) -> np.ndarray:
    return np.r_[False, np.diff(tracks.xy, axis=0).any(axis=1)] & ~tracks.clock.opens


def about_data(data: Data) -> list[str]:
    found, ids = [], data.table["id"]
    steps = WholeSteps.of(data)
    stepped = pd.Series(steps.clock.step > 0, steps.ends).groupby(ids).any()
    if not stepped.all():
        found.append(
            f"No two fixes of {some(list(stepped.index[~stepped]))} lie in one burst, so the data "
            "say nothing of its states."
        )
    if isinstance(data, Tracks):
        still = stepped & ~pd.Series(_moves(data)).groupby(ids).any()
        if still.any():
            found.append(
                f"The position of {some(list(still.index[still]))} never changes. A dropped or "
                "faulty collar distorts the slowest state and the location error: leave it out."
            )
    for made in data.derived.values():
        found += made.memory.get("cautions", [])
    return found


def notes_on(data: Any) -> list[str]:
    """What the model's parts decided from the data."""
    made = getattr(data, "derived", {}).values()
    return [note for each in made for note in each.notes]


def notes_on_switches(decoded: xr.Dataset, clock: Clock) -> list[str]:
    """For steps and angles, where the faster state tends to get all of a step that it shares."""
    samples, (step, opens) = decoded["sampled_states"].values[:8], clock
    switches = (samples[:, 1:] != samples[:, :-1]) & ~opens[1:] & (step[:-1] > 0)
    share = switches.mean(axis=0) @ (step[1:] + step[:-1]) / 4 / max(step.sum(), 1e-300)
    return [
        "A step that holds a switch tends to count wholly as the faster state. Bouts last only a "
        f"few steps here, so up to about {share:.0%} of the time may be put in too fast a state. "
        "The budget's intervals do not include that."
    ] * bool(share >= 0.03)


@jax.jit
def _ends(target: Target) -> dict[str, tuple[Array, Array]]:
    bases = {k: getattr(v, "base_constraint", v) for k, v in target.run().supports.items()}
    closed = {k: v for k, v in bases.items() if isinstance(v, constraints.interval)}
    closed = {k: v for k, v in closed.items() if v is not constraints.unit_interval}  # no wider
    return {k: (v.lower_bound, v.upper_bound) for k, v in closed.items() if k not in target.fixed}


def about_edges(target: Target, parameters: Parameters) -> list[str]:
    """Name the parameters whose draws crowd against the ends of a prior that has two."""
    found = []
    for name, ends in jax.device_get(_ends(target)).items():
        if name not in parameters.posterior:  # the chains never moved
            continue
        low, high = np.quantile(parameters.posterior[name].values, [0.025, 0.975], axis=(0, 1))
        # The ratio is 0.03 if the posterior is flat, and 0.09 if it is normal, 2 sd away.
        below, above = low - ends[0] < 0.04 * (high - low), ends[1] - high < 0.04 * (high - low)
        if (below & above).any():
            found.append(f"The data do not identify {name}: its posterior fills its whole prior.")
        elif (pressed := below | above).any():
            side, end = ("lower", ends[0]) if below.any() else ("upper", ends[1])
            edge = np.broadcast_to(end, pressed.shape)[below if below.any() else above][0]
            found.append(
                f"The posterior of {name} presses on its prior's {side} edge, {edge:g}, so the "
                f"data give it no {side} limit. If it can lie beyond, widen the prior."
            )
    return found


@jax.jit
def _parts(target: Target, point: Array) -> tuple[list[Any], Any]:
    hidden = target.run(point).hidden
    assert hidden
    emissions = [site.emission for site, _ in hidden.streams.values()]
    return [e for e in emissions if hasattr(e, "cautions")], getattr(hidden.chain, "shortest", 0.0)


def about_states(
    target: Target, point: np.ndarray, decoded: xr.Dataset, chooses: bool, widened: bool
) -> list[str]:
    clock = target.data.clock
    emissions, shortest = jax.device_get(_parts(target, point))
    interval = usual_step(target.data)
    found = [text for emission in emissions for text in emission.cautions(interval)]
    return found + about_decoding(decoded, clock, float(shortest), chooses, widened, interval)


def about_decoding(
    decoded: xr.Dataset,
    clock: Clock,
    shortest: float,
    chooses: bool = False,
    widened: bool = False,
    interval: float | None = None,
) -> list[str]:
    """A model that `chooses` its states takes no advice. `widened` intervals allow for misfit.

    `interval` is the usual step between observations, if the clock has other rows too.
    """
    found = _about_residuals(decoded, widened, interval or clock.interval())
    if decoded.sizes["state"] > 1:
        found = _about_bouts(decoded, clock, shortest) + _about_certainty(decoded) + found
    for advice in (_FEWER, _MORE, _COARSER) if chooses else ():
        found = [text.removesuffix(advice) for text in found]
    return found


def _about_bouts(decoded: xr.Dataset, clock: Clock, shortest: float) -> list[str]:
    samples, burst, found = decoded["sampled_states"].values[:8], np.cumsum(clock.opens), []
    bouts = pd.concat([runs(states, clock.step, burst) for states in samples])
    few = []
    for state in decoded["state"].values:
        own = bouts[bouts["state"] == state]
        whole, best = own[own["whole"]], (decoded["best_state"].values == state).sum()
        single = (whole["steps"] == 1).mean()
        least = (whole["minutes"] <= shortest + 1.5 * clock.interval()).mean()
        if best < 10:
            found.append(
                f"State {state} holds only {best} observation(s). The data may not hold this many "
                "states: try fewer."
            )
        elif len(whole) < _FEW_BOUTS * len(samples):
            few.append(str(state))
        elif shortest > clock.interval() and least > 0.5:
            found.append(
                f"In state {state}, {least:.0%} of bouts sit at the shortest allowed, so their "
                "length reflects shortest_bout more than the animal. Try other values of it."
            )
        elif single > 0.5:
            found.append(
                f"In state {state}, {single:.0%} of bouts last a single step, so its dwell "
                "parameters describe the sampling interval as much as the animal." + _COARSER
            )
    if few:
        these = f"States {', '.join(few)} each have" if few[1:] else f"State {few[0]} has"
        rows = np.median(np.bincount(burst)[1:])
        found.append(
            f"{these} fewer than {_FEW_BOUTS} whole bouts, too few to measure how long they last."
            + f" A typical burst holds only {rows:.0f} row(s)." * bool(rows < 10)
        )
    longest = bouts.groupby("state")["minutes"].mean().max()
    spanning = clock.step > max(longest, 2 * clock.interval())
    if clock.step[spanning].sum() > 0.1 * clock.step.sum():
        found.append(
            f"{spanning.sum():,} step(s), {clock.step[spanning].sum() / clock.step.sum():.0%} of "
            "the time, outlast the mean bout, so the data say little of the states within them."
        )
    return found


def _about_certainty(decoded: xr.Dataset) -> list[str]:
    probability, best = decoded["probability"].values, decoded["best_state"].values - 1
    sure = pd.Series(probability[np.arange(len(best)), best]).groupby(best + 1).mean()
    if (sure >= 0.7).all():
        return []
    return [
        f"The data hardly tell state {sure.idxmin()} from another: where it is decoded, its mean "
        f"probability is {sure.min():.2f}.{_FEWER}"
    ]


def _about_residuals(decoded: xr.Dataset, widened: bool, interval: float) -> list[str]:
    residuals, found = decoded["residual"].values, []
    if not (count := int((~np.isnan(residuals)).any(axis=1).sum())):
        return []
    narrow = "" if widened else ", and the intervals are too narrow"
    wild = (abs(residuals) > 4).any(axis=1).sum()
    expected = 0.005 if "wild" in decoded else 0.001  # under heavy errors, they do less harm
    if wild > 3 + expected * count * residuals.shape[1]:
        found.append(
            f"{wild:,} observations ({wild / count:.1%}) lie over 4 standard deviations from their "
            f"forecast. Outliers can pass for short bouts{narrow}."
        )
    by_lag = abs(decoded["residual_correlation"].values).max(axis=1)
    worst, lag = by_lag.max(), 1 + by_lag.argmax()
    if worst <= max(0.15, 4 / np.sqrt(count)):
        return found
    if lag > 2 and abs(lag * interval - 1440) < interval / 2:
        found.append(
            f"One-step errors are autocorrelated at a lag of one day ({worst:.2f}), so there is a "
            f"daily rhythm that the model misses{narrow}. Its parameters are averages over the day."
        )
    else:
        found.append(
            f"One-step errors are autocorrelated (up to {worst:.2f}), so the model misses some "
            f"structure{narrow}.{_MORE}"
        )
    return found


def about_flock(data: Data, decoded: xr.Dataset) -> list[str]:
    """Whether animals are in the same states at the same times, beyond chance."""
    table, states = data.table, decoded["state"].values
    if table["time"].dtype.kind != "M" or table["id"].nunique() < 2 or len(states) < 2:
        return []
    window = table["time"].dt.floor(pd.Timedelta(minutes=2 * data.clock.interval()).ceil("ms"))
    level = pd.Series(decoded["probability"].values @ states).groupby([table["id"], window]).mean()
    own = level.groupby(level=0)
    scores = ((level - own.transform("mean")) / (own.transform("std") + 1e-6)).fillna(0.0)
    together, squares = scores.groupby(level=1), (scores**2).groupby(level=1).sum()
    pairs = (together.size() * (together.size() - 1)).sum()
    # A bout, not a window, is an independent look at a pair.
    looks = pairs / 2 * np.count_nonzero(np.diff(decoded["best_state"].values)) / len(level)
    correlation = (together.sum() ** 2 - squares).sum() / max(pairs, 1)
    if correlation < 0.2 or correlation**2 * looks < 12:
        return []
    return [
        f"The animals switch together: their states correlate at {correlation:.2f}. They are not "
        "independent tracks, so the model's own intervals are too narrow."
    ]
