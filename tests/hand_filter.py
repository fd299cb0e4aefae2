"""A two-state hidden Markov model, and its forward recursion written out. Nothing here imports gmpitch."""

import numpy as np

INITIAL = np.array([0.7, 0.3])
TRANSITIONS = np.array([[0.9, 0.1], [0.25, 0.75]])


def declare_hmm(emission, parents=("state",), **variables):
    chain = {"type": "table", "initial": INITIAL, "probs": TRANSITIONS}
    state = {"states": 2, "parents": ["state(-1)"], "cpd": chain}
    return {"variables": {"state": state, "y": {"size": 1, "parents": list(parents), "cpd": emission}, **variables}}


def predict_states(log_likelihoods):
    """Each frame's state distribution given the frames before it, and then that of the frame after the last."""
    predicted = [INITIAL]
    for scores in np.nan_to_num(log_likelihoods):
        weights = predicted[-1] * np.exp(scores - scores.max())
        predicted.append(weights / weights.sum() @ TRANSITIONS)
    return np.array(predicted)
