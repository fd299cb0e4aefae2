"""Building blocks for the recipes of small hidden Markov models, whose chain is `s` and whose emission is `y`."""

import numpy as np

import gmpitch
from gmpitch.formats.model_files import ModelData

INPUT = {"size": 1, "cpd": {"type": "input"}}


def declare_chain(state_count=2, parents=(), **cpd):
    return {"states": state_count, "parents": ["s(-1)", *parents], "cpd": {"type": "table", **cpd}}


def declare_sticky_chain(state_count=2, stay=0.9):
    probs = np.where(np.eye(state_count), stay, (1 - stay) / (state_count - 1))
    return declare_chain(state_count, initial=np.full(state_count, 1 / state_count), probs=probs)


def declare_uniform_prior(state_count):
    return {"states": state_count, "cpd": {"type": "table", "probs": np.full(state_count, 1 / state_count)}}


def declare_emission(family, parents=("s",), size=1, **cpd):
    return {"size": size, "parents": list(parents), "cpd": {"type": family, **cpd}}


def create_recipe(**variables):
    return {"variables": variables}


def remove_parameters(model, recipe):
    """Return `recipe` without the values of the parameters that `model` learns."""
    variables = {}
    for name, variable in recipe["variables"].items():
        learned = model.network.cpds[name].trainable_parameters
        variables[name] = variable | {
            "cpd": {key: value for key, value in variable["cpd"].items() if key not in learned}
        }
    return {"variables": variables}


def compute_conditional_log_likelihood(model, labels, evidence):
    """Return log p(evidence | labels)."""
    return model.log_likelihood(labels | evidence) - model.log_likelihood(labels)


def compute_score_norm(model, data):
    """Return the largest derivative of the log-likelihood by an unconstrained parameter, by central differences."""
    derivatives = [0.0]
    for name, cpd in model.network.cpds.items():
        vector = cpd.pack_parameters()
        for step in 1e-5 * np.eye(len(vector)):
            scores = []
            for sign in (1, -1):
                moved = cpd.copy()
                moved.unpack_parameters(vector + sign * step)
                parameters = model.parameters | {name: moved.parameters}
                scores.append(gmpitch.Model([ModelData(model.model_data[0].recipe, parameters)]).log_likelihood(data))
            derivatives.append(abs(scores[0] - scores[1]) / 2e-5)
    return max(derivatives)
