"""The steps of a forecast that have no closed form, by simulation from posterior draws of the discrete variables."""

from collections.abc import Mapping, Sequence

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.inference.interface import Inference
from gmpitch.network.cpd import CPD, ContinuousCPD, DiscreteCPD

MAX_DRAW_COUNT = 20_000
_MAX_APPROXIMATE_DRAW_COUNT = 2000  # More would not help a posterior that is itself approximate.
_MIN_DRAW_COUNT = 500
_MAX_DRAWN_FRAMES = 100_000_000  # Each draw covers the whole of the evidence, which bounds the time.
_MAX_KEPT_FRAMES = 5_000_000  # Only the forecast and the frames that its lags reach are kept, which bounds the memory.
_BATCH_FRAMES = 1_000_000


def simulate_future(
    inference: Inference,
    extended: Evidence,
    encoded: Evidence,
    future_frames: np.ndarray,
    first_steps: Mapping[str, int],
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Draw the future values of the variables in `first_steps`.

    Args:
        inference: The inference method, with its network.
        extended: The evidence with its future frames, before encoding.
        encoded: The same, encoded.
        future_frames: The indices of the future frames, shaped (sequences, steps).
        first_steps: For each variable to draw, the first step at which posterior draws do not give its value.
        rng: The source of the draws.

    Returns:
        States shaped (rows, draws) and values shaped (rows, draws, size), with `future_frames` flattened into rows.
    """
    network, step_count = inference.network, future_frames.shape[1]
    history_length = max(variable.max_lag for variable in network.variables.values())
    window = np.maximum(future_frames[:, 0] + np.arange(-history_length, step_count)[:, None], 0)
    draw_budget = min(_MAX_DRAWN_FRAMES // len(encoded), _MAX_KEPT_FRAMES // window.size)
    max_draw_count = _MAX_APPROXIMATE_DRAW_COUNT if inference.is_approximate else MAX_DRAW_COUNT
    draw_count = int(np.clip(draw_budget, _MIN_DRAW_COUNT, max_draw_count))
    draws = _draw_discrete_windows(inference, encoded, window, draw_count, rng)
    covariate_names = {parent.name for variable in network.variables.values() for parent in variable.covariates}
    drawn_names = [
        name for name in network.order if name in first_steps or name in covariate_names - set(network.inputs)
    ]
    for name in network.continuous.keys() & {*drawn_names, *covariate_names}:
        size = network.continuous[name].size
        known = extended.values[name][window] if name in extended.values else np.full((*window.shape, size), np.nan)
        draws[name] = np.repeat(known.astype(float), draw_count, axis=1)
    for step in range(step_count):
        for name in drawn_names:
            if name in network.continuous or step >= first_steps[name]:
                draws[name][history_length + step] = _draw_frame(network.cpds[name], draws, history_length + step, rng)
    results = {}
    for name in first_steps:
        values = draws[name][history_length:]
        by_sequence = values.reshape(step_count, len(future_frames), draw_count, *values.shape[2:]).swapaxes(0, 1)
        results[name] = by_sequence.reshape(future_frames.size, *by_sequence.shape[2:])
    return results


def _draw_discrete_windows(
    inference: Inference, encoded: Evidence, window: np.ndarray, draw_count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draw paths, and keep their frames `window` (frames, sequences), shaped (frames, sequences x draws)."""
    kept: dict[str, list[np.ndarray]] = {name: [] for name in inference.network.discrete}
    batch_size = max(1, _BATCH_FRAMES // len(encoded))
    for start in range(0, draw_count, batch_size):
        for path in inference.sample_paths(encoded, min(batch_size, draw_count - start), rng):
            for name, windows in kept.items():
                windows.append(path.states[name][window])
    return {name: np.stack(windows, axis=-1).reshape(len(window), -1) for name, windows in kept.items()}


def _draw_frame(cpd: CPD, draws: Mapping[str, np.ndarray], frame: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the variable of `cpd` in one `frame` of every draw, given its parents' values in `draws`."""
    variable, draw_count = cpd.variable, draws[cpd.variable.name].shape[1]
    parent_states = [draws[name][frame - lag] for name, lag in variable.parents]
    joint_states = np.broadcast_to(
        np.ravel_multi_index(parent_states, variable.parent_shape) if parent_states else 0, draw_count
    )
    covariates = np.hstack(
        [np.zeros((draw_count, 0)), *(draws[name][frame - lag] for name, lag in variable.covariates)]
    )
    if isinstance(cpd, ContinuousCPD):
        return cpd.draw_values(joint_states, covariates, rng)
    assert isinstance(cpd, DiscreteCPD)
    if cpd.state_map is not None:
        return cpd.state_map.ravel()[joint_states]
    if variable.covariates:
        # The last column says whether a frame is initial, and no future frame is.
        log_tables = cpd.compute_log_tables(np.column_stack([covariates, np.zeros(draw_count)]))
        probs = np.exp(log_tables.reshape(draw_count, -1, cpd.state_count)[np.arange(draw_count), joint_states])
    else:
        probs = cpd.get_table().reshape(-1, cpd.state_count)[joint_states]
    return (probs[:, :-1].cumsum(axis=1) <= rng.random((draw_count, 1))).sum(axis=1)


def summarise_draws(cpd: ContinuousCPD, draws: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Return the mean and then each quantile of `draws` (rows, draws, size), shaped (1 + levels, rows, size).

    The quantiles of an angle lie within half a turn of its mean direction.
    """
    means = draws.mean(axis=1, keepdims=True)
    if cpd.is_circular:
        means = np.angle(np.exp(1j * draws).mean(axis=1, keepdims=True))
        draws = means + np.angle(np.exp(1j * (draws - means)))
    return np.array([means[:, 0], *np.quantile(draws, levels, axis=1, method="inverted_cdf")])
