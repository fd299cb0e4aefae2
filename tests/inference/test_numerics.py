"""Every query against a plain log-space implementation in exact arithmetic, with scores of any magnitude."""

from decimal import Decimal, localcontext
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gmpitch

OUTLIERS = [999_999_999.0, -3e12, 1e20, 9.97e36, -1e37]


def create_chain(initial, probs, means, variances):
    chain = {"states": len(initial), "parents": ["s(-1)"], "cpd": {"type": "table", "initial": initial, "probs": probs}}
    emission = {"type": "gaussian", "means": means, "variances": variances}
    return {"variables": {"s": chain, "x": {"size": np.size(means[0]), "parents": ["s"], "cpd": emission}}}


def create_transitions(state_count, is_left_to_right):
    """Return `initial` and `probs`."""
    if not is_left_to_right:
        return np.full(state_count, 1 / state_count), 0.9 * np.eye(state_count) + 0.1 / state_count
    probs = 0.7 * np.eye(state_count) + 0.3 * np.eye(state_count, k=1)
    probs[-1, -1] = 1
    return np.eye(state_count)[0], probs


def add_logs(terms):
    peak = max(terms)
    return peak if peak.is_infinite() else peak + sum((term - peak).exp() for term in terms if term - peak > -200).ln()


def run_reference(initial, probs, means, variances, values):
    """Return the likelihood, the two best scores, a scorer of paths, and the filtered and smoothed marginals.

    The arithmetic has 120 digits, so that a score of 1e74 absorbs nothing.
    """
    with localcontext(prec=120) as context:
        states = range(len(initial))
        starts, steps = [Decimal(p).ln() for p in initial], [[Decimal(p).ln() for p in row] for row in probs]
        log_scales = [Decimal(np.log(2 * np.pi * variance)) for variance in variances]
        emissions = [
            [-((Decimal(x) - Decimal(means[j])) ** 2 / Decimal(variances[j]) + log_scales[j]) / 2 for j in states]
            for x in values
        ]
        forward = [[starts[j] + emissions[0][j] for j in states]]
        best = [[score, Decimal("-inf")] for score in forward[0]]
        for row in emissions[1:]:
            forward.append([add_logs([forward[-1][i] + steps[i][j] for i in states]) + row[j] for j in states])
            best = [sorted(score + steps[i][j] + row[j] for i in states for score in best[i])[-2:] for j in states]
        backward = [[Decimal(0)] * len(initial)]
        for row in emissions[:0:-1]:
            backward.insert(0, [add_logs([steps[i][j] + row[j] + backward[0][j] for j in states]) for i in states])

        def normalise(row):
            total = add_logs(row)
            return [np.exp(float(score - total)) for score in row]

        def compute_loss(path, rank):
            """Return how far a path scores below the one that has this rank."""
            with localcontext(context):
                moves = [starts[path[0]], *(steps[i][j] for i, j in pairwise(path))]
                score = sum(moves) + sum(row[j] for row, j in zip(emissions, path, strict=True))
                return float(ranked[rank] - score)

        ranked = sorted((score for scores in best for score in scores), reverse=True)
        smoothed = [
            normalise([a + b for a, b in zip(*rows, strict=True)]) for rows in zip(forward, backward, strict=True)
        ]
        return float(add_logs(forward[-1])), ranked, compute_loss, list(map(normalise, forward)), smoothed


