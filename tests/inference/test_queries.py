"""Every query against enumeration, on random networks that combine every construct."""

from collections import Counter

import numpy as np
import pytest
from enumeration import compute_marginal, draw_evidence, draw_recipe, enumerate_paths, sum_log_scores
from scipy.stats import binom

import gmpitch
from gmpitch.inference import arena, engine, forward_backward, history, sparse_factors, viterbi
from gmpitch.inference.errors import UnreachableEndError
from gmpitch.inference.evidence import concatenate_evidence, encode_evidence, validate_evidence
from gmpitch.inference.k_best import rank_sequence_paths
from gmpitch.inference.path_sampling import sample_posterior_paths
from gmpitch.network.cpds import deterministic

WEEK = {"umbrella": ["yes", "yes", "no", "yes", "yes"]}


@pytest.fixture(autouse=True)
def _fill_buffers_with_nan(monkeypatch):
    """Make any result that depends on uninitialised memory wrong."""
    initialise = arena.Arena.__init__

    def initialise_with_nan(self, lengths, *, zeros):
        initialise(self, lengths, zeros=zeros)
        if not zeros:
            self._memory[:] = np.nan

    monkeypatch.setattr(arena.Arena, "__init__", initialise_with_nan)


@pytest.fixture
def create_case(monkeypatch):
    """Return a function that draws a recipe, its model and evidence.

    Two seeds in three use lags, edges, durations, static variables and final states. Odd seeds force sparse steps, and
    one seed in five forces sum-product on logs.
    """

    def create_case(seed, frame_counts, has_weights=True):
        if seed % 2:
            monkeypatch.setattr(sparse_factors, "MAX_DENSE_SIZE", 0)
            monkeypatch.setattr(deterministic, "MAX_DENSE_TABLE_SIZE", 0)
        if seed % 5 == 0:
            monkeypatch.setattr(forward_backward, "SUM_PRODUCT", forward_backward.LOG_SUM_PRODUCT)
            monkeypatch.setattr(forward_backward.ConnectedComponent, "is_underflow_safe", True)
        rng = np.random.default_rng(seed)
        while True:
            recipe = draw_recipe(rng, has_weights, has_structure=seed % 3 > 0)
            model = gmpitch.load(recipe)
            try:
                samples = [model.sample(count, seed + index) for index, count in enumerate(frame_counts)]
            except UnreachableEndError:
                continue
            return recipe, model, [draw_evidence(rng, recipe, sample) for sample in samples]

    return create_case


def compile_query(model, sequences, queries=()):
    network = model.network
    evidence = concatenate_evidence(
        [encode_evidence(network, validate_evidence(network, sequence)) for sequence in sequences]
    )
    return engine.Engine(network, evidence.pattern(network), queries), evidence


def find_path_score(paths, decoded_states):
    """Return the enumerated score of a decoded path. A gap that was summed out matches any state."""
    return max(
        score
        for score, states in paths
        if all(a in (b, -1) for name in states for a, b in zip(decoded_states[name], states[name], strict=True))
    )


def test_umbrella_world_has_the_textbook_values():
    model = gmpitch.load("examples/umbrella")
    best, smoothed = model.decode(WEEK), model.posteriors(WEEK)
    assert best.states["rain"].tolist() == [0, 0, 1, 0, 0]
    assert best.log_prob == pytest.approx(-4.4590, abs=1e-4)
    assert smoothed.marginals["rain"][:, 0] == pytest.approx([0.8673, 0.8204, 0.3075, 0.8204, 0.8673], abs=1e-4)
    assert smoothed.log_likelihood == pytest.approx(-3.3725, abs=1e-4)
    assert model.filter(WEEK).marginals["rain"][:2, 0] == pytest.approx([0.818, 0.883], abs=1e-3)


