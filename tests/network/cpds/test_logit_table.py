"""Tables with continuous parents, against statsmodels and numerical derivatives."""

import numpy as np
import pytest
from hmm_recipes import INPUT, compute_score_norm, create_recipe, declare_chain, declare_emission, remove_parameters

import gmpitch

GAUSSIAN = declare_emission("gaussian", means=[0, 3], variances=[1, 1])
LOGIT = {"intercepts": [[0, -1.5], [-2, 0]], "coefficients": [[0, 1], [-1, 0]]}


def draw_sequences(model, lengths):
    inputs = np.random.default_rng(0).normal(size=sum(lengths))
    drawn = [model.sample(n, i, inputs={"x": inputs[sum(lengths[:i]) :]}) for i, n in enumerate(lengths)]
    return [{"x": sequence["x"], "y": sequence["y"]} for sequence in drawn]


def test_labelled_data_gives_statsmodels_multinomial_logit():
    from statsmodels.discrete.discrete_model import MNLogit

    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(300, 2)) * [1, 50] + [0, 1000]
    labels = ((inputs - [0, 1000]) @ [[0, 1, -1], [0, 0.01, 0.02]] + rng.gumbel(size=(300, 3))).argmax(axis=1)
    recipe = create_recipe(x=INPUT | {"size": 2}, c={"states": 3, "parents": ["x"], "cpd": {"type": "table"}})
    model = gmpitch.learn(recipe, {"x": inputs, "c": labels})
    oracle = MNLogit(labels, np.hstack([np.ones((300, 1)), inputs])).fit(disp=False)
    fitted = model.parameters["c"]
    np.testing.assert_allclose(
        np.vstack([fitted["intercepts"], fitted["coefficients"].T])[:, 1:], oracle.params, rtol=1e-5
    )
    assert (model.history[-1], model.free_parameters) == pytest.approx((oracle.llf, 6))


def test_a_stationary_start_equals_statsmodels_time_varying_transitions():
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    model = gmpitch.load(create_recipe(x=INPUT, s=declare_chain(2, ["x"], initial="stationary", **LOGIT), y=GAUSSIAN))
    (data,) = draw_sequences(model, [50])
    oracle = MarkovRegression(data["y"], 2, exog_tvtp=np.hstack([np.ones((50, 1)), data["x"]]))
    values = {"p[0->0].tvtp0": 1.5, "p[0->0].tvtp1": -1, "p[1->0].tvtp0": -2, "p[1->0].tvtp1": -1}
    values |= {"const[0]": 0, "const[1]": 3, "sigma2": 1}
    assert model.log_likelihood(data) == pytest.approx(
        oracle.loglike(np.array([values[n] for n in oracle.param_names]))
    )


@pytest.mark.parametrize(
    ("parent", "options", "free_count"),
    [
        ("x", {"initial": "stationary"}, 4),
        ("x(-2)", {"initial": [0.5, 0.5]}, 5),
        ("x", {"initial": [0.5, 0.5], "tied": ["coefficients"], "coefficients": [0, 1]}, 4),
        ("x", {"initial": [0.5, 0.5], "fixed": ["intercepts"]}, 3),
    ],
)
@pytest.mark.parametrize("restarts", [1, 8])
def test_em_rises_to_a_maximum(parent, options, free_count, restarts):
    recipe = create_recipe(x=INPUT, s=declare_chain(2, [parent], **LOGIT | options), y=GAUSSIAN)
    truth = gmpitch.load(recipe)
    data = draw_sequences(truth, [80, 60, 1, *[4] * 10])
    settings = {"train.restarts": restarts, "train.tolerance": 1e-9}
    model = gmpitch.learn(remove_parameters(truth, recipe), data, settings=settings)
    assert np.diff(model.history).min() > -1e-8
    assert compute_score_norm(model, data) < 0.01
    assert model.network.cpds["s"].free_parameters == free_count


def test_zeros_in_probs_are_declared_also_after_saving():
    chain = declare_chain(3, ["x"], probs=[[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]])
    rng = np.random.default_rng(0)
    data = {"s": np.cumsum(rng.random(100) < 0.4) % 3, "x": rng.normal(size=100)}
    gmpitch.learn(create_recipe(x=INPUT, s=chain), data).save("m.safetensors")
    model = gmpitch.load("m.safetensors")
    assert model.free_parameters == 3 * 2 + 2
    with pytest.raises(gmpitch.Error, match="impossible at frame 1"):
        model.decode({"s": [0, 2], "x": [0, 0]})


def test_separated_data_leaves_every_state_possible():
    recipe = create_recipe(x=INPUT, c={"states": 3, "parents": ["x"], "cpd": {"type": "table"}})
    model = gmpitch.learn(recipe, {"x": [-2, -1, 1, 2], "c": [0, 0, 1, 1]})
    assert model.history[-1] > -1e-3
    assert np.isfinite(model.log_likelihood({"x": [-1e6, 1e6, 0], "c": [1, 0, 2]}))
