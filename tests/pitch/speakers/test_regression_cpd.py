"""The `speaker_regression` CPD, against Gaussian process regression in its kernel form."""

import numpy as np
import pytest

import gmpitch

OPTIONS = {"per_octave": 4, "variance": 0.3, "knot_variance": 0.2, "shared_variance": 0.5, "folds": 3}


def create_recipe(**options):
    return {
        "variables": {
            "talker": {"states": 2, "cpd": {"type": "table", "probs": [0.5, 0.5], "fixed": ["probs"]}},
            "covariates": {"size": 4, "cpd": {"type": "input"}},
            "voice": {
                "size": 3,
                "parents": ["talker", "covariates"],
                "cpd": {"type": "speaker_regression", **OPTIONS, **options},
            },
        }
    }


def create_table(count=60):
    rng = np.random.default_rng(0)
    columns = rng.uniform(90, 240, count), 0.25 * np.arange(count), rng.integers(2, size=count), rng.uniform(size=count)
    covariates = np.column_stack(columns)
    return {"talker": rng.integers(2, size=count), "voice": rng.normal(2, 1, (count, 3)), "covariates": covariates}


def predict_means(table, talker):
    """Return each row's posterior mean for `talker`, given the rows of the other folds."""
    octaves, knots = np.log2(table["covariates"][:, 0] / 50), np.arange(12) / 4
    basis = np.maximum(1 - 4 * abs(octaves[:, None] - knots), 0)
    smooth = basis @ np.exp(-abs(knots[:, None] - knots) / 0.6) @ basis.T
    own, shared = 0.3 * smooth + 0.2 * basis @ basis.T, 0.5 * smooth + 10
    covariance = shared + own * (table["talker"][:, None] == table["talker"]) + np.eye(len(basis))
    cross_covariance, folds = shared + own * (table["talker"] == talker), table["covariates"][:, 1] // 1 % 3
    means = np.empty_like(table["voice"])
    for fold in range(3):
        is_other = folds != fold
        coefficients = np.linalg.solve(covariance[np.ix_(is_other, is_other)], table["voice"][is_other])
        means[~is_other] = cross_covariance[np.ix_(~is_other, is_other)] @ coefficients
    return means


@pytest.mark.parametrize("overlap_weight", [1, 2.5])
def test_logits_equal_those_of_the_other_folds_gaussian_process(overlap_weight):
    table = create_table()
    model = gmpitch.learn(create_recipe(overlap_weight=overlap_weight), [table])
    marginals = model.posteriors({name: table[name] for name in ("voice", "covariates")}).marginals["talker"]
    distances = [np.square(table["voice"] - predict_means(table, talker)).sum(axis=1) for talker in (0, 1)]
    weights = table["covariates"][:, 3] * np.where(table["covariates"][:, 2], overlap_weight, 1)
    expected = weights * (distances[0] - distances[1]) / 2
    np.testing.assert_allclose(np.log(marginals[:, 1] / marginals[:, 0]), expected, atol=1e-4)


def test_missing_embedding_is_no_evidence_and_any_pitch_is_scored():
    model = gmpitch.learn(create_recipe(), [create_table()])
    covariates = [[120, 0, 0, 1], [0, 0, 0, 1], [60, 0, 0, 1], [1e6, 0, 0, 1], [400, 0, 0, 1]]
    marginals = model.posteriors({"voice": [[np.nan] * 3] + [[1, 2, 3]] * 4, "covariates": covariates}).marginals
    first = marginals["talker"][:, 0]
    assert first[0] == pytest.approx(0.5)
    assert (first[1], first[3]) == pytest.approx((first[2], first[4]))  # Beyond the data, the means are constant.
    assert first[1] != pytest.approx(first[3])
