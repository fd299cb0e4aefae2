"""Training of a neural CPD in torch: seeded, resumable, and exported to ONNX at the end."""

import io
import sys
import time
from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader

from gmpitch.errors import Error
from gmpitch.learning.batches import BatchDataset, BatchGroup, Checkpoint, Example, ExampleSource, cut_segment
from gmpitch.learning.neural_loss import LOSSES, compute_soft_targets
from gmpitch.learning.onnx_export import export_graph, restore_weights
from gmpitch.learning.optimisers import create_optimisers
from gmpitch.learning.options import NeuralTrainingOptions
from gmpitch.network.cpds.neural import Neural
from gmpitch.network.stream_state import StreamState
from gmpitch.progress import Progress

_SAVE_SECONDS = 20
_REPORT_COUNT = 8
_DEV_SEGMENT_FRAMES, _DEV_BATCH_SIZE = 400, 32
_MIN_TIMED_FRACTION = 0.2  # Elapsed time drives the schedule only from here on, so that start-up does not.
_FINAL_RATE_FRACTION = 0.005


def train_network(
    cpd: Neural,
    source: ExampleSource,
    dev: Sequence[Example],
    options: NeuralTrainingOptions,
    seed: int,
    checkpoint: Checkpoint,
    progress: Progress,
) -> None:
    """Train a CPD's network, from its present graph if it has one, and set its parameters.

    Args:
        cpd: The CPD, which is changed in place.
        source: Draws the training examples.
        dev: The examples that progress is reported on.
        options: The schedule.
        seed: The seed of the initial weights and of the examples.
        checkpoint: Where the state is saved, and resumed from.
        progress: Receives the reports.

    Raises:
        Error: If the loss stops being finite, or the present graph has another architecture.
    """
    if options.only_extras and not (cpd.architecture.extra_outputs and "graph" in cpd.parameters):
        raise Error("`only_extras` needs a network with extra outputs, such as duet, and a model to start from")
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        trainer = _Trainer(cpd, options)
        if (state := checkpoint.load()) is not None:
            trainer.load_state(state)
            progress.note(f"Resuming from step {trainer.step}")
        dev_batches = _stack_dev_batches(dev, cpd.stride, max(options.frames, _DEV_SEGMENT_FRAMES), trainer.device)
        saved_time, report_index, status = time.monotonic(), -1, ""
        replay_buffer = _ReplayBuffer(options.replay)
        for group in _create_loader(BatchDataset(source, options, cpd, seed, trainer.step), cpd, trainer.device):
            torch.manual_seed(np.random.default_rng([seed, trainer.step]).integers(2**62))
            inputs, targets, batches = (tensor.to(trainer.device, non_blocking=True) for tensor in group)
            if options.replay:
                inputs, targets = replay_buffer.add_segments(inputs, targets)
                batches = batches % len(inputs)
            trainer.module.train()
            for indices in batches:
                if trainer.completed_fraction < 1:
                    trainer.train_batch(inputs[indices].float(), targets[indices])
                    progress.update(f"Training {cpd.variable.name}", trainer.completed_fraction, 1, status)
            trainer.check_loss()
            if dev and int(trainer.completed_fraction * _REPORT_COUNT) > report_index:
                report_index, status = int(trainer.completed_fraction * _REPORT_COUNT), trainer.score_dev(dev_batches)
                progress.note(f"Step {trainer.step}, {trainer.seconds / 60:.1f} min: {status}")
            if time.monotonic() - saved_time > _SAVE_SECONDS:
                checkpoint.save(trainer.serialise_state())
                saved_time = time.monotonic()
            if trainer.completed_fraction >= 1:
                break
    counts = trainer.target_counts.double().cpu().numpy() + 1
    cpd.update("priors", np.concatenate([head / head.sum() for head in cpd.split(counts)]))
    cpd.parameters["graph"] = export_graph(trainer.module.cpu(), cpd, uses_sigmoid=options.loss == "squared")


def _stack_segments(segments: Sequence[Example], input_type: torch.dtype = torch.float32) -> list[torch.Tensor]:
    inputs = torch.empty((len(segments), *segments[0].inputs.shape), dtype=input_type)
    for row, segment in zip(inputs, segments, strict=True):
        row.copy_(torch.from_numpy(segment.inputs))
    return [inputs, torch.from_numpy(np.stack([segment.targets for segment in segments]))]


