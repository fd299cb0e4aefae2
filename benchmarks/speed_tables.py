"""Tables of evidence, the fixed cost of `load` and `learn`, standard errors and mean field."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM
from report import measure_best_seconds, print_table
from speed_commands import measure_command
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import gmpitch

TRANSITIONS = 0.05 + 0.85 * np.eye(3)
CHAIN = {"type": "table", "initial": [0.2, 0.3, 0.5], "probs": TRANSITIONS}
EMISSION = {"type": "gaussian", "means": [0, 2, 4], "variances": [1, 1, 1]}
HMM = {
    "variables": {
        "state": {"states": 3, "parents": ["state(-1)"], "cpd": CHAIN},
        "y": {"size": 1, "parents": ["state"], "cpd": EMISSION},
    }
}


def write_table(path, sequence_count, row_count):
    y = gmpitch.load(HMM).sample(row_count, seed=0)["y"][:, 0].round(4)
    pd.DataFrame({"sequence": np.arange(row_count) // (row_count // sequence_count), "y": y}).to_csv(path, index=False)


def decode_with_hmmlearn(path):
    hmm = GaussianHMM(3, init_params="")
    hmm.startprob_, hmm.transmat_ = np.array(CHAIN["initial"]), TRANSITIONS
    hmm.means_, hmm.covars_ = np.array(EMISSION["means"], float)[:, None], np.ones((3, 1))
    table = pd.read_csv(path)
    return hmm.decode(table[["y"]].to_numpy(), table.groupby("sequence", sort=False).size().to_numpy())


def time_short_sequences(manifest):
    """200,000 rows from a file, as 20,000 sequences and as one."""
    model = gmpitch.load(HMM)
    with tempfile.TemporaryDirectory() as directory:
        many, one = Path(directory, "many.csv"), Path(directory, "one.csv")
        write_table(many, 20_000, 200_000)
        write_table(one, 1, 200_000)
        calls = {
            "decode": model.decode,
            "posteriors": model.posteriors,
            "10 EM steps": lambda path: gmpitch.learn(
                HMM, path, settings={"train.iterations": 10, "train.tolerance": 0}
            ),
        }
        rows = []
        for name, call in calls.items():
            seconds = measure_best_seconds(
                {"many": lambda call=call: call(many), "one": lambda call=call: call(one)}, 2
            )
            rows.append([name, 1000 * seconds["many"], 1000 * seconds["one"], seconds["many"] / seconds["one"]])
        peer_seconds = measure_best_seconds({"peer": lambda: decode_with_hmmlearn(many)})["peer"]
    print_table(["Job", "20,000 sequences (ms)", "One sequence (ms)", "Ratio"], rows)
    print(f"pandas and hmmlearn decode the 20,000 in {1000 * peer_seconds:.0f} ms\n")


def measure_table_memory(manifest):
    """The peak memory of `gmpitch decode` on tables of 10 MB."""
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        numbers, digits, model = (Path(directory, name) for name in ("numbers.csv", "digits.csv", "m.safetensors"))
        write_table(numbers, 20_000, 800_000)
        digits.write_text("y\n" + "\n".join(np.random.default_rng(0).choice(list("01234"), 5_000_000)) + "\n")
        gmpitch.load(HMM).save(model)
        for path, options in ((numbers, []), (numbers, ["--posteriors"]), (digits, [])):
            seconds, peak = measure_command("decode", path, "-m", model, "-o", Path(directory, "out.csv"), *options)
            label = " ".join([f"{len(path.read_bytes().splitlines()) - 1:,} rows", *options])
            rows.append([label, path.stat().st_size / 1e6, peak, seconds])
    print_table(["Table", "File (MB)", "Peak memory (MB)", "Seconds"], rows)


def time_small_jobs(manifest):
    """The fixed costs of `load` and `learn`, and standard errors beside statsmodels'."""
    data = {"y": gmpitch.load(HMM).sample(300, seed=0)["y"]}
    chain = {"states": 2, "parents": ["state(-1)"], "cpd": {"type": "table", "initial": "stationary"}}
    regimes = gmpitch.learn(
        {"variables": {"state": chain, "y": HMM["variables"]["y"] | {"cpd": {"type": "gaussian"}}}}, data
    )
    with warnings.catch_warnings(action="ignore"):
        peer = MarkovRegression(data["y"][:, 0], 2, switching_variance=True)
        estimates = peer.fit().params
    seconds = measure_best_seconds(
        {
            "`load` of a YAML recipe": lambda: gmpitch.load("examples/umbrella"),
            "`load` of a dict": lambda: gmpitch.load(HMM),
            "`learn`, one EM step on 300 frames": lambda: gmpitch.learn(HMM, data, settings={"train.iterations": 1}),
            "Standard errors of 6 parameters": lambda: regimes.estimate_standard_errors(data),
            "The same by statsmodels": lambda: peer.smooth(estimates, cov_type="approx").bse,
        },
        3,
    )
    print_table(["Job", "ms"], [[name, 1000 * value] for name, value in seconds.items()])


def declare_factorial_hmm(chain_count, rng=None):
    """Binary chains with an additive emission of 40 dimensions. Without `rng`, it has no values."""
    values = {"probs": [[0.95, 0.05], [0.05, 0.95]], "initial": [0.5, 0.5]} if rng else {}
    variables = {
        f"s{index}": {"states": 2, "parents": [f"s{index}(-1)"], "cpd": {"type": "table", **values}}
        for index in range(chain_count)
    }
    values = {"means": rng.normal(size=(2 * chain_count, 40)), "variances": np.ones(40)} if rng else {}
    emission = {"size": 40, "parents": list(variables), "cpd": {"type": "gaussian", "additive": True, **values}}
    return {"variables": variables | {"y": emission}, "inference": {"method": "mean_field"}}


def time_mean_field(manifest):
    """Learning from one random start, and decoding, on 2,000 frames."""
    rows = []
    for chain_count in (5, 10, 20, 30):
        sample = gmpitch.load(declare_factorial_hmm(chain_count, np.random.default_rng(0))).sample(2000, seed=0)
        evidence, settings = {"y": sample.pop("y")}, {"train.restarts": 1, "train.iterations": 20, "train.tolerance": 0}
        start = time.process_time()
        model = gmpitch.learn(declare_factorial_hmm(chain_count), evidence, settings=settings)
        middle = time.process_time()
        states = model.decode(evidence).states
        end = time.process_time()
        # Each true chain is matched to the learned chain, or its complement, that agrees with it most.
        agreement = (2 * np.array(list(sample.values())) - 1) @ (2 * np.array(list(states.values())).T - 1) / 2000
        rows.append([chain_count, middle - start, end - middle, 50 * (1 + abs(agreement).max(axis=1).mean())])
    print_table(["Chains", "20 EM steps (s)", "Decoding (s)", "States right (%)"], rows)


SECTIONS = {
    "short-sequences": time_short_sequences,
    "table-memory": measure_table_memory,
    "small-jobs": time_small_jobs,
    "mean-field": time_mean_field,
}
