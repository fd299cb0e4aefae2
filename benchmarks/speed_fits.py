"""Whole fits from no starting values, and a few EM steps on short data, beside statsmodels and hmmlearn."""

import logging
import warnings
from functools import partial

import numpy as np
from report import measure_best_seconds, print_table

import gmpitch

EM_STEPS = 20
MAX_PEER_STARTS = 20


def _declare_hmm(state_count, emission, **chain):
    state = {"states": state_count, "parents": ["s(-1)"], "cpd": {"type": "table", **chain}}
    return {"variables": {"s": state, "y": {"parents": ["s"], **emission}}}


def _draw_states(state_count, frame_count, rng):
    return np.cumsum(rng.random(frame_count) < 0.05) % state_count


def _compare_fits(label, peer_name, recipe, data, fit_peer):
    """Return a table row. `fit_peer` returns the peer's log-likelihood."""
    seconds = measure_best_seconds({"gmpitch": partial(gmpitch.learn, recipe, data), "peer": fit_peer}, 2)
    difference = gmpitch.learn(recipe, data).history[-1] - fit_peer()
    times = [1000 * seconds["gmpitch"], 1000 * seconds["peer"]]
    return [label, peer_name, *times, times[1] / times[0], difference]


def _compare_regressions(frame_count):
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    rng = np.random.default_rng(frame_count)
    states, inputs = _draw_states(2, frame_count, rng), rng.normal(size=frame_count)
    values = rng.normal(2 * states + (1 - 1.5 * states) * inputs, 0.5 + 0.5 * states)
    recipe = _declare_hmm(2, {"size": 1, "parents": ["s", "x"], "cpd": {"type": "gaussian"}}, initial="stationary")
    recipe["variables"]["x"] = {"size": 1, "cpd": {"type": "input"}}

    def fit_peer():
        return MarkovRegression(values, 2, exog=inputs, switching_variance=True).fit(cov_type="none").llf

    label = f"switching regression, {frame_count:,} frames"
    return _compare_fits(label, "statsmodels", recipe, {"x": inputs, "y": values}, fit_peer)


def _compare_counts(frame_count):
    from hmmlearn.hmm import PoissonHMM

    rng = np.random.default_rng(frame_count)
    counts = rng.poisson(np.array([13, 20, 30])[_draw_states(3, frame_count, rng)])[:, None]
    recipe = _declare_hmm(3, {"size": 1, "cpd": {"type": "poisson"}})
    target = gmpitch.learn(recipe, {"y": counts}).history[-1] - 0.05

    def fit_peer():
        best = -np.inf
        for seed in range(MAX_PEER_STARTS):
            peer = PoissonHMM(3, n_iter=500, tol=1e-6 * frame_count, random_state=seed, implementation="scaling")
            best = max(best, peer.fit(counts).monitor_.history[-1])
            if best >= target:
                break
        return best

    return _compare_fits(f"Poisson HMM, {frame_count:,} frames", "hmmlearn", recipe, {"y": counts}, fit_peer)


def measure_fits(_):
    """Fits from no values. statsmodels skips its standard errors; hmmlearn tries seeds until it reaches our optimum."""
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        rows = [*map(_compare_regressions, (200, 20_000)), *map(_compare_counts, (200, 20_000))]
    print_table(["Fit", "Peer", "gmpitch, ms", "peer, ms", "peer / gmpitch", "log-likelihood - peer's"], rows)


def _fit_gaussian_peer(initial, probs, means, values, implementation):
    from hmmlearn.hmm import GaussianHMM

    peer = GaussianHMM(len(probs), init_params="", n_iter=EM_STEPS, tol=-np.inf, implementation=implementation)
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = initial, probs, means, np.ones(means.shape)
    peer.fit(values)


def measure_short_em(_):
    """EM steps from given values, with the recipe's checks, beside hmmlearn's default `log` and its `scaling`."""
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    rows, rng = [], np.random.default_rng(0)
    for state_count, size, frame_count in ((2, 1, 200), (3, 1, 300), (2, 3, 500), (5, 2, 300)):
        initial, means = np.full(state_count, 1 / state_count), 2 * rng.normal(size=(state_count, size))
        probs = (rng.dirichlet(np.ones(state_count), state_count) + np.eye(state_count)) / 2
        emission = {"size": size, "cpd": {"type": "gaussian", "means": means, "variances": np.ones(means.shape)}}
        recipe = _declare_hmm(state_count, emission, initial=initial, probs=probs)
        values = gmpitch.load(recipe).sample(frame_count, 0)["y"]
        settings = {"train.iterations": EM_STEPS, "train.tolerance": 0}
        calls = {"gmpitch": partial(gmpitch.learn, recipe, {"y": values}, settings=settings)}
        calls |= {name: partial(_fit_gaussian_peer, initial, probs, means, values, name) for name in ("log", "scaling")}
        times = [1000 * seconds for seconds in measure_best_seconds(calls).values()]
        rows.append([f"{state_count} states, Gaussian in {size}, {frame_count} frames", *times])
    print_table([f"{EM_STEPS} EM steps, ms", "gmpitch", "hmmlearn, log", "hmmlearn, scaling"], rows)


SECTIONS = {"fits": measure_fits, "short-em": measure_short_em}
