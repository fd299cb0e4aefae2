"""`learn`: fitting a recipe to data, by EM, neural training and tuning in that order."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from gmpitch.errors import Error, UsageError, format_count, prefix_errors
from gmpitch.formats.builtin import resolve_model_source
from gmpitch.formats.checkpoints import FileCheckpoint
from gmpitch.formats.files import PathLike
from gmpitch.formats.model_files import ModelData, serialise_model
from gmpitch.learning.batches import Checkpoint
from gmpitch.learning.distributed_em import create_dask_executor
from gmpitch.learning.em import FitResult, ShardExecutor, fit_network, run_locally
from gmpitch.model.model import Model, ModelSource, load
from gmpitch.network.cpds.neural import Neural
from gmpitch.network.graph import Network
from gmpitch.options import validate_whole_number
from gmpitch.progress import NO_PROGRESS, Progress
from gmpitch.runtime.optional_imports import import_optional
from gmpitch.runtime.parallel import connect_cluster
from gmpitch.training.dataset import TrainingDataset
from gmpitch.training.recipe_values import (
    initialise_from_model,
    replace_parameters,
    replace_recipe_values,
    tune_hyperparameters,
)
from gmpitch.training.state_names import resolve_automatic_states
from gmpitch.training.table_dataset import TableDataset

_get_thread_pools = cache(ThreadpoolController)  # Finding the pools takes longer than a small fit.


def learn(
    recipe: ModelSource,
    data: Any,
    *,
    dev: Any = None,
    speakers: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    init: ModelSource | Model | None = None,
    noise: PathLike | None = None,
    ambience: PathLike | None = None,
    music: PathLike | None = None,
    rooms: PathLike | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    scheduler: str | None = None,
    progress: Progress = NO_PROGRESS,
) -> Model:
    """Fit a recipe: by maximum likelihood where the data labels everything, and by EM where it does not.

    Args:
        recipe: A built-in name, the path of a recipe or model file, or a recipe as a dict.
        data: A table's path, a DataFrame, a mapping from variables to values, or a list of these. For a recipe with
            audio features, a manifest or a directory of recordings.
        dev: Data of the same kind, on which the keys under `tune` are tuned. By default part of `data` is held out.
        speakers: The talkers to enrol, or to learn from alone.
        settings: Changes to the recipe, by dotted key.
        init: A model whose parameters are the starting values.
        noise: A manifest or directory of recorded noises, for augmentation.
        ambience: The same for environmental sounds, which the `scene` effect adds behind the target.
        music: The same for accompaniment.
        rooms: The same for measured impulse responses. Those with the same `speaker` belong to one room.
        seed: The seed of random starts, splits and neural training.
        checkpoint: A file in which neural training keeps its state, and from which it resumes.
        scheduler: The address of a Dask cluster, which then runs the E-step.
        progress: Receives progress reports and notes.

    Returns:
        The fitted model. Its `history` holds EM's objective at each iteration.
    """
    seed, settings = validate_whole_number("seed", seed, 0), dict(settings or {})
    sources = resolve_model_source(recipe, fitted=False)
    if len(sources) > 1:
        raise Error(f"{recipe}: it combines two models; learn each on its own")
    data = list(data) if isinstance(data, Iterator) else data
    init = init or (recipe if sources[0].parameters else None)
    start = init if init is None or isinstance(init, Model) else load(init)
    edited_recipe = sources[0].recipe.apply_overrides(settings, is_user_setting=True)
    model = Model([ModelData(resolve_automatic_states(edited_recipe, data, start.states if start else {}))])
    if start is None and (default_start := getattr(model.components.training, "init", None)):
        start = load(default_start)
    if start is not None:
        model = initialise_from_model(model, start, settings)
    if scheduler and model.is_approximate:
        raise UsageError("mean field keeps its posterior between iterations, so it cannot use a `scheduler=`")
    neural_names = list(_get_trainable_neural_cpds(model.network))
    if neural_names:
        for module in ("torch", "onnxscript"):
            import_optional(module, "train")

    dataset: TrainingDataset
    if model.components.tracker:
        from gmpitch.training.audio_dataset import AudioDataset
        from gmpitch.training.clip_loading import AugmentationPaths

        is_adapting = start is not None and not neural_names
        augmentation_paths = AugmentationPaths(noise, ambience, music, rooms)
        dataset = AudioDataset(model, data, dev, speakers, augmentation_paths, seed, progress, adapting=is_adapting)
    elif speakers or noise or ambience or music or rooms:
        raise UsageError(
            f"{model.name}: it has no audio features, so speakers and recordings for augmentation do not apply"
        )
    else:
        needs_dev = bool(neural_names or model.components.tuning)
        dataset = TableDataset(model, data, dev, seed, progress, needs_dev=needs_dev)

    checkpoints = _create_checkpoints(model, neural_names, dataset, seed, checkpoint)
    with ExitStack() as stack:
        executor = create_dask_executor(stack.enter_context(connect_cluster(scheduler))) if scheduler else run_locally
        result = _run_em(model, dataset, seed, progress, executor, include_separately_trained=False)
        model = replace_parameters(model, result.network)
        if neural_names:
            model = replace_parameters(model, _train_neural_cpds(model, dataset, seed, checkpoints, progress))
        if dataset.needs_second_fit:
            result = _run_em(model, dataset, seed, progress, executor, include_separately_trained=True)
            model = replace_parameters(model, result.network)
    if missing := model.network.missing_parameters:
        raise Error(f"{dataset.name}: it has nothing to learn {', '.join(missing)} from")

    if validator := dataset.create_validator(model):
        model = tune_hyperparameters(model, validator, settings, progress)
        model = replace_recipe_values(model, validator.fit_calibration(model))
    if speakers:
        model = Model([replace(model.model_data[0], speakers=tuple(speakers))])
    model.history, model.converged = result.objective, result.converged
    for finished in checkpoints.values():
        finished.discard()
    return model


def _get_trainable_neural_cpds(network: Network) -> dict[str, Neural]:
    return {
        name: cpd for name, cpd in network.cpds.items() if isinstance(cpd, Neural) and "graph" not in cpd.options.fixed
    }


def _run_em(
    model: Model,
    dataset: TrainingDataset,
    seed: int,
    progress: Progress,
    executor: ShardExecutor,
    *,
    include_separately_trained: bool,
) -> FitResult:
    # The E-step's matrices are small, so BLAS threads cost more than they save.
    with _get_thread_pools().limit(limits=1, user_api="blas"), prefix_errors(dataset.name):
        evidence = dataset.build_evidence(model, include_separately_trained=include_separately_trained)
        options, create_e_step = model.components.training, model.components.inference.get_e_step_factory()
        result = fit_network(model.network, evidence, options, seed, progress, executor, create_e_step)
    outcome = "converged" if result.converged else "stopped before converging,"
    bound = "a mean-field lower bound of " if model.is_approximate else ""
    iterations = format_count(len(result.objective) - 1, "iteration")
    progress.note(f"EM {outcome} after {iterations}, at {bound}{result.objective[-1]:.8g}")
    return result


def _create_checkpoints(
    model: Model, names: Sequence[str], dataset: TrainingDataset, seed: int, path: PathLike | None
) -> dict[str, FileCheckpoint]:
    """Return a checkpoint for each neural CPD in `names`, which only the same recipe, data and seed can resume."""
    if path is None:
        return {}
    checkpoints = {}
    for index, name in enumerate(names):
        start = serialise_model([replace(model.model_data[0], parameters={name: model.network.cpds[name].parameters})])
        fingerprint = hashlib.sha256(start + f"{seed} {dataset.fingerprint}".encode()).hexdigest()
        suffix = f".{index}" if index else ""
        checkpoints[name] = FileCheckpoint(Path(os.fspath(path) + suffix), fingerprint)
    return checkpoints


def _train_neural_cpds(
    model: Model, dataset: TrainingDataset, seed: int, checkpoints: Mapping[str, Checkpoint], progress: Progress
) -> Network:
    """Return a copy of the model's network in which the neural CPDs are trained."""
    from gmpitch.learning.neural_trainer import train_network

    network = model.network.copy()
    for name, cpd in _get_trainable_neural_cpds(network).items():
        schedule = model.components.training.select_neural_options(trained="graph" in cpd.parameters)
        checkpoint = checkpoints.get(name, Checkpoint())
        train_network(cpd, *dataset.build_examples(model, cpd), schedule, seed, checkpoint, progress)
    return network