def _stack_dev_batches(dev: Sequence[Example], stride: int, min_frames: int, device: str) -> list[list[torch.Tensor]]:
    length = ceil(min_frames / stride) * stride
    segments = [
        cut_segment(example, start, length) for example in dev for start in range(0, len(example.inputs), length)
    ]
    batches = (segments[start : start + _DEV_BATCH_SIZE] for start in range(0, len(segments), _DEV_BATCH_SIZE))
    return [[tensor.to(device) for tensor in _stack_segments(batch)] for batch in batches]


def _collate_group(input_type: torch.dtype, group: BatchGroup) -> list[torch.Tensor]:
    return [*_stack_segments(group.segments, input_type), torch.from_numpy(group.indices)]


def _create_loader(dataset: Any, cpd: Neural, device: str) -> DataLoader[Any]:
    """A GPU trains faster than one core draws examples, so the other cores draw too where they can be forked."""
    uses_gpu = device == "cuda"
    worker_count = torch.get_num_threads() - 1 if uses_gpu and sys.platform == "linux" else 0
    input_type = torch.float16 if uses_gpu and cpd.architecture.has_bounded_inputs else torch.float32
    return DataLoader(
        dataset,
        batch_size=None,
        collate_fn=partial(_collate_group, input_type),
        pin_memory=uses_gpu,
        num_workers=worker_count,
        multiprocessing_context="fork" if worker_count else None,
        worker_init_fn=lambda _: threadpool_limits(1),
    )


