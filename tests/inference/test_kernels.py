"""Networks large enough for the tiled, banded and diagonal layouts, against hmmlearn on the flattened chain."""

import numpy as np
import pytest
from enumeration import draw_distributions
from hmmlearn.base import BaseHMM

import gmpitch


class PrescoredHMM(BaseHMM):
    def _compute_log_likelihood(self, scores):
        return scores

    def _get_n_fit_scalars_per_param(self):
        return {"s": 0, "t": 0}


def create_reference_hmm(initial, probs):
    hmm = PrescoredHMM(len(initial))
    hmm.startprob_, hmm.transmat_, hmm.n_features = initial, probs, len(initial)
    return hmm


def create_chain(name, initial, probs):
    return {
        "states": len(initial),
        "parents": [f"{name}(-1)"],
        "cpd": {"type": "table", "initial": initial, "probs": probs},
    }


def create_virtual_evidence(*parents):
    return {"parents": list(parents), "cpd": {"type": "virtual"}}


def draw_transitions(rng, count, kind):
    probs = draw_distributions(rng, (count, count), 0.5 if kind == "sparse" else 0)
    if kind == "sticky":
        probs += np.eye(count)
    if kind == "banded":
        probs *= abs(np.subtract.outer(*[np.arange(count)] * 2)) <= 3
    return probs / probs.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["dense", "sticky", "sparse", "banded"])
@pytest.mark.parametrize("count", [1, 2, 3, 5, 7, 8, 9, 13, 20, 33, 64, 97, 150])
def test_one_chain_equals_hmmlearn(count, kind):
    rng = np.random.default_rng(count)
    initial, probs, scores = (
        draw_distributions(rng, (count,)),
        draw_transitions(rng, count, kind),
        rng.choice([0.3, 4, 30], (80, 1)) * rng.normal(size=(80, count)),
    )
    recipe = {"variables": {"x": create_chain("x", initial, probs), "v": create_virtual_evidence("x")}}
    model, hmm = gmpitch.load(recipe), create_reference_hmm(initial, probs)
    (log_prob, path), (log_likelihood, marginals) = hmm.decode(scores), hmm.score_samples(scores)
    best, smoothed = model.decode({"v": scores}), model.posteriors({"v": scores})
    assert best.states["x"].tolist() == path.tolist()
    assert (best.log_prob, smoothed.log_likelihood) == pytest.approx((log_prob, log_likelihood), rel=1e-10)
    np.testing.assert_allclose(smoothed.marginals["x"], marginals, atol=1e-9)
    hmm.set_params(n_iter=1, init_params="", params="st").fit(scores)
    stepped = gmpitch.learn(recipe, [{"v": scores}], settings={"train.iterations": 1}).parameters["x"]["probs"]
    visited = marginals[:-1].sum(axis=0) > 1e-50
    np.testing.assert_allclose(stepped[visited], hmm.transmat_[visited], atol=1e-8)


@pytest.mark.parametrize("counts", [(14, 35), (3, 17, 5), (2, 2, 2, 2, 2, 2)])
def test_joined_chains_equal_hmmlearn_on_their_product(counts):
    rng, names = np.random.default_rng(0), [f"x{n}" for n in range(len(counts))]
    parts = [(draw_distributions(rng, (count,)), draw_transitions(rng, count, "sparse")) for count in counts]
    model = gmpitch.load(
        {
            "variables": {n: create_chain(n, *part) for n, part in zip(names, parts, strict=True)}
            | {"v": create_virtual_evidence(*names)}
        }
    )
    initial, probs = np.ones(1), np.ones((1, 1))
    for part in parts:
        initial, probs = np.kron(initial, part[0]), np.kron(probs, part[1])
    scores, hmm = 3 * rng.normal(size=(25, *counts)), create_reference_hmm(initial, probs)
    best = model.decode({"v": scores})
    assert (
        np.ravel_multi_index([best.states[n] for n in names], counts).tolist()
        == hmm.decode(scores.reshape(25, -1))[1].tolist()
    )
    first = hmm.predict_proba(scores.reshape(25, -1)).reshape(25, counts[0], -1).sum(axis=2)
    np.testing.assert_allclose(model.posteriors({"v": scores}).marginals["x0"], first, atol=1e-9)


