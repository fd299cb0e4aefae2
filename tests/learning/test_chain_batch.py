"""Batched EM runs, against the same runs on the engine."""

import numpy as np
import pytest
from hmm_recipes import INPUT, create_recipe, declare_chain, declare_emission

import gmpitch
from gmpitch.inference.engine import Engine
from gmpitch.inference.evidence import encode_evidence, validate_evidence
from gmpitch.inference.forward_backward import compute_log_likelihood
from gmpitch.learning.chain_batch import ChainBatch
from gmpitch.learning.e_step import ExactEStep, run_locally
from gmpitch.learning.em import prepare_cpds
from gmpitch.learning.em_run import EMRun
from gmpitch.learning.starting_values import StartGenerator

SYMBOLS = {"states": 3, "parents": ["s"], "cpd": {"type": "table", "smoothing": 0.5}}


@pytest.mark.parametrize(
    ("chain", "emission"),
    [
        (declare_chain(3, smoothing=0.1), declare_emission("gaussian", tied=["variances"])),
        (declare_chain(2, initial="stationary"), declare_emission("gaussian", ["s", "x"], tied=["coefficients"])),
        (declare_chain(2, ["x(-1)"]), declare_emission("gamma", tied=["shapes"])),
        (declare_chain(2, ["x"], initial="stationary"), declare_emission("student_t", ["s", "y(-1)"])),
        ({"states": 2, "cpd": {"type": "table"}}, declare_emission("gaussian", covariance="full", tied=["means"])),
        ({"states": 2, "parents": ["x"], "cpd": {"type": "table"}}, declare_emission("lognormal")),
    ],
)
def test_each_run_of_a_batch_matches_the_engine(chain, emission):
    rng = np.random.default_rng(0)
    network = gmpitch.load(create_recipe(x=INPUT, s=chain, y=emission, c=SYMBOLS)).network
    columns = {"x": rng.normal(size=60), "y": rng.gamma(2, size=60), "c": rng.integers(-1, 3, 60)}
    evidence = validate_evidence(network, columns)
    evidence.first[[25, 26]] = True
    evidence = encode_evidence(network, evidence)
    prepare_cpds(network, evidence)
    starts = [StartGenerator(network, evidence, rng).draw_start() for _ in range(9)]
    batch = ChainBatch(starts, evidence, ["s", "y", "c"])
    previous = np.full(9, -np.inf)
    for _ in range(3):
        batch.take_step(np.ones(9, bool))
        assert (batch.objectives > previous).all()
        previous = batch.objectives
    for index in (0, 8):
        fitted = batch.get_network(index)
        expected = compute_log_likelihood(Engine(fitted, evidence.pattern(fitted)), evidence)
        expected += sum(cpd.compute_log_prior() for cpd in fitted.cpds.values())
        assert batch.objectives[index] == pytest.approx(expected, rel=1e-10)
        alone = EMRun(starts[index], evidence, run_locally(evidence), ExactEStep)
        alone.iterate(2, 0)
        # An iterative M-step stops when the whole batch has nearly converged, so it takes more steps there.
        assert batch.objectives[index] == pytest.approx(alone.objective[-1], abs=0.3)
