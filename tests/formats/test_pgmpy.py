"""The same posteriors as pgmpy, through export and import."""

import numpy as np
import pandas as pd
import pytest
from enumeration import draw_distributions
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork, DynamicBayesianNetwork

import gmpitch


def create_coupled_model(seed):
    rng = np.random.default_rng(seed)

    def declare_table(parents, shape, initial=None):
        start = {"initial": draw_distributions(rng, initial, 0)} if initial else {}
        cpd = {"type": "table", "probs": draw_distributions(rng, shape), **start}
        return {"states": shape[-1], "parents": parents, "cpd": cpd}

    variables = {
        "a": declare_table(["a(-1)", "b(-1)"], (2, 3, 2), (2,)),
        "b": declare_table(["a", "b(-1)"], (2, 3, 3), (2, 3)),
        "d": {"states": 2, "parents": ["a", "b"], "cpd": {"type": "deterministic", "map": [[0, 1, 1], [1, 0, 1]]}},
        "y": declare_table(["d", "b"], (2, 3, 4)),
    }
    return gmpitch.load({"variables": variables})


@pytest.mark.parametrize("seed", range(4))
def test_posteriors_equal_variable_elimination(seed):
    model = create_coupled_model(seed)
    y = np.where(np.arange(6) == 2, -1, model.sample(6, seed)["y"])
    oracle = VariableElimination(gmpitch.to_pgmpy(model, 6))
    observed = {f"y_{t}": str(state) for t, state in enumerate(y) if state >= 0}
    marginals = model.posteriors({"y": y}).marginals
    for name in "abd":
        expected = [oracle.query([f"{name}_{t}"], observed, show_progress=False).values for t in range(6)]
        np.testing.assert_allclose(marginals[name], expected, atol=1e-10)


@pytest.mark.parametrize("route", ["dynamic", "unrolled", "m.bif", "m.xml", "m.yaml"])
def test_a_discrete_network_survives_export_and_import(route):
    model = create_coupled_model(0)
    if "." in route:
        gmpitch.export_model(model, route)
        imported = gmpitch.load(route) if route == "m.yaml" else gmpitch.import_model(route)
    else:
        imported = gmpitch.from_pgmpy(gmpitch.to_pgmpy(model, 3 if route == "unrolled" else None))
    evidence = {"y": model.sample(30, 0)["y"]}
    assert imported.log_likelihood(evidence) == pytest.approx(model.log_likelihood(evidence))


@pytest.mark.parametrize("child_states", [["c", "d"], ["a", "b", "c"]])
def test_static_network_with_numbered_names_is_imported(child_states):
    probs = np.random.default_rng(0).dirichlet(np.ones(len(child_states)), 2).T
    network, names = DiscreteBayesianNetwork([("x_0", "x_1")]), {"x_0": ["a", "b"], "x_1": child_states}
    network.add_cpds(
        TabularCPD("x_0", 2, [[0.3], [0.7]], state_names={"x_0": names["x_0"]}),
        TabularCPD("x_1", len(child_states), probs, ["x_0"], [2], state_names=names),
    )
    expected = VariableElimination(network).query(["x_0"], {"x_1": "c"}, show_progress=False).values
    np.testing.assert_allclose(gmpitch.from_pgmpy(network).posteriors({"x_1": ["c"]}).marginals["x_0"][0], expected)


def test_dynamic_network_that_pgmpy_fitted_is_imported():
    network = DynamicBayesianNetwork([(("A", 0), ("B", 0)), (("A", 0), ("A", 1))])
    columns = [(name, frame) for frame in range(3) for name in "AB"]
    network.fit(pd.DataFrame(np.random.default_rng(0).integers(2, size=(50, 6)), columns=columns))
    tables = {tuple(cpd.variable): cpd.values for cpd in network.cpds}
    expected = tables["A", 0][1] * tables["B", 0][0, 1] * tables["A", 1][0, 1] * tables["B", 1][1, 0]
    assert gmpitch.from_pgmpy(network).log_likelihood({"A": [1, 0], "B": [0, 1]}) == pytest.approx(np.log(expected))


@pytest.mark.parametrize(
    ("base", "changes", "message"),
    [
        ("appliances", {}, "'watts' has a gaussian CPD"),
        ("umbrella", {"rain": {"final": ["dry"]}}, "'rain' has `final` states"),
        ("umbrella", {"rain": {"parents": ["rain(-2)"]}}, "more than one frame back"),
    ],
)
def test_what_pgmpy_cannot_express_is_refused_by_name(base, changes, message):
    with pytest.raises(gmpitch.Error, match=message):
        gmpitch.to_pgmpy(gmpitch.load({"extends": f"examples/{base}", "variables": changes}))
