"""Queries and EM through the Python calls, beside hmmlearn, pomegranate, librosa and pgmpy."""

import logging
import time
from functools import partial
from itertools import product

import numpy as np
from report import measure_best_seconds, measure_peak_megabytes, print_table

import gmpitch

ITERATIONS = 5


def _create_chain(name, count, rng):
    probs = rng.dirichlet(np.ones(count), count) / 2 + np.eye(count) / 2
    cpd = {"type": "table", "initial": np.full(count, 1 / count), "probs": probs}
    return {"states": count, "parents": [f"{name}(-1)"], "cpd": cpd}


def _create_hmm(states, size, rng):
    """A recipe whose emission is Gaussian in `size` dimensions, or for size 0 one of 30 symbols."""
    if size:
        moments = {"means": rng.normal(size=(states, size)), "variances": rng.uniform(0.5, 2, (states, size))}
        emission = {"size": size, "cpd": {"type": "gaussian", **moments}}
    else:
        emission = {"states": 30, "cpd": {"type": "table", "probs": rng.dirichlet(np.ones(30), states)}}
    return {"variables": {"s": _create_chain("s", states, rng), "x": {"parents": ["s"], **emission}}}


def _create_hmmlearn_peer(initial, probs, emission, implementation="scaling"):
    from hmmlearn import hmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    options = {"implementation": implementation, "init_params": "", "n_iter": ITERATIONS, "tol": -np.inf}
    if "means" in emission:
        peer = hmm.GaussianHMM(len(probs), **options)
        peer.means_, peer.covars_ = emission["means"], emission["variances"]
    else:
        peer = hmm.CategoricalHMM(len(probs), **options)
        peer.emissionprob_ = emission["probs"]
    peer.startprob_, peer.transmat_ = initial, probs
    return peer


def _list_query_calls(recipe, frames):
    """For each query, a call in each library."""
    import librosa
    import torch

    torch.set_num_threads(1)
    model, chain, emission = gmpitch.load(recipe), *(variable["cpd"] for variable in recipe["variables"].values())
    evidence = {"x": model.sample(frames, 0)["x"]}
    column = evidence["x"].reshape(frames, -1)
    create_peer = partial(_create_hmmlearn_peer, chain["initial"], chain["probs"], emission)
    peer, pomegranate, tensor = create_peer(), gmpitch.to_pomegranate(model), torch.tensor(column)[None]
    assert np.isclose(model.decode(evidence).log_prob, peer.decode(column)[0], rtol=1e-9)
    scores = peer._compute_log_likelihood(column)
    likelihoods = np.exp(scores - scores.max(axis=1, keepdims=True)).T.copy()
    settings = {"train.iterations": ITERATIONS, "train.tolerance": 0}
    return {
        "Viterbi": {
            "gmpitch": partial(model.decode, evidence),
            "hmmlearn": partial(peer.decode, column),
            "pomegranate": partial(pomegranate.viterbi, tensor),
            "librosa": partial(librosa.sequence.viterbi, likelihoods, chain["probs"]),
        },
        "posteriors": {
            "gmpitch": partial(model.posteriors, evidence),
            "hmmlearn": partial(peer.predict_proba, column),
            "pomegranate": partial(pomegranate.predict_proba, tensor),
        },
        f"{ITERATIONS} EM steps": {
            "gmpitch": partial(gmpitch.learn, recipe, [evidence], settings=settings),
            "hmmlearn": lambda: create_peer().fit(column),
        },
    }


def time_hmms(_):
    """hmmlearn runs its `scaling` implementation, the faster one. librosa is given the likelihoods ready made."""
    rows, libraries = [], ("gmpitch", "hmmlearn", "pomegranate", "librosa")
    for states, size, frames in (
        (2, 0, 20_000),
        (2, 3, 500),
        (2, 3, 20_000),
        (20, 0, 10_000),
        (20, 3, 10_000),
        (130, 0, 3000),
        (130, 3, 3000),
        (400, 3, 1000),
    ):
        for query, calls in _list_query_calls(_create_hmm(states, size, np.random.default_rng(states)), frames).items():
            seconds = measure_best_seconds(calls, 0.6)
            times = [1000 * seconds[name] if name in seconds else None for name in libraries]
            label = f"{states} states, {f'Gaussian in {size}' if size else 'symbols'}, {frames:,} frames"
            rows.append(
                [
                    label,
                    query,
                    *times,
                    seconds["hmmlearn"] / seconds["gmpitch"],
                    measure_peak_megabytes(calls["gmpitch"]),
                ]
            )
    print_table(["HMM, ms", "Query", *libraries, "hmmlearn / gmpitch", "peak MB"], rows)


