"""Covariates in every query, against enumeration, and the refusal of those that are missing."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hmm_recipes import INPUT, create_recipe, declare_chain, declare_emission, declare_sticky_chain
from scipy import stats
from scipy.special import logsumexp, softmax

import gmpitch

FRAMES = 6


def create_problem(seed):
    """Return a model that combines every kind of covariate, evidence with gaps, and each path's log probability."""
    rng = np.random.default_rng(seed)
    chain = {"intercepts": rng.normal(size=(2, 2, 2)), "coefficients": rng.normal(size=(2, 2, 2, 2))}
    chain["initial"] = rng.dirichlet([1, 1], 2)
    gaussian = {"means": rng.normal(size=2), "coefficients": rng.normal(size=(2, 2)), "variances": [0.5, 2]}
    counts = {"intercepts": rng.normal(size=(2, 2)), "coefficients": rng.normal(0, 0.5, (2, 2)), "zero_probs": 0.2}
    symbols = {"intercepts": rng.normal(size=(2, 3)), "coefficients": rng.normal(size=(2, 3))}
    recipe = create_recipe(
        x=INPUT,
        g={"states": 2, "cpd": {"type": "input"}},
        s=declare_chain(2, ["g", "x", "y(-2)"], **chain),
        y=declare_emission("gaussian", ["s", "y(-1)", "x(-1)"], **gaussian),
        n=declare_emission("poisson", ["s", "g", "y"], zero_inflated=True, tied=["zero_probs"], **counts),
        c={"states": 3, "parents": ["s", "x"], "cpd": {"type": "table", **symbols}},
    )
    x, y, g = rng.normal(size=FRAMES), rng.normal(size=FRAMES), rng.integers(2, size=FRAMES)
    n, c = np.where(rng.random(FRAMES) < 0.3, np.nan, rng.poisson(1, FRAMES)), rng.integers(-1, 3, FRAMES)

    def score_frame(t, s):
        if t < 2:
            score = np.log(chain["initial"][g[t], s[t]])
        else:
            logits = chain["intercepts"][s[t - 1], g[t]] + chain["coefficients"][s[t - 1], g[t]] @ [x[t], y[t - 2]]
            score = np.log(softmax(logits)[s[t]])
        if t >= 1:
            mean = gaussian["means"][s[t]] + gaussian["coefficients"][s[t]] @ [y[t - 1], x[t - 1]]
            score += stats.norm.logpdf(y[t], mean, np.sqrt(gaussian["variances"][s[t]]))
        if not np.isnan(n[t]):
            rate = np.exp(counts["intercepts"][s[t], g[t]] + counts["coefficients"][s[t], g[t]] * y[t])
            score += np.log(0.8 * stats.poisson.pmf(n[t], rate) + 0.2 * (n[t] == 0))
        if c[t] >= 0:
            score += np.log(softmax(symbols["intercepts"][s[t]] + symbols["coefficients"][s[t]] * x[t])[c[t]])
        return score

    pair_scores = np.array(
        [[[score_frame(t, {t - 1: i, t: j}) for j in (0, 1)] for i in (0, 1)] for t in range(FRAMES)]
    )
    paths = np.array(list(product((0, 1), repeat=FRAMES)))
    scores = pair_scores[np.arange(FRAMES), np.roll(paths, 1, axis=1), paths]
    return gmpitch.load(recipe), {"x": x, "g": g, "y": y, "n": n, "c": c}, paths, scores


@pytest.mark.parametrize("seed", range(6))
def test_every_query_equals_enumeration(seed):
    model, evidence, paths, frame_scores = create_problem(seed)
    scores = frame_scores.sum(axis=1)
    assert model.log_likelihood([evidence, evidence]) == pytest.approx(2 * logsumexp(scores))
    np.testing.assert_allclose(model.posteriors(evidence).marginals["s"][:, 1], softmax(scores) @ paths)
    filtered = (softmax(frame_scores.cumsum(axis=1), axis=0) * paths).sum(axis=0)
    np.testing.assert_allclose(model.filter(evidence).marginals["s"][:, 1], filtered)
    for result, index in zip(model.best_paths(evidence, 3), np.argsort(-scores), strict=False):
        assert (result.states["s"].tolist(), result.log_prob) == (paths[index].tolist(), pytest.approx(scores[index]))
    live = model.live()
    blocks = [
        live.push({name: values[part] for name, values in evidence.items()})
        for part in np.split(np.arange(6), [1, 2, 5])
    ]
    assert (
        np.concatenate([block["s"] for block in [*blocks, live.finish()]]).tolist() == paths[scores.argmax()].tolist()
    )
    assert live.log_prob == pytest.approx(model.decode(evidence).log_prob) == pytest.approx(scores.max())


@pytest.mark.parametrize("seed", range(3))
def test_the_objective_never_falls(seed):
    model = create_problem(seed)[0]
    data = [create_problem(other)[1] for other in range(8)]
    history = gmpitch.learn(model.model_data[0].recipe.data, data, settings={"train.iterations": 15}).history
    assert np.diff(history).min() > -1e-8
    assert history[-1] > history[0] + 1


