"""Labels, forbidden switches and further streams, on series short enough to enumerate."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracle
import pandas as pd
import pytest
from numpyro.distributions import biject_to
from scipy import special, stats
from short_tracks import MEAN, SHAPE, quick_jit

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference.mcmc.complete_data import posterior_of
from movezoo.inference.posterior import anchors
from movezoo.models.parts.chains.routes import Routes
from movezoo.models.parts.handlers.known import SITE

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")

NAMES = "rest,slow walk,travel"
LEVELS, MU, SIGMA = np.array([0.3, 1.2, 0.8, 2.4, 1.1, 1.9]), np.arange(3.0), np.array([1, 0.6, 2])
TRANSITION = np.array([[0, 1, 0], [0.6, 0, 0.4], [0.8, 0.2, 0]])  # rest:travel is forbidden
TYPED = [None, " REST", None, "Slow_Walk | travel", "3.0", None]
MEANT = [{0, 1, 2}, {0}, {0, 1, 2}, {1, 2}, {2}, {0, 1, 2}]
DEPTH, ZERO = np.array([8.0, np.nan, 0.0, 8.5, np.nan, 20.0]), np.array([0.5, 0.2, 0.1])


def series(**columns):
    rows = len(next(iter(columns.values()), LEVELS))
    table = pd.DataFrame({"time_min": 5.0 * np.arange(rows), "level": np.resize(LEVELS, rows)})
    return movezoo.read_series(table.assign(**columns), columns="level")


def bound(data, model="gaussian-hsmm", **settings):
    return bind(find_model(model), data, {"names": NAMES} | settings)


def chain_prior(dwell):
    if dwell == "markov":
        return oracle.markov_prior((TRANSITION - np.eye(3)) / MEAN[:, None])
    if dwell == "discrete":
        matrix = np.diag(1 - 5 / MEAN) + 5 / MEAN[:, None] * TRANSITION
        return lambda z, _: np.log(matrix[z[:-1], z[1:]].prod() / 3)
    dwells = [stats.gamma(a, scale=m / a) for a, m in zip(SHAPE, MEAN, strict=True)]
    return oracle.semi_markov_prior(oracle.scipy_survival(dwells), TRANSITION)


@quick_jit
def scored(target, given, sequences):
    run = target.run(given=given)
    return run.log_likelihood(), jax.vmap(posterior_of(run).terms)(sequences).sum(axis=1)


@pytest.mark.parametrize("dwell", ["gamma", "markov", "discrete"])
@np.errstate(divide="ignore")
def test_the_filter_and_the_kernels_density_match_enumeration(dwell):
    data = series(seen=TYPED, depth=DEPTH)
    target = bound(data, dwell=dwell, known="Seen", forbid="rest:3", streams="depth:gamma")
    given = {"mu": MU[:, None], "sigma": SIGMA[:, None], "initial": np.full(3, 1 / 3)}
    given |= {"dwell_mean": MEAN, "dwell_shape": SHAPE, "transition": TRANSITION}
    given |= {"depth_mean": MEAN, "depth_sd": 5 * SIGMA, "depth_zero": ZERO}
    prior, spread = chain_prior(dwell), np.hypot(SIGMA, data.scales.rounding)
    each = stats.norm(MU, spread).logpdf(LEVELS[:, None])
    each += np.log([[k in meant for k in range(3)] for meant in MEANT])
    variance = (5 * SIGMA) ** 2 + 0.5**2 / 12  # with that of the rounding
    deep = np.log1p(-ZERO) + stats.gamma(MEAN**2 / variance, scale=variance / MEAN).logpdf(
        DEPTH[:, None]
    )
    each += np.nan_to_num(np.where(DEPTH[:, None] == 0, np.log(ZERO), deep))

    def log_joint(z):
        seen = each[np.arange(6), z].sum()
        return seen + (prior(z, 5.0 * np.arange(7)) if seen > -np.inf else 0)

    every, chances, total = oracle.enumerate_states(3, 6, log_joint)
    filtered, joint = jax.device_get(scored(target, given, every))
    assert filtered == pytest.approx(total, abs=1e-5)
    np.testing.assert_allclose(special.softmax(joint), chances, atol=1e-6)
    assert not special.softmax(joint)[chances == 0].any()
    # Only a chain in continuous time can pass through a third state between two rows.
    leaps = ((every[:, :-1] == 0) & (every[:, 1:] == 2)).any(axis=1)
    assert (chances[leaps].sum() > 0) == (dwell == "markov")


def test_a_forbidden_switch_has_no_parameter():
    free, some, all_set = (
        bound(series(), **forbid).structure.free
        for forbid in ({}, {"forbid": "1:3"}, {"forbid": ["1:3", "2:1", "3:2"]})
    )
    assert (free - some, free - all_set) == (1, 3)


def test_routes_are_dirichlet_over_the_allowed_entries():
    allowed = np.array([[1, 1, 0], [1, 1, 1], [0, 0, 1]], bool)
    prior = Routes(2.5, tuple(map(tuple, allowed.tolist())))
    link = biject_to(prior.support)

    @quick_jit
    def measured(free):
        draws, matrix = prior.sample(jax.random.key(0), (2000,)), link(free)
        jacobian = jax.jacfwd(lambda x: link(x)[[0, 1, 1], [1, 1, 2]])(free)
        volume = link.log_abs_det_jacobian(free, matrix)
        return draws, matrix, prior.log_prob(matrix), link.inv(matrix + 0), jacobian, volume

    free = np.array([0.3, -1.0, 0.7])
    draws, matrix, log_prob, back, jacobian, volume = jax.device_get(measured(free))
    assert not draws[:, ~allowed].any()
    assert not matrix[~allowed].any()
    assert stats.kstest(draws[:, 1, 0], stats.beta(2.5, 5).cdf).pvalue > 1e-3
    rows = matrix[0, :2], matrix[1]
    assert log_prob == pytest.approx(sum(stats.dirichlet([2.5] * len(x)).logpdf(x) for x in rows))
    np.testing.assert_allclose(back, free)
    assert volume == pytest.approx(np.linalg.slogdet(jacobian)[1])


def test_a_users_own_matrix_keeps_its_diagonal(monkeypatch):
    def mine(series):
        matrix = numpyro.sample("transition", dist.Dirichlet(np.ones((3, 3))).to_event(1))
        z = numpyro.sample("states", movezoo.MarkovChain(matrix, series.clock))
        emission = movezoo.Switching(z, dist.Normal(MU), series.clock)
        numpyro.sample("level", emission, obs=series.values[:, 0])

    monkeypatch.setattr("movezoo.binding.bind.is_local", lambda _: True)
    structure = bound(series(), mine, forbid="travel:rest").structure
    assert (structure.free, structure.sites["transition"].zero_diagonal) == (5, False)
    assert structure.priors["transition"].allowed[2] == (False, True, True)


def test_a_first_fix_lends_its_label_to_the_step_after_it():
    seen = ["rest", None, None, "travel", "rest", "travel"]
    table = pd.DataFrame({"id": [*"aaabbb"], "x": 1e4 + LEVELS, "y": 1e4 - LEVELS, "seen": seen})
    target = bound(movezoo.read_tracks(table, time="row"), "cthmm", known="seen")
    np.testing.assert_equal(target.data.derived[SITE].rows, [np.nan, 1, np.nan, np.nan, 1, 4])


@pytest.mark.parametrize(
    ("seen", "names", "sets"),
    [
        ([2.0, np.nan, 1.0], "", [2, np.nan, 1]),
        ([1, 0, 1], "0,1", [2, 1, 2]),
        ([True, False, True], ["false", "true"], [2, 1, 2]),
        (["a|b", "NA", "B|"], "a, b", [3, np.nan, 2]),
    ],
)
def test_labels_as_spreadsheets_hold_them(seen, names, sets):
    target = bound(series(seen=seen), known="seen", names=names)
    np.testing.assert_equal(target.data.derived[SITE].rows, sets)


LEAP, BRIEF = [1, 1, None, 1, 3, None], [1, 2, None, 1, 1, 1]


@pytest.mark.parametrize(
    ("seen", "settings", "message"),
    [
        (["rest", None, "rset"], {}, "Row 3, column 'seen': 'rset' names no state. Write one of"),
        ([1, 2, 4], {}, "Row 3, column 'seen': '4' names no state"),
        (["rest|run", 1, 1], {}, "Row 1, .* holds 'run', which is no state"),
        (["rest", 1, 1], {"names": ""}, "--set names="),
        ([None] * 3, {}, "labels no step"),
        (LEAP, {"known": "saw"}, "no such column. .* 'seen'"),
        (LEAP, {"known": "level"}, "series' own values"),
        (LEAP, {"forbid": "1:3"}, "Row 5, column 'seen': '3' cannot .*Row 4, .* forbidden"),
        (LEAP, {"forbid": "1:3", "dwell": "discrete"}, "Row 5, .* forbidden"),
        (BRIEF, {"shortest_bout": 13}, "Row 4, .*Row 2, .* shortest_bout=13"),
        ([1, None, 3, 3, 3, 3], {"forbid": "1:3", "shortest_bout": 8}, "Row 3, .* shortest_bout"),
        (LEAP, {"forbid": "1:3,1:2"}, "no way out of 'rest'"),
        (LEAP, {"forbid": "1:3,2:3"}, "no way into 'travel'"),
        (LEAP, {"names": "a,b,c,d", "forbid": "a:c,a:d,b:c,b:d"}, "no way from 'a' to 'c'"),
        (LEAP, {"forbid": "1-3"}, "FROM:TO"),
        (LEAP, {"forbid": "rest:run"}, "'run' names no state"),
        (LEAP, {"forbid": "2:2"}, "from lasting"),
        (LEAP, {"states": 2}, "3 name.*2 state"),
        (LEAP, {"names": "Rest,rest"}, "same name"),
        (LEAP, {"names": "a,,b"}, "empty"),
        (LEAP, {"nams": "a,b"}, "Every model also takes .*names"),
    ],
)
def test_bad_knowledge_gets_a_message(seen, settings, message):
    with pytest.raises(movezoo.InputError, match=message):
        bound(series(seen=seen), **{"known": "seen"} | settings)


@pytest.mark.parametrize(
    ("seen", "settings"),
    [
        (LEAP, {"forbid": "1:3", "dwell": "markov"}),
        (LEAP, {"forbid": "3:1"}),
        (BRIEF, {"shortest_bout": 12}),  # two steps, and less than half of a third
        ([2, 1, 1, 1, 1, 2], {"shortest_bout": 20}),  # the end bouts are cut short
    ],
)
def test_labels_that_can_just_be_obeyed_are_taken(seen, settings):
    assert anchors.labelled(bound(series(seen=seen), known="seen", **settings))


def test_states_are_sorted_only_where_no_label_or_forbidden_switch_tells_them_apart():
    target = bound(series(seen=[None, 1, None]), known="seen")
    assert anchors.among_peers(target, np.array([2, 1, 0])).tolist() == [0, 2, 1]
    assert anchors.survive(target, np.array([0, 2, 1]))
    assert not anchors.survive(target, np.array([1, 0, 2]))
    target = bound(series(), forbid="1:3,3:1")
    assert anchors.among_peers(target, np.array([2, 0, 1])).tolist() == [2, 0, 1]
    assert anchors.survive(target, np.array([2, 1, 0]))
    assert not anchors.survive(target, np.array([1, 0, 2]))


def test_clusters_are_matched_to_the_labels():
    target = bound(series(seen=[1, 2, None, "1|3", 1, None]), known="seen")
    assert anchors.matching(target.data, np.eye(3)[[1, 2, 1, 0, 1, 2]]).tolist() == [1, 2, 0]


def test_a_common_cluster_does_not_take_a_label_from_one_that_is_found_only_there():
    target = bound(series(seen=[1] * 5 + [None] * 7), known="seen", names="a,b")
    assert anchors.matching(target.data, np.eye(2)[[1, 1] + [0] * 10]).tolist() == [1, 0]


def test_a_subsample_holds_every_kind_of_label():
    seen = np.full(40, np.nan)
    seen[[0, 37, 38]] = 1, 2, 2
    target = bound(series(seen=seen), known="seen")
    assert anchors.covering(target, np.array([0, 2, 4, 7]), 4).tolist() == [0, 2, 4, 9]
