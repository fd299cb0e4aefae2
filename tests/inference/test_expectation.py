import numpy as np
import pytest
from enumeration import draw_evidence, draw_recipe, enumerate_paths, parse_parent, sum_log_scores

import gmpitch
from gmpitch.inference.engine import Engine
from gmpitch.inference.errors import UnreachableEndError
from gmpitch.inference.evidence import encode_evidence, validate_evidence
from gmpitch.inference.expectation import compute_expected_statistics


def count_enumerated_uses(paths, name, variable, shape):
    """Return the expected number of uses of each entry of a variable's `probs`."""
    counts, total = np.zeros(shape), sum_log_scores(paths)
    scope = [*map(parse_parent, variable["parents"]), (name, 0)]
    for score, states in paths:
        for frame in range(max(lag for _, lag in scope), 1 if variable.get("static") else len(states[name])):
            entry = tuple(states[other][frame - lag] for other, lag in scope)
            counts[entry] += np.exp(score - total) * (-1 not in entry)
    return counts


@pytest.mark.parametrize("seed", range(11, 35))
def test_expected_counts_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    while True:
        recipe = draw_recipe(rng, has_structure=True)
        model = gmpitch.load(recipe)
        try:
            evidence = draw_evidence(rng, recipe, model.sample(3, seed))
            break
        except UnreachableEndError:
            continue
    network, paths = model.network, enumerate_paths(recipe, evidence)
    encoded = encode_evidence(network, validate_evidence(network, evidence))
    log_likelihood, statistics = compute_expected_statistics(Engine(network, encoded.pattern(network)), encoded)
    assert log_likelihood == pytest.approx(sum_log_scores(paths))
    for name, variable in recipe["variables"].items():
        cpd = variable["cpd"]
        if cpd["type"] == "table" and network.cpds[name].free_parameters:
            expected = count_enumerated_uses(paths, name, variable, network.cpds[name].get_table().shape)
            if "edges" in cpd:
                expected = [expected[source, target] for source, target, _ in cpd["edges"]]
            np.testing.assert_allclose(statistics[name]["edges" if "edges" in cpd else "probs"], expected, atol=1e-10)


@gmpitch.register_cpd("two_columns")
class TwoColumns(gmpitch.ContinuousCPD):
    """Column i is normal with variance 1 around a mean that parent i chooses."""

    parameter_names = ("means",)

    @property
    def scopes(self):
        return [(parent,) for parent in self.variable.parents]

    def shapes(self):
        return {"means": (2, 2)}

    def log_factors(self, values):
        return [-((values[:, [index]] - means) ** 2) / 2 for index, means in enumerate(self.parameters["means"])]

    def statistics(self, values, posterior):
        joint = posterior.reshape(-1, 2, 2)
        marginals = np.stack([joint.sum(axis=2), joint.sum(axis=1)], axis=1)
        return {"frames": marginals.sum(axis=0), "sums": (marginals * values[..., None]).sum(axis=0)}

    def maximise(self, statistics):
        self.update("means", statistics["sums"] / statistics["frames"])


@pytest.mark.parametrize("labelled", ["", "a", "ab"])
def test_a_plug_in_with_several_scopes_is_trained(labelled):
    rng, means = np.random.default_rng(0), np.array([[-4.0, 3.0], [10.0, 17.0]])
    states = dict(zip("ab", rng.integers(2, size=(2, 60)).repeat(20, axis=1), strict=True))
    values = np.column_stack([means[0, states["a"]], means[1, states["b"]]]) + rng.normal(size=(1200, 2))
    cpd = {"type": "table", "initial": [0.5, 0.5], "probs": [[0.9, 0.1], [0.1, 0.9]]}
    variables = {name: {"states": 2, "parents": [f"{name}(-1)"], "cpd": cpd} for name in "ab"}
    variables["x"] = {"size": 2, "parents": ["a", "b"], "cpd": {"type": "two_columns", "means": [[-1, 1], [12, 14]]}}
    model = gmpitch.learn({"variables": variables}, [{"x": values, **{name: states[name] for name in labelled}}])
    np.testing.assert_allclose(model.parameters["x"]["means"], means, atol=0.15)