@pytest.mark.parametrize("border", [False, True])
def test_an_index_map_with_constant_diagonals_equals_its_table(border):
    rng, count = np.random.default_rng(0), 45
    classes = (np.subtract.outer(*[np.arange(count)] * 2) + count) // 2
    if border:
        classes[0, 1:], classes[1:, 0] = count, count + 1
    prior = {"states": count, "cpd": {"type": "table", "probs": draw_distributions(rng, (count,), 0)}}
    change = {"states": count + 2, "parents": ["x(-1)", "x"], "cpd": {"type": "deterministic", "map": classes}}
    mapped = gmpitch.load(
        {"variables": {"x": prior, "d": change, "v": create_virtual_evidence("x"), "w": create_virtual_evidence("d")}}
    )
    dense = gmpitch.load(
        {"variables": {"x": prior, "v": create_virtual_evidence("x"), "w": create_virtual_evidence("x(-1)", "x")}}
    )
    v, w = 5 * rng.normal(size=(60, count)), rng.normal(size=(60, count + 2))
    a, b = {"v": v, "w": w}, {"v": v, "w": w[:, classes]}
    path = dense.decode(b).states["x"]
    assert mapped.decode(a).states["x"].tolist() == path.tolist()
    assert mapped.decode(a).states["d"].tolist() == [-1, *classes[path[:-1], path[1:]]]
    assert [p.log_prob for p in mapped.best_paths(a, 5)] == pytest.approx([p.log_prob for p in dense.best_paths(b, 5)])
    np.testing.assert_allclose(mapped.posteriors(a).marginals["x"], dense.posteriors(b).marginals["x"], atol=1e-10)
    assert mapped.posteriors(a).marginals["d"][1:].sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("count", [2, 20])
def test_a_state_that_underflows_can_still_win(count):
    initial, probs = np.full(count, 1 / count), np.eye(count)
    scores = np.full((400, count), -50.0)
    scores[:200, 0], scores[200:, 1], scores[200:, 0] = 0, 0, -51
    smoothed = gmpitch.load(
        {"variables": {"x": create_chain("x", initial, probs), "v": create_virtual_evidence("x")}}
    ).posteriors({"v": scores})
    assert smoothed.log_likelihood == pytest.approx(-10_000 - np.log(count))
    assert smoothed.marginals["x"][:, 1] == pytest.approx(1)


def test_a_million_frames_neither_underflow_nor_drift():
    model = gmpitch.load("examples/umbrella")
    always = {"umbrella": np.zeros(10**6, int)}
    assert model.decode(always).log_prob == pytest.approx(np.log(0.45) + (10**6 - 1) * np.log(0.63), rel=1e-10)
    step = np.array([[0.7, 0.3], [0.3, 0.7]]) * [0.9, 0.2]
    growth = np.linalg.eigvals(step).max()
    constant = (np.array([0.45, 0.1]) @ np.linalg.matrix_power(step / growth, 200)).sum()
    smoothed = model.posteriors(always)
    assert smoothed.log_likelihood == pytest.approx((10**6 - 1) * np.log(growth) + np.log(constant), rel=1e-12)
    assert np.ptp(smoothed.marginals["rain"][100:-100], axis=0).max() < 1e-10


@pytest.mark.parametrize("query", ["decode", "posteriors", "filter", "log_likelihood"])
def test_impossible_evidence_names_its_frame(query):
    model = gmpitch.load("examples/traffic-light")
    timer = np.full(50_000, -1)
    timer[[0, 41_234]] = 0, 1
    with pytest.raises(gmpitch.Error, match="impossible at frame 41234"):
        getattr(model, query)({"timer": timer})


def test_pruning_keeps_the_greedy_path_at_its_narrowest_and_the_best_when_wide():
    rng = np.random.default_rng(0)
    initial, probs, scores = (
        draw_distributions(rng, (40,), 0),
        draw_transitions(rng, 40, "dense"),
        rng.normal(size=(50, 40)),
    )
    model = gmpitch.load({"variables": {"x": create_chain("x", initial, probs), "v": create_virtual_evidence("x")}})
    greedy = [np.argmax(np.log(initial) + scores[0])]
    for row in scores[1:]:
        greedy.append(np.argmax(np.log(probs[greedy[-1]]) + row))
    assert model.decode({"v": scores}, top_k=1).states["x"].tolist() == greedy
    assert model.decode({"v": scores}, beam=0).states["x"].tolist() == greedy
    assert model.decode({"v": scores}, beam=20, top_k=39).log_prob == pytest.approx(
        create_reference_hmm(initial, probs).decode(scores)[0]
    )
