"""The same posteriors as pomegranate, through export and import."""

import numpy as np
import pytest
import torch
from enumeration import draw_distributions
from pomegranate.distributions import Exponential, Normal
from pomegranate.hmm import DenseHMM

import gmpitch


@pytest.mark.parametrize("kind", ["table", "diagonal", "full", "mixture", "poisson", "gamma"])
def test_hmm_has_the_same_posteriors_in_pomegranate(kind):
    rng = np.random.default_rng(0)
    shape = (3, 2, 2) if kind == "mixture" else (3, 2)
    moments = {"means": rng.normal(size=shape), "variances": rng.uniform(0.5, 2, shape)}
    emission = {
        "table": {"type": "table", "probs": draw_distributions(rng, (3, 4), 0)},
        "diagonal": {"type": "gaussian", **moments},
        "full": {"type": "gaussian", "means": moments["means"], "covariances": [[[2, c], [c, 1]] for c in (-1, 0, 1)]},
        "mixture": {"type": "mixture", "components": 2, "weights": draw_distributions(rng, (3, 2), 0), **moments},
        "poisson": {"type": "poisson", "rates": 3 * moments["variances"]},
        "gamma": {"type": "gamma", "means": np.exp(moments["means"]), "shapes": 2 * moments["variances"]},
    }[kind]
    chain = {"type": "table", "initial": draw_distributions(rng, (3,), 0), "probs": draw_distributions(rng, (3, 3), 0)}
    size = {"states": 4} if kind == "table" else {"size": 2}
    variables = {"state": {"states": 3, "parents": ["state(-1)"], "cpd": chain}}
    model = gmpitch.load({"variables": variables | {"observation": {**size, "parents": ["state"], "cpd": emission}}})
    evidence = {"observation": model.sample(40, 0)["observation"]}
    hmm, data = gmpitch.to_pomegranate(model), torch.tensor(evidence["observation"]).reshape(1, 40, -1)
    result = model.posteriors(evidence)
    assert result.log_likelihood == pytest.approx(hmm.log_probability(data).item(), abs=1e-3)
    np.testing.assert_allclose(result.marginals["state"], hmm.predict_proba(data)[0], atol=1e-4)
    gmpitch.export_model(model, "m.pt")
    assert gmpitch.import_model("m.pt").log_likelihood(evidence) == pytest.approx(result.log_likelihood, abs=1e-3)


def test_hmm_that_pomegranate_fitted_is_imported():
    torch.manual_seed(0)
    data = torch.randn(4, 50, 1) + 5 * (torch.arange(50) // 10 % 2)[:, None]
    hmm = DenseHMM([Normal(), Normal()], max_iter=5, random_state=0).fit(data)
    path = gmpitch.from_pomegranate(hmm, ignore_ends=True).decode({"observation": data[0].numpy()}).states["state"]
    assert path.tolist() == hmm.predict(data)[0].tolist()


def test_what_either_side_cannot_express_is_refused_by_name():
    with pytest.raises(gmpitch.Error, match="one Markov chain; found 2: fridge, heater"):
        gmpitch.to_pomegranate(gmpitch.load("examples/appliances"))
    with pytest.raises(gmpitch.Error, match="Exponential"):
        gmpitch.from_pomegranate(DenseHMM([Exponential([1.0]), Exponential([2.0])], [[0.5, 0.5]] * 2, [0.5, 0.5]))
