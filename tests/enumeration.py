"""Random small networks, and their joint distribution by brute force. Nothing here imports gmpitch."""

from itertools import groupby, product

import numpy as np
from scipy import stats
from scipy.special import logsumexp


def draw_distributions(rng, shape, zero_share=0.25):
    probs = (rng.random(shape) + 0.05) * (rng.random(shape) > zero_share)
    probs[..., 0] += probs.sum(axis=-1) == 0
    return probs / probs.sum(axis=-1, keepdims=True)


def parse_parent(text):
    """Return the name and the lag of a parent such as `x(-2)`."""
    name, _, lag = text.removesuffix(")").partition("(-")
    return name, int(lag or 0)


def draw_recipe(rng, has_weights=True, has_structure=False):
    """Draw coupled chains, deterministic variables with and without `initial`, and a childless variable of each kind.

    With `has_structure`, the network may also have lags of 2, edges, durations, a static variable and final states.
    """
    variables, chains = {}, [f"x{index}" for index in range(rng.integers(1, 3 if has_structure else 4))]
    counts = {name: int(rng.integers(2, 4)) for name in chains}

    def choose_parents(candidates, max_count):
        return [str(parent) for parent in rng.permutation(candidates)[: rng.integers(1, max_count + 1)]]

    def get_shape(parents, is_initial=False):
        return tuple(counts[name] for name, lag in map(parse_parent, parents) if not (is_initial and lag))

    def draw_table(name, parents):
        cpd = {"type": "table", "probs": draw_distributions(rng, (*get_shape(parents), counts[name]))}
        if get_shape(parents) != get_shape(parents, True):
            cpd["initial"] = draw_distributions(rng, (*get_shape(parents, True), counts[name]))
        return cpd

    def add_variable(name, parents, cpd, **keys):
        if has_weights and cpd["type"] != "deterministic" and rng.random() < 0.3:
            cpd["weight"] = rng.uniform(0.3, 2)
        if has_weights and name in counts and name != "y" and rng.random() < 0.2:
            cpd["offsets"] = {"1": rng.normal()}
        if has_structure and name in counts and name != "y" and rng.random() < 0.2:
            keys["final"] = rng.permutation(counts[name])[: counts[name] - 1].tolist()
        states = {"states": counts[name]} if name in counts else {}
        variables[name] = {"parents": parents, "cpd": cpd, **states, **keys}

    static = ["c"] if has_structure and rng.random() < 0.4 else []
    if static:
        counts["c"] = 2
        add_variable("c", [], draw_table("c", []), static=True)
    lagged = [f"{name}(-1)" for name in chains]
    distant = [f"{chains[0]}(-2)"] if has_structure else []
    for index, name in enumerate(chains):
        kind = rng.choice(["table", "table", "edges", "semi_markov"]) if has_structure else "table"
        if kind == "edges":
            cpd = draw_table(name, [f"{name}(-1)"])
            probs = cpd.pop("probs")
            cpd["edges"] = [[int(i), int(j), probs[i, j]] for i, j in rng.permutation(np.argwhere(probs))]
            add_variable(name, [f"{name}(-1)"], cpd)
        elif kind == "semi_markov":
            parents = [*(static + chains[:index])[: rng.integers(2)], f"{name}(-1)"]
            add_variable(name, parents, draw_table(name, parents) | _draw_durations(rng, get_shape(parents)))
        else:
            parents = choose_parents(lagged + distant + static + chains[:index], 3) if rng.random() < 0.9 else []
            is_deterministic = parents and rng.random() < 0.2
            cpd = draw_table(name, parents)
            if is_deterministic:
                cpd |= {"type": "deterministic", "map": rng.integers(counts[name], size=get_shape(parents))}
                del cpd["probs"]
            add_variable(name, parents, cpd)
    inner = static + chains
    for name in ("d", "e")[: rng.integers(3)]:
        counts[name], parents = 3, choose_parents(lagged + distant + inner, 2)
        add_variable(name, parents, {"type": "deterministic", "map": rng.integers(3, size=get_shape(parents))})
        inner.append(name)
        if has_structure and len(parents) == 1 and parents[0] in chains and not _is_absent(variables, parents[0]):
            lagged.insert(0, f"{name}(-1)")
    counts["y"], parents = 3, choose_parents(inner + lagged[:1] + distant, 2)
    add_variable("y", parents, draw_table("y", parents))
    parents = choose_parents(inner + lagged[:1] + distant, 2)
    shape = (*get_shape(parents), 2)
    moments = {"means": rng.normal(size=shape), "variances": rng.uniform(0.3, 2, shape)}
    add_variable("z", parents, {"type": "gaussian", **moments}, size=2)
    add_variable("v", choose_parents(inner, 2), {"type": "virtual"})
    return {"variables": variables}


def _is_absent(variables, name):
    return "initial" not in variables[name]["cpd"] and any("(" in parent for parent in variables[name]["parents"])


def _draw_durations(rng, parent_shape):
    """Draw a semi-Markov CPD, without `initial`, whose last parent is its own previous value."""
    count, max_duration = parent_shape[-1], int(rng.integers(2, 5))
    probs = (rng.random((*parent_shape, count)) + 0.05) * (1 - np.eye(count))
    if rng.random() < 0.2:
        probs[..., -1, :] = np.eye(count)[-1]
    family = str(rng.choice(["poisson", "negative_binomial", "table"]))
    parameters = {
        "poisson": {"rates": rng.uniform(0.3, 3, parent_shape)},
        "negative_binomial": {"means": rng.uniform(0.3, 3, parent_shape), "sizes": rng.uniform(0.5, 5, parent_shape)},
        "table": {"duration_probs": draw_distributions(rng, (*parent_shape, max_duration), 0)},
    }
    options = {"type": "semi_markov", "durations": family, "max_duration": max_duration}
    return {**options, "probs": probs / probs.sum(axis=-1, keepdims=True), **parameters[family]}


