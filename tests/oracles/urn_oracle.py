"""The open-ended models on a tiny series, simulated with NumPy and SciPy alone."""

import numpy as np
from scipy import stats

STATES, MOST, FIRST_ROWS, ROWS = 3, 3, (0, 6), 10
CENTRE, SCATTER, STRENGTH = np.zeros(2), 0.75 * np.array([[1, 0.3], [0.3, 1]]), 0.1
PRIORS = {  # the shape and rate of a gamma
    "weight_concentration": (4, 1),
    "transition_concentration": (2, 1),
    "stickiness": (2, 1),
    "length_concentration": (3, 1),
    "dwell_concentration": (2, 1),
    "overrun": (4, 2),
    "dwell_excess": (3, 2),
    "dwell_shape": (4, 2),
}


def dirichlet(counts, rng):
    with np.errstate(divide="ignore"):
        logs = np.log(rng.gamma(counts + 1)) + np.log(rng.random(counts.shape)) / counts
    shares = np.exp(logs - logs.max(axis=-1, keepdims=True)) + 1e-100 * (counts > 0)
    return shares / shares.sum(axis=-1, keepdims=True)


def prior(model, n, rng):
    """Draws of every site of the chain, by name."""
    found, eye = {}, np.eye(STATES)

    def draw(name, each="stateful" in model):
        shape, rate = PRIORS[name]
        found[name] = rng.gamma(shape, 1 / rate, (n, STATES) if each else n)
        return found[name].reshape(n, -1, 1)

    weights = dirichlet(draw("weight_concentration", False) * np.ones(STATES) / STATES, rng)
    shares = weights * np.ones_like(eye) if "hdp-hmm" in model else weights * (1 - eye)
    if model == "ied-hmm":
        shares /= shares.sum(axis=-1, keepdims=True)
    counts = draw("transition_concentration") * shares
    if model in ("sticky-hdp-hmm", "stateful-hdp-hmm"):
        counts += draw("stickiness") * eye
    found["switches"] = np.hstack([weights, dirichlet(counts, rng)])
    if "hdp-hmm" not in model:
        draw("overrun", False)
    if "idhmm" in model:
        base = np.r_[np.full(MOST, 0.98 / MOST), 0.02]
        shared = dirichlet(draw("length_concentration", False) * base, rng)
        own = draw("dwell_concentration") * shared * np.ones((STATES, 1))
        found["lengths"] = np.hstack([shared, dirichlet(own, rng)])
    elif "hdp-hmm" not in model:
        draw("dwell_excess", True), draw("dwell_shape", True)
    return found


def sequences(found, rng):
    """(n, row) states, one sequence for each draw."""
    switches = found["switches"]
    each, states = np.arange(len(switches)), []
    state, left = np.zeros((2, len(each)), int)

    def choice(chances):
        return (np.log(chances + 1e-300) + rng.gumbel(size=chances.shape)).argmax(axis=1)

    for row in range(ROWS):
        opens = row in FIRST_ROWS
        new = choice(switches[:, 0] if opens else switches[each, 1 + state])
        length = np.ones_like(new)
        if "lengths" in found:
            length += choice(found["lengths"][each, 1 + new])
        elif "overrun" in found:
            mean, shape = found["dwell_excess"][each, new], found["dwell_shape"][each, new]
            length += rng.negative_binomial(shape, shape / (shape + mean)).clip(max=MOST)
        if "overrun" in found:
            length += (length > MOST) * (rng.geometric(1 / (1 + found["overrun"])) - 1)
        fresh = opens | (left == 0)
        state, left = np.where(fresh, new, state), np.where(fresh, length, left) - 1
        states.append(state)
    return np.transpose(states)


def gaussians(n, rng):
    covariance = stats.invwishart(4, SCATTER).rvs((n, STATES), rng).reshape(n, STATES, 2, 2)
    noise = rng.normal(size=(n, STATES, 2, 1)) / STRENGTH**0.5
    mean = CENTRE + (np.linalg.cholesky(covariance) @ noise).mT
    return np.concatenate([mean, covariance], axis=2)


def evidence(model, values, rng, n=200_000):
    """The log marginal likelihood: the mean over the prior's sequences of the values' density."""
    logs = np.zeros(2**ROWS)  # of each set of rows, were they one state's
    for members in range(1, 2**ROWS):
        *earlier, last = (row for row in range(ROWS) if members >> row & 1)
        seen, strength = values[earlier], STRENGTH + len(earlier)
        mean = (STRENGTH * CENTRE + seen.sum(axis=0)) / strength
        scatter = SCATTER + (seen - mean).T @ (seen - mean)
        scatter += STRENGTH * np.outer(mean - CENTRE, mean - CENTRE)
        freedom = 3 + len(earlier)
        forecast = stats.multivariate_t(mean, scatter * (1 + 1 / strength) / freedom, freedom)
        logs[members] = logs[members - 2**last] + forecast.logpdf(values[last])
    states = sequences(prior(model, n, rng), rng)
    total = sum(logs[(states == k) @ 2 ** np.arange(ROWS)] for k in range(STATES))
    return np.log(np.exp(total).mean())
