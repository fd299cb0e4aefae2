"""The MIXMAX emission, against the exact density of a maximum."""

import numpy as np
from hmm_recipes import create_recipe, declare_emission, declare_uniform_prior
from scipy.special import logsumexp
from scipy.stats import norm

import gmpitch

STATES, COMPONENTS, SIZE = 6, 4, 12


def compute_scores(keep):
    """Return the CPD's and the exact log densities of sampled frames, each shaped (frames, states, states)."""
    rng, weights = np.random.default_rng(0), np.array([0.1, 0.2, 0.3, 0.4])
    means, variances = (
        rng.normal(0, 2, (2, STATES, COMPONENTS, SIZE)),
        rng.uniform(0.5, 2, (2, STATES, COMPONENTS, SIZE)),
    )
    variables = {"a": declare_uniform_prior(STATES), "b": declare_uniform_prior(STATES)}
    for parent, source_means, source_variances in zip("ab", means, variances, strict=True):
        parameters = {"weights": [weights] * STATES, "means": source_means, "variances": source_variances}
        variables[f"source_{parent}"] = declare_emission("mixture", [parent], SIZE, components=COMPONENTS, **parameters)
    variables["y"] = declare_emission("mixmax", "ab", SIZE, sources=["source_a", "source_b"], keep=keep)
    model = gmpitch.load(create_recipe(**variables))
    values = model.sample(40, 0)["y"]
    first = norm(means[0, :, None, :, None], np.sqrt(variances[0, :, None, :, None]))
    second = norm(means[1, None, :, None], np.sqrt(variances[1, None, :, None]))
    points = values[:, None, None, None, None]
    pairs = np.log(first.pdf(points) * second.cdf(points) + second.pdf(points) * first.cdf(points)).sum(axis=-1)
    return model.network.cpds["y"].encode(values), logsumexp(pairs, b=np.outer(weights, weights), axis=(-2, -1))


def test_without_pruning_it_is_the_density_of_the_larger_source():
    scores, expected = compute_scores(keep=STATES * COMPONENTS)
    is_plausible = expected > expected.max(axis=(1, 2), keepdims=True) - 15
    np.testing.assert_allclose(scores[is_plausible], expected[is_plausible], atol=0.03)


def test_pruning_keeps_the_likeliest_pair_of_states():
    scores, expected = (values.reshape(40, -1) for values in compute_scores(keep=6))
    assert abs(scores - expected).max() > 1  # Pruning took effect.
    np.testing.assert_array_equal(scores.argmax(axis=1), expected.argmax(axis=1))
    np.testing.assert_allclose(scores.max(axis=1), expected.max(axis=1), atol=0.1)