@pytest.mark.parametrize("seed", range(150))
def test_queries_equal_enumeration(seed, create_case):
    frame_count = 1 + seed // 3 % 3 + (seed % 3 > 0)
    recipe, model, (evidence,) = create_case(seed, [frame_count])
    paths = enumerate_paths(recipe, evidence)
    scores = sorted((score for score, _ in paths), reverse=True)
    best = model.decode(evidence)
    assert best.log_prob == pytest.approx(scores[0])
    assert find_path_score(paths, best.states) == pytest.approx(scores[0])

    ranked = model.best_paths(evidence, 7)
    assert [path.log_prob for path in ranked] == pytest.approx(scores[:7])
    assert [find_path_score(paths, path.states) for path in ranked] == pytest.approx(scores[:7])
    assert len({repr(path.states) for path in ranked}) == len(ranked)

    for states, log_probs in sample_posterior_paths(*compile_query(model, [evidence]), 3, np.random.default_rng(0)):
        assert log_probs == pytest.approx([find_path_score(paths, states)])

    smoothed, filtered = model.posteriors(evidence), model.filter(evidence)
    assert smoothed.log_likelihood == pytest.approx(sum_log_scores(paths))
    assert model.log_likelihood(evidence) == pytest.approx(sum_log_scores(paths))
    prefixes = [
        enumerate_paths(recipe, {name: values[:stop] for name, values in evidence.items()}, is_complete=False)
        for stop in range(1, frame_count)
    ]
    for name in model.states.keys() - ({"y"} & evidence.keys()):
        count = len(model.states[name])
        np.testing.assert_allclose(smoothed.marginals[name], compute_marginal(paths, name, count), atol=1e-10)
        expected = [compute_marginal(prefix, name, count)[-1] for prefix in [*prefixes, paths]]
        np.testing.assert_allclose(filtered.marginals[name], expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(5, 20))
def test_the_joint_posterior_of_a_scope_equals_enumeration(seed, create_case):
    recipe, model, (evidence,) = create_case(seed, [3])
    scope, paths = model.network.variables["z"].parents, enumerate_paths(recipe, evidence)
    joint = forward_backward.compute_marginals(*compile_query(model, [evidence], [scope]), [scope]).marginals[scope]
    expected = np.zeros(joint.shape[1:])
    for score, states in paths:
        expected[tuple(states[ref.name][2 - ref.lag] for ref in scope)] += np.exp(score - sum_log_scores(paths))
    np.testing.assert_allclose(joint[2], expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(5, 20))
def test_a_gap_in_a_childless_variable_gets_its_predicted_distribution(seed, create_case):
    recipe, model, (evidence,) = create_case(seed, [3], has_weights=False)
    evidence["y"] = np.where([True, False, True], -1, model.sample(3, seed)["y"])
    with_child = {"variables": recipe["variables"] | {"w": {"parents": ["y"], "cpd": {"type": "virtual"}}}}
    expected = compute_marginal(enumerate_paths(with_child, evidence), "y", 3)
    np.testing.assert_allclose(model.posteriors(evidence).marginals["y"], expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(30))
def test_one_pass_over_many_sequences_equals_a_pass_over_each(seed, create_case):
    _, model, sequences = create_case(seed, [5, 2, 9, 3])
    names = tuple(model.states)
    compiled, evidence = compile_query(model, sequences, names)
    parts = evidence.split_sequences()
    boundaries = np.flatnonzero(evidence.first)[1:]

    def score_paths(states):
        columns = {name: np.split(column, boundaries) for name, column in states.items()}
        labelled = [{**part.values, **{name: columns[name][i] for name in names}} for i, part in enumerate(parts)]
        return [model.decode(sequence).log_prob for sequence in labelled]

    best = viterbi.decode_sequences(compiled, evidence)
    assert best.log_probs == pytest.approx([viterbi.find_best_path(compiled, part).log_prob for part in parts])
    assert best.log_probs == pytest.approx(score_paths(best.states))
    (drawn,) = sample_posterior_paths(compiled, evidence, 1, np.random.default_rng(0))
    assert drawn.log_probs == pytest.approx(score_paths(drawn.states))
    ranked = rank_sequence_paths(compiled, evidence, 4)
    for index, part in enumerate(parts):
        expected = [path.log_probs[0] for path in rank_sequence_paths(compiled, part, 4)]
        assert [path.log_probs[index] for path in ranked] == pytest.approx(
            expected + [-np.inf] * (len(ranked) - len(expected))
        )
    if np.isfinite(ranked[-1].log_probs).all():
        assert ranked[-1].log_probs == pytest.approx(score_paths(ranked[-1].states))
    for smoothed in (True, False):
        marginals, scores = forward_backward.compute_sequence_marginals(compiled, evidence, names, smoothed=smoothed)
        expected = [forward_backward.compute_marginals(compiled, part, names, smoothed=smoothed) for part in parts]
        assert scores == pytest.approx([result.log_likelihood for result in expected])
        for name in names:
            np.testing.assert_allclose(
                marginals[name], np.vstack([result.marginals[name] for result in expected]), atol=1e-10
            )