def time_factorial_hmm(_):
    """Two chains of 68 states under one emission, against hmmlearn on the 4,624 joint states; and against pgmpy."""
    from pgmpy.inference import VariableElimination

    rng, frames = np.random.default_rng(0), 40
    chains = {name: _create_chain(name, 68, rng) for name in "ab"}
    moments = {"means": rng.normal(size=(68, 68, 2)), "variances": rng.uniform(0.5, 2, (68, 68, 2))}
    emission = {"size": 2, "parents": ["a", "b"], "cpd": {"type": "gaussian", **moments}}
    model = gmpitch.load({"variables": {**chains, "x": emission}})
    joint = (np.kron(*(chain["cpd"][key] for chain in chains.values())) for key in ("initial", "probs"))
    peer = _create_hmmlearn_peer(*joint, {key: values.reshape(-1, 2) for key, values in moments.items()})
    evidence, start = {"x": model.sample(frames, 0)["x"]}, time.perf_counter()
    score, peer_seconds = peer.decode(evidence["x"])[0], time.perf_counter() - start
    assert np.isclose(model.decode(evidence).log_prob, score, rtol=1e-9)
    gmpitch_seconds = measure_best_seconds({0: partial(model.decode, evidence)})[0]
    rows = [
        [
            f"Viterbi, 68 x 68 factorial HMM, {frames} frames",
            "hmmlearn",
            1000 * gmpitch_seconds,
            1000 * peer_seconds,
            peer_seconds / gmpitch_seconds,
        ]
    ]

    model = gmpitch.load(_create_hmm(5, 0, rng))
    symbols, oracle = model.sample(frames, 0)["x"], VariableElimination(gmpitch.to_pgmpy(model, frames))
    observed = {f"x_{t}": str(symbol) for t, symbol in enumerate(symbols)}
    gmpitch_seconds, peer_seconds = measure_best_seconds(
        {
            0: partial(model.posteriors, {"x": symbols}),
            1: lambda: [oracle.query([f"s_{t}"], observed, show_progress=False) for t in range(frames)],
        }
    ).values()
    rows.append(
        [
            f"posteriors, 5 states, {frames} frames",
            "pgmpy",
            1000 * gmpitch_seconds,
            1000 * peer_seconds,
            peer_seconds / gmpitch_seconds,
        ]
    )
    print_table(["Query", "Peer", "gmpitch, ms", "peer, ms", "peer / gmpitch"], rows)


def time_growth(_):
    """Each query on 64 states, at two lengths. The baseline is the same query at the shorter one."""
    recipe = _create_hmm(64, 3, np.random.default_rng(0))
    model, columns = gmpitch.load(recipe), []
    for frames in (2000, 200_000):
        drawn = model.sample(frames, 0)
        evidence = {"x": drawn["x"]}
        one_step = {"train.iterations": 1}
        calls = {name: partial(getattr(model, name), evidence) for name in ("decode", "posteriors", "filter")}
        calls |= {
            "decode, beam 5": partial(model.decode, evidence, beam=5),
            "decode, top 8": partial(model.decode, evidence, top_k=8),
            "5 best paths": partial(model.best_paths, evidence, 5),
            "log_likelihood": partial(model.log_likelihood, evidence),
            "sample": partial(model.sample, frames),
            "learn, labelled": partial(gmpitch.learn, recipe, [drawn], settings=one_step),
            "learn, one EM step": partial(gmpitch.learn, recipe, [evidence], settings=one_step),
        }
        columns.append([1e6 * seconds / frames for seconds in measure_best_seconds(calls, 2).values()])
    columns.append([measure_peak_megabytes(call) for call in calls.values()])
    print_table(
        ["Microseconds a frame", "2,000 frames", "200,000 frames", "peak MB"], zip(calls, *columns, strict=True)
    )


