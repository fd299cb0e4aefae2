"""The seven parametric emission families, against scipy and statsmodels."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hmm_recipes import (
    INPUT,
    compute_score_norm,
    create_recipe,
    declare_chain,
    declare_emission,
    declare_sticky_chain,
    remove_parameters,
)
from scipy import stats
from scipy.special import expit, logit

import gmpitch

# For each family: two states' parameters, scipy's distribution for them, and the link with its inverse.
LOG, IDENTITY = (np.log, np.exp), (np.asarray, np.asarray)
FAMILIES = {
    "poisson": ({"rates": [1.5, 9]}, stats.poisson, LOG),
    "negative_binomial": ({"means": [1.5, 14], "sizes": [2, 6]}, lambda m, r: stats.nbinom(r, r / (r + m)), LOG),
    "gamma": ({"means": [0.5, 4], "shapes": [0.8, 5]}, lambda m, k: stats.gamma(k, scale=m / k), LOG),
    "lognormal": (
        {"log_means": [-1, 1], "log_deviations": [0.8, 0.4]},
        lambda m, s: stats.lognorm(s, scale=np.exp(m)),
        IDENTITY,
    ),
    "beta": (
        {"means": [0.2, 0.7], "precisions": [4, 20]},
        lambda m, p: stats.beta(m * p, (1 - m) * p),
        (logit, expit),
    ),
    "von_mises": ({"means": [3, 0.2], "concentrations": [2, 6]}, lambda m, k: stats.vonmises(k, m), IDENTITY),
    "student_t": (
        {"locations": [-2, 3], "scales": [1, 0.6], "degrees_of_freedom": [3, 6]},
        lambda m, s, v: stats.t(v, m, s),
        IDENTITY,
    ),
}
INFLATABLE = list(FAMILIES)[:5]
COEFFICIENTS, ZERO_PROBS = np.array([0.3, -0.2]), np.array([0.3, 0.1])
VARIANTS = [(family, has_input, False) for family in FAMILIES for has_input in (False, True)]
VARIANTS += [(family, has_input, True) for family, has_input in zip(INFLATABLE, [1, 0, 0, 1, 0], strict=True)]


def create_family_recipe(family, has_input=False, zero_inflated=False, **options):
    parameters, _, link = FAMILIES[family]
    (location, values), *dispersions = parameters.items()
    if has_input:
        parameters = {location if link is IDENTITY else "intercepts": link[0](values), **dict(dispersions)}
        parameters["coefficients"] = COEFFICIENTS
    if zero_inflated:
        options |= {"zero_inflated": True, "zero_probs": ZERO_PROBS}
    emission = declare_emission(family, ["s", "x"] if has_input else ["s"], **parameters, **options)
    return create_recipe(x=INPUT, s=declare_sticky_chain(), y=emission)


def create_oracle(family, covariates):
    """Return scipy's distribution for `covariates` (frames, 1), shaped (frames, states)."""
    parameters, create_distribution, (link, inverse) = FAMILIES[family]
    locations, *dispersions = map(np.array, parameters.values())
    return create_distribution(inverse(link(locations) + COEFFICIENTS * covariates), *dispersions)


def draw_data(model, frame_count, seed=0):
    return model.sample(frame_count, seed, inputs={"x": np.random.default_rng(seed).normal(size=frame_count)})


