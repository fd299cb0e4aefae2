from itertools import groupby, pairwise, product

import numpy as np
import pytest
from enumeration import compute_duration_probs
from scipy.optimize import minimize
from scipy.stats import norm

import gmpitch

JUMPS = [[0, 0.3, 0.7], [0.5, 0, 0.5], [0.9, 0.1, 0]]
DURATIONS = {
    "poisson": {"rates": [2.0, 6.0, 11.0]},
    "negative_binomial": {"means": [2.0, 6.0, 11.0], "sizes": [3.0, 2.0, 8.0]},
    "table": {"duration_probs": np.random.default_rng(0).dirichlet(np.ones(15), 3)},
}


def create_recipe(family, has_values=True, **options):
    cpd = {"type": "semi_markov", "durations": family, "max_duration": 15, **options}
    emission = {"type": "gaussian"}
    if has_values:
        cpd = {"probs": JUMPS, "initial": [0.2, 0.3, 0.5], **DURATIONS[family], **cpd}
        emission |= {"means": [0, 3, 6], "variances": [1, 1, 1]}
    chain = {"states": 3, "parents": ["s(-1)"], "cpd": cpd}
    return {"variables": {"s": chain, "x": {"size": 1, "parents": ["s"], "cpd": emission}}}


def list_duration_probs(cpd):
    return [compute_duration_probs(cpd, state) for state in range(3)]


def score_segments(cpd, probs, path):
    """Return a path's log probability by the textbook formula. The last segment may be unfinished."""
    segments = [(state, len(list(frames))) for state, frames in groupby(path)]
    factors = [cpd["initial"][path[0]], probs[path[-1]][segments[-1][1] - 1 :].sum()]
    for (state, length), (next_state, _) in pairwise(segments):
        factors += [probs[state][length - 1], cpd["probs"][state][next_state]]
    return np.log(factors).sum()


@pytest.mark.parametrize("family", DURATIONS)
def test_the_likelihood_is_the_sum_over_segmentations(family):
    recipe, values = create_recipe(family), np.array([0.5, 2.0, 1.0, 5.0])
    cpd, emissions = recipe["variables"]["s"]["cpd"], norm.logpdf(values[:, None], [0, 3, 6])
    probs = list_duration_probs(cpd)
    scores = [
        score_segments(cpd, probs, path) + emissions[range(4), path].sum() for path in product(range(3), repeat=4)
    ]
    model = gmpitch.load(recipe)
    assert model.log_likelihood({"x": values}) == pytest.approx(np.logaddexp.reduce(scores))
    assert [path.log_prob for path in model.best_paths({"x": values}, 100)] == pytest.approx(sorted(scores)[::-1])
    assert list(model.decode({"x": values}).states) == list(model.posteriors({"x": values}).marginals) == ["s"]


@pytest.mark.parametrize("tied", [[], ["sizes"]])
def test_labelled_durations_reach_the_maximum_likelihood(tied):
    recipe = create_recipe("negative_binomial", fixed=["probs", "initial"], tied=tied)
    paths = [gmpitch.load(recipe).sample(60, seed)["s"] for seed in range(6)]

    def compute_loss(logs):
        cpd = recipe["variables"]["s"]["cpd"] | {"means": np.exp(logs[:3]), "sizes": np.exp(logs[3:]) * np.ones(3)}
        probs = list_duration_probs(cpd)
        return -sum(score_segments(cpd, probs, path) for path in paths)

    optimum = minimize(compute_loss, np.ones(4 if tied else 6), method="L-BFGS-B", options={"maxiter": 12})
    model = gmpitch.learn(recipe, [{"s": path} for path in paths])
    fitted = np.log(
        np.concatenate([model.parameters["s"]["means"], model.parameters["s"]["sizes"][: 1 if tied else 3]])
    )
    assert compute_loss(fitted) == pytest.approx(-model.history[-1])
    assert compute_loss(fitted) < optimum.fun + 1e-3


@pytest.mark.parametrize("family", DURATIONS)
def test_learning_from_no_values_fits_as_well_as_the_truth(family, tmp_path):
    truth = gmpitch.load(create_recipe(family))
    evidence = {"x": truth.sample(600, 1)["x"]}
    model = gmpitch.learn(create_recipe(family, has_values=False), [evidence], settings={"train.restarts": 6})
    assert np.diff(model.history).min() > -1e-6
    model.save(tmp_path / "model.safetensors")
    assert gmpitch.load(tmp_path / "model.safetensors").log_likelihood(evidence) > truth.log_likelihood(evidence)


def test_a_self_transition_is_refused():
    with pytest.raises(gmpitch.Error, match=r"probs: found 0\.5 on the diagonal"):
        gmpitch.load(create_recipe("poisson", probs=[[0.5, 0.5, 0], *JUMPS[1:]]))