@settings(max_examples=40)
@given(
    state_count=st.sampled_from([2, 3, 4, 9, 14]),
    is_left_to_right=st.booleans(),
    outliers=st.dictionaries(st.integers(0, 7), st.sampled_from(OUTLIERS), max_size=2),
    constant=st.sampled_from([None, 0.1, 1e37]),
    seed=st.integers(0, 1000),
)
def test_every_query_equals_exact_log_space(state_count, is_left_to_right, outliers, constant, seed):
    rng = np.random.default_rng(seed)
    initial, probs = create_transitions(state_count, is_left_to_right)
    means, variances = rng.normal(0, 3, state_count), rng.permutation(np.linspace(1, 2, state_count))
    values = rng.normal(0, 3, 8)
    values[list(outliers)] = list(outliers.values())
    recipe, evidence = create_chain(initial, probs, means, variances), {"x": values}
    log_likelihood, ranked, compute_loss, filtered, smoothed = run_reference(initial, probs, means, variances, values)
    constant_score = 0.0
    if constant is not None:  # The column scores every state alike, so it changes no posterior.
        cpd = {"type": "gaussian", "means": np.zeros(state_count), "variances": np.ones(state_count)}
        recipe["variables"]["c"] = {"size": 1, "parents": ["s"], "cpd": cpd}
        evidence["c"], constant_score = np.full(8, constant), -4 * (constant**2 + np.log(2 * np.pi))
    model = gmpitch.load(recipe)

    best = model.decode(evidence)
    assert compute_loss(best.states["s"], 0) < 1e-9
    assert best.log_prob == pytest.approx(float(ranked[0]) + constant_score, rel=1e-12)
    assert model.decode(evidence, beam=1e300).states["s"].tolist() == best.states["s"].tolist()
    live = model.live()
    pieces = [live.push({name: column[t : t + 3] for name, column in evidence.items()})["s"] for t in (0, 3, 6)]
    assert compute_loss(np.concatenate([*pieces, live.finish()["s"]]), 0) < 1e-9
    if ranked[0] - ranked[1] < 1e6:
        assert abs(compute_loss(model.best_paths(evidence, 2)[1].states["s"], 1)) < 1e-6
    assert model.log_likelihood(evidence) == pytest.approx(log_likelihood + constant_score, rel=1e-12)
    np.testing.assert_allclose(model.posteriors(evidence).marginals["s"], smoothed, atol=1e-8)
    np.testing.assert_allclose(model.filter(evidence).marginals["s"], filtered, atol=1e-8)
    for path in model.sample_paths(evidence, 5, seed=seed):
        assert np.array(smoothed)[np.arange(8), path.states["s"]].min() > 1e-9


@pytest.mark.parametrize("outlier", [999_999_999, 9.97e36])
def test_an_outlier_does_not_change_the_rest_of_the_best_path(outlier):
    model = gmpitch.load(create_chain(*create_transitions(2, False), [0, 5], [1, 2]))
    evidence, expected = {"x": [outlier, 0, 0, 0, 5, 5, 5, 0, 0, 0]}, [1, 0, 0, 0, 1, 1, 1, 0, 0, 0]
    live = model.live()
    assert model.decode(evidence).states["s"].tolist() == expected
    assert model.best_paths(evidence, 3)[0].states["s"].tolist() == expected
    assert [*live.push(evidence)["s"], *live.finish()["s"]] == expected


@pytest.mark.parametrize(("outlier", "frame"), list(product([999_999_999, 9.97e36], [0, 1])))
def test_states_with_equal_huge_scores_keep_their_odds_beside_an_unreachable_better_one(outlier, frame):
    initial, probs = np.array([0.2, 0.8, 0]), np.array([[0.6, 0.4, 0], [0.3, 0.7, 0], [0, 0, 1]])
    model = gmpitch.load(create_chain(initial, probs, [0, 0, 0], [1, 1, 2]))
    evidence = {"x": np.where(np.arange(3) == frame, outlier, 0.0)}
    expected = [initial @ np.linalg.matrix_power(probs, t) for t in range(3)]
    np.testing.assert_allclose(model.posteriors(evidence).marginals["s"], expected, atol=1e-12)
    assert model.decode(evidence).states["s"].tolist() == [1, 1, 1]


def test_posteriors_sum_to_one_when_a_label_overrules_an_outlier():
    model = gmpitch.load(create_chain(*create_transitions(3, True), [0, 1, 2], [1, 2, 3]))
    evidence = {"x": [0, 0, 999_999_999, 0, 0, 0], "s": [-1, -1, -1, -1, 1, -1]}
    marginals = model.posteriors(evidence).marginals["s"]
    np.testing.assert_allclose(marginals.sum(axis=1), 1, atol=1e-12)
    assert marginals[2:5].argmax(axis=1).tolist() == [1, 1, 1]