def time_kernels(_):
    """Dense transitions and an emission that rules nothing out, so that no term is skipped. BLAS marks the limit."""
    rng, states, frames = np.random.default_rng(0), 64, 4000
    recipe = _create_hmm(states, 0, rng)
    recipe["variables"]["x"]["cpd"]["probs"] = np.full((states, 30), 1 / 30)
    model, evidence, matrix = gmpitch.load(recipe), {"x": np.zeros(frames, int)}, rng.random((512, 512))
    calls = {
        "max-product": (partial(model.decode, evidence), frames * states**2),
        "sum-product": (partial(model.log_likelihood, evidence), frames * states**2),
        "BLAS matrix product": (partial(np.matmul, matrix, matrix), 512**3),
    }
    seconds = measure_best_seconds({name: call for name, (call, _) in calls.items()})
    rates = {name: terms / seconds[name] / 1e9 for name, (_, terms) in calls.items()}
    rows = [[name, rate, 100 * rate / rates["BLAS matrix product"]] for name, rate in rates.items()]
    print_table(["Kernel, float64", "Billion terms a second", "Percent of BLAS"], rows)


def time_few_states(_):
    """Posteriors of 20,000 frames at 2 to 8 states."""
    rows = []
    for state_count, size in product((2, 3, 4, 6, 8), (0, 1)):
        recipe = _create_hmm(state_count, size, np.random.default_rng(state_count))
        model, chain, emission = gmpitch.load(recipe), *(variable["cpd"] for variable in recipe["variables"].values())
        values, peer = model.sample(20_000, 0)["x"], _create_hmmlearn_peer(chain["initial"], chain["probs"], emission)
        calls = {0: partial(model.posteriors, {"x": values}), 1: partial(peer.predict_proba, values.reshape(-1, 1))}
        own_seconds, peer_seconds = measure_best_seconds(calls, 0.4).values()
        label = f"{state_count} states, {'Gaussian' if size else 'symbols'}"
        rows.append([label, 1000 * own_seconds, 1000 * peer_seconds, peer_seconds / own_seconds])
    print_table(["Posteriors", "gmpitch, ms", "hmmlearn, ms", "hmmlearn / gmpitch"], rows)


def time_sparse_chain(_):
    """Viterbi on 10,000 frames of a left-to-right chain with a Gaussian for each state."""
    rows = []
    for state_count in (5000, 50_000):
        edges = [[state, target, 0.5] for state in range(state_count - 1) for target in (state, state + 1)]
        cpd = {"type": "table", "initial": 0, "edges": [*edges, [state_count - 1, state_count - 1, 1.0]]}
        moments = {"means": np.random.default_rng(0).normal(0, 3, state_count), "variances": np.ones(state_count)}
        emission = {"size": 1, "parents": ["s"], "cpd": {"type": "gaussian", **moments}}
        model = gmpitch.load({"variables": {"s": {"states": state_count, "cpd": cpd}, "x": emission}})
        decode = partial(model.decode, {"x": model.sample(10_000, 0)["x"]})
        megabytes, start = measure_peak_megabytes(decode), time.perf_counter()
        decode()
        rows.append([f"{state_count:,}", time.perf_counter() - start, megabytes])
    print_table(["States", "Seconds", "peak MB"], rows)


def time_live_pushes(_):
    """`live().push` of two frames, with a lag of five."""
    rows = []
    for state_count in (2, 8, 145):
        model = gmpitch.load(_create_hmm(state_count, 1, np.random.default_rng(0)))
        blocks, live = np.split(model.sample(10_000, 0)["x"], 5000), model.live(lag=5)
        seconds = []
        for block in blocks:
            start = time.perf_counter()
            live.push({"x": block})
            seconds.append(time.perf_counter() - start)
        rows.append([state_count, 1e6 * np.median(seconds)])
    print_table(["States", "Microseconds a push"], rows)


SECTIONS = {
    "hmms": time_hmms,
    "few-states": time_few_states,
    "factorial": time_factorial_hmm,
    "sparse-chain": time_sparse_chain,
    "live-pushes": time_live_pushes,
    "growth": time_growth,
    "kernels": time_kernels,
}