def _has_native_bfloat16(device: str) -> bool:
    """Emulated bfloat16 is far slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()  # torch 2.9 has no public test for this.


class _ReplayBuffer:
    """A ring buffer of the latest `capacity` segments."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._added_count, self._buffers = capacity, 0, list[torch.Tensor]()

    def add_segments(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        """Add the rows of each of `tensors` to its buffer, and return the filled part of each buffer."""
        if not self._buffers:
            self._buffers = [tensor.new_empty((self._capacity, *tensor.shape[1:])) for tensor in tensors]
        count = min(len(tensors[0]), self._capacity)
        rows = (self._added_count + torch.arange(count, device=tensors[0].device)) % self._capacity
        for buffer, tensor in zip(self._buffers, tensors, strict=True):
            buffer[rows] = tensor[:count]
        self._added_count += count
        return [buffer[: self._added_count] for buffer in self._buffers]


class _BatchResult(NamedTuple):
    loss: torch.Tensor  # the mean over the targets that are known
    target_count: torch.Tensor
    logits: Sequence[torch.Tensor]  # for each head
    soft_targets: Sequence[torch.Tensor]


class _Trainer:
    """A torch module in training, with everything that a checkpoint stores."""

    def __init__(self, cpd: Neural, options: NeuralTrainingOptions) -> None:
        self.options, self.heads, self.architecture = options, cpd.heads, cpd.architecture
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.module = cpd.architecture.build(cpd.variable, cpd.heads)
        self.is_untrained = "graph" not in cpd.parameters
        if not self.is_untrained:
            restore_weights(self.module, cpd.parameters["graph"], options.reinitialise)
        self.module.to(self.device)
        self.optimisers = create_optimisers(self.module, options)
        self.target_counts = torch.zeros(sum(cpd.heads), device=self.device)
        self.step, self.seconds = 0, 0.0
        self._uses_bfloat16, self._step_time = _has_native_bfloat16(self.device), time.monotonic()
        self._last_loss = torch.zeros(())

    @property
    def completed_fraction(self) -> float:
        """The fraction of the steps that is done, or of the time limit if that is further along."""
        timed = self.seconds / (60 * self.options.minutes) if self.options.minutes else 0.0
        return min(1.0, max(self.step / self.options.steps, timed if timed > _MIN_TIMED_FRACTION else 0.0))

    def train_batch(self, inputs: torch.Tensor, targets: torch.Tensor) -> None:
        if self.is_untrained and self.step == 0 and hasattr(self.module, "fit_input_scale"):
            self.module.fit_input_scale(inputs)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = self._compute_learning_rate()
            optimiser.zero_grad()
        result = self._evaluate_batch(inputs, targets)
        result.loss.backward()
        torch.nn.utils.clip_grad_norm_(self.module.parameters(), self.options.max_gradient_norm, foreach=True)
        for optimiser in self.optimisers:
            optimiser.step()
        self.target_counts += torch.cat([head.sum((0, 1)) for head in result.soft_targets])
        self._last_loss, now = result.loss.detach(), time.monotonic()
        self.step, self.seconds, self._step_time = self.step + 1, self.seconds + now - self._step_time, now

    def check_loss(self) -> None:
        """Raise `Error` if training has diverged. Reading the loss waits for the GPU, so not every step does it."""
        if not self._last_loss.isfinite():
            raise Error(f"training diverged by step {self.step}; try a lower train.neural.rate")

    @torch.no_grad()
    def score_dev(self, batches: Sequence[Sequence[torch.Tensor]]) -> str:
        """Describe the loss, and the percentage of targets whose likeliest state is not one of theirs."""
        self.module.eval()
        loss = correct_count = target_count = 0.0
        for inputs, targets in batches:
            result = self._evaluate_batch(inputs, targets)
            for logits, soft_targets in zip(result.logits, result.soft_targets, strict=True):
                correct_count += float((soft_targets.gather(-1, logits.argmax(-1, keepdim=True)) > 0).sum())
            loss += float(result.loss * result.target_count)
            target_count += float(result.target_count)
        return f"dev loss {loss / target_count:.4f}, dev error {100 * (1 - correct_count / target_count):.2f}%"

    def serialise_state(self) -> bytes:
        parts = [part.state_dict() for part in (self.module, *self.optimisers)]
        state = {"parts": parts, "counts": self.target_counts, "step": self.step, "seconds": self.seconds}
        torch.save(state, buffer := io.BytesIO())
        return buffer.getvalue()

    def load_state(self, data: bytes) -> None:
        state = torch.load(io.BytesIO(data), map_location=self.device, weights_only=True)
        for part, values in zip((self.module, *self.optimisers), state["parts"], strict=True):
            part.load_state_dict(values)
        self.target_counts, self.step, self.seconds = state["counts"], state["step"], state["seconds"]

    def _compute_learning_rate(self) -> float:
        """A linear warm-up, a plateau, and a linear decay."""
        options = self.options
        warmup = (self.step + 1) / min(options.warmup_steps, 1 + options.steps // 20)
        decay = (1 + _FINAL_RATE_FRACTION - self.completed_fraction) / options.annealing_fraction
        return options.rate * min(1.0, warmup) * min(1.0, decay)

    def _compute_logits(self, inputs: torch.Tensor) -> torch.Tensor:
        """A stateful module's last input is repeated until every frame has an output, as at the end of a stream."""
        if not self.architecture.is_stateful:
            return self.module(inputs)
        delay = self.architecture.output_delay
        return self.module(torch.cat([inputs, inputs[:, -1:].expand(-1, delay, -1)], dim=1), StreamState())[:, delay:]

    def _evaluate_batch(self, inputs: torch.Tensor, targets: torch.Tensor) -> _BatchResult:
        targets, labels = targets[..., : len(self.heads)], targets[..., len(self.heads) :]
        soft_targets = list(map(compute_soft_targets, targets.unbind(-1), self.heads))
        target_count = (targets >= 0).sum().clamp(min=1)
        logits, head_logits, loss = None, [], torch.zeros((), device=self.device)
        with torch.autocast(self.device, torch.bfloat16, enabled=self._uses_bfloat16):
            if not (self.options.only_extras and self.module.training):
                logits = self._compute_logits(inputs).float()
            if labels.numel():
                loss = self.module.compute_extra_loss(inputs, logits, torch.cat(soft_targets, -1), labels)
        if logits is not None:
            head_logits = logits.split(self.heads, dim=-1)
            loss = loss + sum(map(LOSSES[self.options.loss], head_logits, soft_targets)) / target_count
        return _BatchResult(loss, target_count, head_logits, soft_targets)