@pytest.mark.parametrize(("family", "has_input", "zero_inflated"), VARIANTS)
def test_densities_distributions_and_means_equal_scipy(family, has_input, zero_inflated):
    model = gmpitch.load(create_family_recipe(family, has_input, zero_inflated))
    data, cpd = draw_data(model, 60), model.network.cpds["y"]
    values, oracle = data["y"], create_oracle(family, data["x"] * has_input)
    rows = np.hstack([values, data["x"]]) if has_input else values
    zero_probs = ZERO_PROBS * zero_inflated
    masses = oracle.pmf(values) if cpd.is_integer else np.zeros((60, 2))
    densities = masses if cpd.is_integer else np.where(values == 0, 0, oracle.pdf(values))
    np.testing.assert_allclose(
        np.exp(cpd.log_factors(rows)[0]), (1 - zero_probs) * densities + zero_probs * (values == 0)
    )
    cdf = oracle.cdf(values) - (oracle.cdf(-np.pi) if cpd.is_circular else 0)
    np.testing.assert_allclose(cpd.compute_cdf(rows)[..., 0], zero_probs + (1 - zero_probs) * cdf, atol=1e-12)
    strict_cdf = zero_probs * (values > 0) + (1 - zero_probs) * (cdf - masses)
    np.testing.assert_allclose(cpd.compute_cdf(rows, strict=True)[..., 0], strict_cdf, atol=1e-12)
    means, expected_means = (
        cpd.compute_means(rows[:, 1:])[..., 0],
        oracle.args[1] if cpd.is_circular else (1 - zero_probs) * oracle.mean(),
    )
    np.testing.assert_allclose(np.exp(1j * means), np.exp(1j * expected_means))


@pytest.mark.parametrize(("family", "has_input", "zero_inflated"), VARIANTS)
def test_samples_follow_the_distribution(family, has_input, zero_inflated):
    model = gmpitch.load(create_family_recipe(family, has_input, zero_inflated))
    data, cpd = draw_data(model, 5000), model.network.cpds["y"]
    rows = np.hstack([data["y"], data["x"]]) if has_input else data["y"]
    lower, upper = (cpd.compute_cdf(rows, strict=strict)[np.arange(5000), data["s"], 0] for strict in (True, False))
    assert stats.kstest(lower + (upper - lower) * np.random.default_rng(1).random(5000), "uniform").pvalue > 1e-3


@pytest.mark.parametrize(("family", "has_input", "zero_inflated"), VARIANTS)
def test_em_from_no_values_reaches_a_maximum_above_the_truth(family, has_input, zero_inflated):
    recipe = create_family_recipe(family, has_input, zero_inflated)
    truth = gmpitch.load(recipe)
    data = {name: values for name, values in draw_data(truth, 300).items() if name != "s"}
    data["y"][::10] = np.nan
    model = gmpitch.learn(remove_parameters(truth, recipe), data, settings={"train.restarts": 8})
    assert model.converged
    assert model.history[-1] > truth.log_likelihood(data)
    assert compute_score_norm(model, data) < 0.1


@pytest.mark.parametrize("seed", range(28))
def test_the_objective_never_falls_with_fixed_and_tied_parameters(seed):
    rng, family = np.random.default_rng(seed), list(FAMILIES)[seed % 7]
    recipe = create_family_recipe(family, seed % 2, family in INFLATABLE and seed % 3 == 0)
    truth = gmpitch.load(recipe)
    roles = {name: rng.choice(["fixed", "tied", "free"]) for name in truth.parameters["y"]}
    options = {role: [name for name in roles if roles[name] == role] for role in ("fixed", "tied")}
    recipe["variables"]["y"]["cpd"] |= options
    data = {name: values for name, values in draw_data(truth, 150, seed).items() if name != "s"}
    model = gmpitch.learn(recipe, data, settings={"train.iterations": 10, "train.tolerance": 0})
    assert np.diff(model.history).min() > -1e-8
    assert model.history[-1] > model.history[0]
    for name, values in model.parameters["y"].items():
        assert np.array_equal(values, truth.parameters["y"][name]) == (roles[name] == "fixed")
        assert np.array_equal(values[0], values[1]) == (roles[name] == "tied")


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma", "beta"])
def test_regression_on_an_uncentred_covariate_equals_statsmodels(family):
    from statsmodels.discrete.discrete_model import NegativeBinomial
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.othermod.betareg import BetaModel

    data = draw_data(gmpitch.load(create_family_recipe(family, has_input=True)), 400)
    values, design = data["y"][:, 0], np.hstack([np.ones((400, 1)), data["x"]])
    oracle = {
        "poisson": lambda: GLM(values, design, families.Poisson()).fit(tol=1e-12),
        "negative_binomial": lambda: NegativeBinomial(values, design).fit(method="newton", disp=False),
        "gamma": lambda: GLM(values, design, families.Gamma(families.links.Log())).fit(tol=1e-12),
        "beta": lambda: BetaModel(values, design).fit(method="newton", disp=False),
    }[family]()
    recipe = create_recipe(x=INPUT, y=declare_emission(family, ["x"]))
    fitted = gmpitch.learn(recipe, {"x": data["x"] + 2000, "y": values}).parameters["y"]
    slope = fitted["coefficients"].item()
    assert (fitted["intercepts"].item() + 2000 * slope, slope) == pytest.approx(oracle.params[:2], abs=2e-4)