def create_regression(parent, **variables):
    emission = declare_emission("gaussian", ["s", parent], means=[0, 1], coefficients=[1, 2], variances=[1, 1])
    return gmpitch.load(create_recipe(s=declare_sticky_chain(), y=emission, **variables))


@pytest.mark.parametrize("parent", ["x", "x(-1)"])
def test_a_missing_input_is_refused_with_its_frame_only_where_a_factor_needs_it(parent):
    model = create_regression(parent, x=INPUT)
    with pytest.raises(gmpitch.Error, match="frame 1: 'x' is missing; it is an input, and 'y' depends on x"):
        model.decode({"x": [0, np.nan, 0], "y": [1, 1, 1]})
    with pytest.raises(gmpitch.Error, match="no values for 'x'"):
        model.decode({"y": [1, 1, 1]})
    values = [1, np.nan, np.nan, 1]
    assert model.log_likelihood({"x": [0, np.nan, 0, 0], "y": values}) == model.log_likelihood(
        {"x": [0, 9, 0, 0], "y": values}
    )


def test_transitions_need_no_input_in_the_first_frame_of_a_sequence():
    chain = declare_chain(2, ["x"], initial=[0.5, 0.5], probs=np.full((2, 2), 0.5), coefficients=np.zeros((2, 2)))
    model = gmpitch.load(create_recipe(x=INPUT, s=chain))
    Path("t.csv").write_text("sequence,x,s\na,,0\na,1,0\nb,,1\nb,2,1\n")
    assert model.log_likelihood("t.csv") == pytest.approx(4 * np.log(0.5))
    Path("t.csv").write_text("sequence,x,s\na,,0\na,1,0\nb,,1\nb,,1\n")
    with pytest.raises(gmpitch.Error, match=r"t\.csv, line 5: 'x' is missing"):
        model.log_likelihood("t.csv")


def test_a_discrete_input_is_never_scored_or_summed_out():
    child = {"states": 2, "parents": ["g"], "cpd": {"type": "table", "probs": [[0.9, 0.1], [0.3, 0.7]]}}
    model = gmpitch.load(create_recipe(g={"states": 2, "cpd": {"type": "input"}}, c=child))
    assert model.log_likelihood({"g": [0, 1, -1], "c": [0, 1, -1]}) == pytest.approx(np.log(0.9 * 0.7))
    assert model.free_parameters == 2
    with pytest.raises(gmpitch.Error, match="frame 2: 'g' is missing"):
        model.log_likelihood({"g": [0, 1, -1], "c": [0, 1, 1]})


def test_a_hidden_continuous_parent_is_refused():
    model = create_regression("z", z=declare_emission("gaussian", [], means=0, variances=1))
    with pytest.raises(gmpitch.Error, match=r"no values for 'z'.*a continuous parent must be observed"):
        model.decode({"y": [1, 2]})
    with pytest.raises(gmpitch.Error, match=r"frame 1: 'z' is missing.*a continuous parent must be observed"):
        model.decode({"y": [1, 2], "z": [0, np.nan]})


def test_an_autoregression_skips_the_frame_after_a_gap():
    model = create_regression("y(-1)")
    labels = {"s": [0, 0, 0, 1, 1]}
    expected = model.log_likelihood(labels) + stats.norm.logpdf(2, 1) + stats.norm.logpdf(5, 1 + 2 * 3)
    assert model.log_likelihood(labels | {"y": [1, 2, np.nan, 3, 5]}) == pytest.approx(expected)


def test_static_inputs_need_only_their_first_frame():
    model = gmpitch.load(
        create_recipe(
            age=INPUT | {"static": True},
            group={"states": 2, "static": True, "cpd": {"type": "input"}},
            s=declare_chain(2, [], initial=0.5, probs=0.5),
            y=declare_emission(
                "gaussian", ["group", "s", "age"], means=[[0, 0], [10, 20]], coefficients=1, variances=1
            ),
        )
    )
    sequences = [
        {"age": [3, None, None], "group": [1, None, None], "y": [13, 23, 13]},
        {"age": [5, None], "group": [0, None], "y": [5, 5]},
    ]
    assert model.log_likelihood(sequences) == pytest.approx(5 * stats.norm.logpdf(0) + 3 * np.log(0.5))
    assert model.forecast(sequences, 2).means["y"][:, 0] == pytest.approx([18, 18, 5, 5])
    live = model.live(lag=0)
    blocks = [{name: column[frame : frame + 1] for name, column in sequences[0].items()} for frame in range(3)]
    assert [live.push(block)["s"].tolist() for block in blocks] == [[0], [1], [0]]


def test_forecast_does_not_draw_a_static_parent_again():
    age = declare_emission("gaussian", [], means=0, variances=1) | {"static": True}
    y = declare_emission("gaussian", ["age"], means=0, coefficients=1, variances=1)
    with pytest.raises(gmpitch.Error, match="'y' depends on the `static` age"):
        gmpitch.load(create_recipe(age=age, y=y)).forecast({"age": [3], "y": [1]}, 1)