@pytest.mark.parametrize("seed", range(36))
def test_blocks_checkpoints_and_live_input_change_nothing(seed, create_case, monkeypatch):
    recipe, model, (evidence,) = create_case(seed, [150])
    best, smoothed = model.decode(evidence), model.posteriors(evidence)
    monkeypatch.setattr(engine, "BLOCK_VALUES", 1)
    monkeypatch.setattr(history, "MAX_CHECKPOINT_BYTES", 0)
    monkeypatch.setattr(viterbi, "MAX_HISTORY_BYTES", 0)
    monkeypatch.setattr(forward_backward, "MAX_HISTORY_BYTES", 0)
    model, length = gmpitch.load(recipe), 3 + seed % 8
    live = model.live()
    pieces = [
        live.push({name: column[t : t + length] for name, column in evidence.items()}) for t in range(0, 150, length)
    ]
    pieces.append(live.finish())
    streamed = {name: np.concatenate([piece[name] for piece in pieces]) for name in best.states}
    assert live.log_prob == pytest.approx(best.log_prob)
    for states in (model.decode(evidence).states, streamed):  # Paths may tie, so each is scored as evidence.
        assert model.decode(evidence | states).log_prob == pytest.approx(best.log_prob)
    for name, values in model.posteriors(evidence).marginals.items():
        np.testing.assert_allclose(values, smoothed.marginals[name], atol=1e-10)
    (drawn,) = sample_posterior_paths(*compile_query(model, [evidence]), 1, np.random.default_rng(0))
    assert drawn.log_probs == pytest.approx([model.decode(evidence | drawn.states).log_prob])


@pytest.mark.parametrize("seed", range(5, 15))
def test_posterior_draws_have_the_enumerated_frequencies(seed, create_case):
    recipe, model, (evidence,) = create_case(seed, [3])
    paths, names, count = enumerate_paths(recipe, evidence), [name for name in model.states if name != "y"], 4000
    expected = Counter()
    for score, states in paths:
        expected[repr([states[name] for name in names])] += np.exp(score - sum_log_scores(paths))
    # Each sequence of one pass is drawn independently.
    (drawn,) = sample_posterior_paths(*compile_query(model, [evidence] * count), 1, np.random.default_rng(seed))
    counts = Counter(map(repr, np.stack([drawn.states[name].reshape(count, 3) for name in names], axis=1).tolist()))
    assert counts.keys() <= expected.keys()
    lows, highs = binom.interval(1 - 1e-6, count, np.minimum(list(expected.values()), 1))
    assert all(low <= counts[key] <= high for key, low, high in zip(expected, lows, highs, strict=True))


@pytest.mark.parametrize("seed", [1, 2, 5, 8, 11])
def test_samples_follow_the_joint_distribution(seed, create_case):
    recipe, model, _ = create_case(seed, [3], has_weights=False)
    paths = enumerate_paths(recipe, {"z": np.full((3, 2), np.nan)})
    samples = [model.sample(3, sample_seed) for sample_seed in range(250)]
    for name, states in model.states.items():
        counts = (np.array([sample[name] for sample in samples])[..., None] == np.arange(len(states))).sum(axis=0)
        lows, highs = binom.interval(1 - 1e-5, len(samples), compute_marginal(paths, name, len(states)).clip(0, 1))
        assert ((lows <= counts) & (counts <= highs)).all()


@pytest.mark.parametrize("seed", range(30))
def test_the_em_objective_never_falls(seed, create_case):
    recipe, _, sequences = create_case(seed, [30, 3, 12], has_weights=False)
    objectives = gmpitch.learn(recipe, sequences, settings={"train.iterations": 8, "train.tolerance": 0}).history
    assert np.diff(objectives).min() > -1e-7
    assert objectives[-1] > objectives[0]


def test_no_frames_give_empty_results():
    model = gmpitch.load("examples/umbrella")
    assert model.decode({"umbrella": []}).states["rain"].shape == (0,)
    assert model.posteriors({"umbrella": []}).marginals["rain"].shape == (0, 2)
    assert model.log_likelihood({"umbrella": []}) == 0