@pytest.mark.parametrize(
    ("family", "value", "expected"),
    [
        ("poisson", -1, "a whole number"),
        ("poisson", 2.5, "a whole number"),
        ("negative_binomial", 0.5, "a whole number"),
        ("gamma", 0, "above 0, or `zero_inflated: true`"),
        ("lognormal", -3, "above 0"),
        ("beta", 1, "below 1"),
        ("von_mises", 90, "radians"),
    ],
)
def test_a_value_outside_the_support_is_refused_with_its_frame(family, value, expected):
    recipe, values = create_family_recipe(family), [0.5 if family == "beta" else 1, np.nan, value]
    for query in (
        gmpitch.load(recipe).decode,
        gmpitch.load(recipe).live().push,
        lambda data: gmpitch.learn(recipe, data),
    ):
        with pytest.raises(gmpitch.Error, match=f"frame 2: found {value} for 'y'.*{expected}"):
            query({"y": values})
    Path("t.csv").write_text(f"t,y\n0,\n1,{value}\n")
    with pytest.raises(gmpitch.Error, match=r"t\.csv, line 3"):
        gmpitch.learn(recipe, "t.csv")


def test_zero_inflation_needs_a_lower_limit_of_zero():
    with pytest.raises(gmpitch.Error, match="zero_inflated"):
        gmpitch.load(create_recipe(y=declare_emission("von_mises", [], zero_inflated=True)))


@pytest.mark.parametrize(("family", "seen", "unseen"), [("poisson", [0, 0, 0], 3), ("gamma", [1, 2, 3], 0)])
def test_what_training_never_saw_stays_possible(family, seen, unseen):
    recipe = create_recipe(y=declare_emission(family, [], zero_inflated=family == "gamma"))
    assert np.isfinite(gmpitch.learn(recipe, {"y": seen}).log_likelihood({"y": [unseen]}))


@pytest.mark.parametrize("family", FAMILIES)
def test_constant_data_and_several_dimensions_give_finite_values(family):
    values = np.hstack([draw_data(gmpitch.load(create_family_recipe(family)), 80)["y"], np.ones((80, 1))])
    values[:, 1] = 0.5 if family == "beta" else 1
    recipe = create_recipe(s=declare_chain(), y=declare_emission(family, size=2))
    model = gmpitch.learn(recipe, {"y": values}, settings={"train.restarts": 4, "train.iterations": 20})
    assert np.isfinite(model.history).all()
    assert np.diff(model.history).min() > -1e-5


def test_an_installed_plug_in_replaces_the_family_of_its_name(tmp_path):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[gmpitch.plugins]\nmine = mine\n")
    (tmp_path / "mine.py").write_text(
        "import gmpitch\n@gmpitch.register_cpd('poisson')\nclass Mine(gmpitch.ContinuousCPD): ..."
    )
    recipe = create_recipe(a=declare_emission("gamma", []), b=declare_emission("poisson", []))
    script = f"import gmpitch; print(*(type(c).__name__ for c in gmpitch.load({recipe}).network.cpds.values()))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "Gamma Mine\n"
