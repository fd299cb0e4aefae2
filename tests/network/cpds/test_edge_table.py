import numpy as np
import pytest

import gmpitch

PROBS = np.array([[0.8, 0.2, 0], [0, 0.7, 0.3], [0.1, 0, 0.9]])
EDGES = [[int(i), int(j), float(PROBS[i, j])] for i, j in np.argwhere(PROBS)]


def create_recipe(states=3, **cpd):
    emission = {"type": "gaussian", "means": [0, 2, 5], "variances": [1, 1, 1]}
    chain = {"states": states, "parents": ["s(-1)"], "cpd": {"type": "table", "initial": [0.5, 0.5, 0], **cpd}}
    return {"variables": {"s": chain, "x": {"size": 1, "parents": ["s"], "cpd": emission}}}


@pytest.mark.parametrize("options", [{}, {"smoothing": 2}, {"initial": "stationary"}])
def test_learning_equals_that_of_the_dense_table(options):
    data = [{"x": gmpitch.load(create_recipe(probs=PROBS)).sample(80, seed)["x"]} for seed in range(3)]
    settings = {"train.iterations": 5, "train.tolerance": 0}
    sparse = gmpitch.learn(create_recipe(edges=EDGES, **options), data, settings=settings)
    dense = gmpitch.learn(create_recipe(probs=PROBS, **options), data, settings=settings)
    assert sparse.history == pytest.approx(dense.history)
    assert sparse.free_parameters == dense.free_parameters
    np.testing.assert_allclose(
        sparse.parameters["s"]["edges"][:, 2], dense.parameters["s"]["probs"][PROBS > 0], rtol=1e-5
    )
    sparse_errors, dense_errors = (model.estimate_standard_errors(data)["s"] for model in (sparse, dense))
    np.testing.assert_allclose(sparse_errors["edges"][:, 2], dense_errors["probs"][PROBS > 0], rtol=1e-2)


@pytest.mark.parametrize("suffix", ["safetensors", "yaml"])
def test_learned_edges_between_states_named_by_integers_are_saved(suffix, tmp_path):
    recipe = create_recipe([3, 2, 1], edges=[[3 - i, 3 - j, prob] for i, j, prob in EDGES], initial={3: 0.5, 2: 0.5})
    evidence = {"x": gmpitch.load(recipe).sample(100, 0)["x"]}
    assert gmpitch.load(recipe).log_likelihood(evidence) == gmpitch.load(create_recipe(edges=EDGES)).log_likelihood(
        evidence
    )
    model, path = gmpitch.learn(recipe, [evidence]), tmp_path / f"model.{suffix}"
    gmpitch.export_model(model, path)
    assert gmpitch.load(path).log_likelihood(evidence) == pytest.approx(model.log_likelihood(evidence))


@pytest.mark.parametrize(
    ("cpd", "message"),
    [
        ({"edges": EDGES[:-2]}, "the edges from state '2' sum to 0;"),
        ({"edges": [*EDGES, EDGES[0]]}, r"edges\.6: found a second edge from 0 to 0"),
        ({"edges": [[0, 3, 1.0]]}, r"edges\.0: unknown state '3'"),
        ({"edges": [[0, 1]]}, r"expected \[FROM, TO, PROBABILITY\]"),
        ({"edges": [[0, 0, 1.5], [0, 1, -0.5], *EDGES[2:]]}, r"edges\.1: found -0.5"),
        ({"edges": EDGES, "probs": PROBS}, "found both `edges` and `probs`"),
    ],
)
def test_invalid_edges_are_refused(cpd, message):
    with pytest.raises(gmpitch.Error, match=message):
        gmpitch.load(create_recipe(**cpd))


def test_a_position_counter_of_20000_states_aligns_like_its_edges():
    count, rng = 20_000, np.random.default_rng(0)
    positions, phones = np.arange(count), rng.integers(5, size=count)
    advance = rng.uniform(0.2, 0.6, 5)
    shared = {
        "phone": {"states": 5, "parents": ["position"], "cpd": {"type": "deterministic", "map": phones}},
        "x": {"size": 1, "parents": ["phone"], "cpd": {"type": "gaussian", "means": range(5), "variances": [0.1] * 5}},
    }
    counter = {"type": "deterministic", "map": np.column_stack([positions, (positions + 1) % count]), "initial": [0, 0]}
    moves = {"type": "table", "probs": np.column_stack([1 - advance, advance]), "initial": [1, 0]}
    counting = {
        "advance": {"states": 2, "parents": ["phone(-1)"], "cpd": moves},
        "position": {"states": count, "parents": ["position(-1)", "advance"], "cpd": counter},
    }
    stays = np.column_stack([positions, positions, 1 - advance[phones]])
    edges = np.vstack([stays, np.column_stack([positions, (positions + 1) % count, advance[phones]])])
    listed = {"position": {"states": count, "cpd": {"type": "table", "edges": edges, "initial": 0}}}
    by_counter, by_edges = (gmpitch.load({"variables": chain | shared}) for chain in (counting, listed))
    evidence = {"x": by_counter.sample(60, 0)["x"]}
    assert by_counter.decode(evidence).log_prob == pytest.approx(by_edges.decode(evidence).log_prob)
    assert by_counter.log_likelihood(evidence) == pytest.approx(by_edges.log_likelihood(evidence))
    assert "sparse with 40,000 products" in by_edges.describe(parameters=False)