def draw_evidence(rng, recipe, sample):
    """Return some of the variables of a `sample` from the network, with gaps."""
    variables, frame_count = recipe["variables"], len(sample["y"])
    virtual_shape = [variables[name]["states"] for name in variables["v"]["parents"]]
    evidence = {}
    for name, values in (sample | {"v": rng.normal(size=(frame_count, *virtual_shape))}).items():
        if name == "z" or rng.random() < (0.8 if name in "yv" else 0.25):
            evidence[name] = values.copy()
            is_missing = rng.random(values.shape if name == "z" else frame_count) < rng.choice([0, 0.4])
            evidence[name][is_missing] = np.nan if name in "zv" else -1
    return evidence


def compute_duration_probs(cpd, parent_states):
    """Return the probabilities of the lengths from 1 to `max_duration`."""
    counts = np.arange(cpd["max_duration"])
    if cpd["durations"] == "table":
        return np.asarray(cpd["duration_probs"])[parent_states]
    if cpd["durations"] == "poisson":
        probs = stats.poisson.pmf(counts, np.asarray(cpd["rates"])[parent_states])
    else:
        mean, size = np.asarray(cpd["means"])[parent_states], np.asarray(cpd["sizes"])[parent_states]
        probs = stats.nbinom.pmf(counts, size, size / (size + mean))
    return probs / probs.sum()


def _compute_distribution(variable, parent_states, is_initial, own_history):
    """Return the probability of each state of a discrete variable."""
    cpd, identity = variable["cpd"], np.eye(variable["states"])
    if is_initial:
        return cpd["initial"][parent_states]
    if "map" in cpd:
        return identity[cpd["map"][parent_states]]
    if "edges" in cpd:
        return sum(identity[target] * prob for source, target, prob in cpd["edges"] if (source,) == parent_states)
    probs = cpd["probs"][parent_states]
    if cpd["type"] != "semi_markov" or probs[own_history[-1]] == 1:
        return probs
    length = len(list(next(groupby(reversed(own_history)))[1]))
    longer = compute_duration_probs(cpd, parent_states)[length - 1 :]
    return (longer[0] * probs + longer[1:].sum() * identity[own_history[-1]]) / longer.sum()


def _list_outcomes(recipe, name, frame, states, observed, is_last):
    """Return each possible (state, log score) of one variable, given the `states` of everything before it."""
    variables = recipe["variables"]
    variable, cpd = variables[name], variables[name]["cpd"]
    parents, weight = list(map(parse_parent, variable.get("parents", []))), cpd.get("weight", 1)
    is_initial = any(lag > frame for _, lag in parents)
    parent_states = tuple(states[parent, frame - lag] for parent, lag in parents if not (is_initial and lag))
    has_absent_parent = -1 in parent_states
    if has_absent_parent or (is_initial and "initial" not in cpd):
        return [(-1, 0.0)]
    if "states" not in variable:
        if observed is None:
            return [(-1, 0.0)]
        if cpd["type"] == "virtual":
            return [(-1, weight * np.nan_to_num(observed[parent_states]))]
        deviations = (observed - cpd["means"][parent_states]) ** 2 / cpd["variances"][parent_states]
        return [(-1, -weight / 2 * np.nansum(deviations + np.log(2 * np.pi * cpd["variances"][parent_states])))]
    has_children = any(parse_parent(text)[0] == name for other in variables.values() for text in other["parents"])
    is_constrained = "final" in variable or "static" in variable
    if observed == -1 and cpd["type"] == "table" and not has_children and not is_constrained:
        return [(-1, 0.0)]
    if variable.get("static") and frame > 0:
        outcomes = [(states[name, 0], 0.0)]
    else:
        probs = _compute_distribution(variable, parent_states, is_initial, [states[name, t] for t in range(frame)])
        offsets = cpd.get("offsets", {})
        outcomes = [(i, weight * np.log(prob) + offsets.get(str(i), 0)) for i, prob in enumerate(probs) if prob > 0]
    allowed = variable.get("final") if is_last else None
    return [(i, score) for i, score in outcomes if observed in (None, -1, i) and (allowed is None or i in allowed)]


def enumerate_paths(recipe, evidence, is_complete=True):
    """Return every possible path as (log score, states by variable). `is_complete` applies the `final` states."""
    variables, frame_count = recipe["variables"], len(next(iter(evidence.values())))
    paths = [(0.0, {})]
    for frame, name in product(range(frame_count), variables):
        observed = evidence[name][frame] if name in evidence else None
        is_last = is_complete and frame == frame_count - 1
        paths = [
            (score + own_score, states | {(name, frame): state})
            for score, states in paths
            for state, own_score in _list_outcomes(recipe, name, frame, states, observed, is_last)
        ]
    discrete = [name for name in variables if "states" in variables[name]]
    return [
        (score, {name: [states[name, t] for t in range(frame_count)] for name in discrete}) for score, states in paths
    ]


def sum_log_scores(paths):
    return logsumexp([score for score, _ in paths])


def compute_marginal(paths, name, state_count):
    """Return probabilities shaped (frames, states), with zeros where the variable is absent."""
    weights = np.exp(np.array([score for score, _ in paths]) - sum_log_scores(paths))
    return np.tensordot(
        weights, np.array([states[name] for _, states in paths])[..., None] == np.arange(state_count), 1
    )
