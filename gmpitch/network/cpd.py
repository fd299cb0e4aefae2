"""The interfaces that every family of conditional probability distributions (CPDs) implements."""

from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from gmpitch.errors import Error, RecipeError, add_article, format_unknown_name, prefix_recipe_key
from gmpitch.network.constraints import REAL, SIMPLEX, Constraint, floor_probabilities, normalise_counts
from gmpitch.network.sparse import SparseTable
from gmpitch.network.variable import Variable, VariableRef
from gmpitch.options import Options, format_value
from gmpitch.registry import Registry

MAX_PARAMETERS = 2**26
MAX_AXES = 32
MIN_COUNT = 1e-100  # An expected count at or below this means that no frame contributed.

# The statistics of two sets of frames are combined with `+`: arrays add, and lists concatenate.
Statistics = dict[str, Any]


class CPDOptions(Options):
    """The recipe keys that every CPD accepts."""

    type: str
    fixed: tuple[str, ...] = ()
    tied: tuple[str, ...] = ()
    weight: float = Field(1.0, ge=0)
    offsets: dict[str, float] = Field(default_factory=dict)


class CPD:
    """The distribution of one variable given its parents. Families derive from `DiscreteCPD` or `ContinuousCPD`.

    Args:
        variable: The variable that the CPD describes.
        section: The variable's `cpd` section in the recipe: options, and values for any of `parameter_names`.

    Attributes:
        parameters: The current values, by name. Replace an array through `update`; never modify it in place.
        default_values: For parameters that were started at random, the values of states that no frame visits.
        offsets: The nats added to the log score of each state, or None.
        is_collapsed: Whether the last M-step shrank a density onto a few points, where the likelihood is unbounded.
            In a batch, it has one entry for each fit.
    """

    Options: ClassVar[type[CPDOptions]] = CPDOptions
    parameter_names: ClassVar[tuple[str, ...]] = ()  # the parameters whose values a recipe may give
    constraints: Mapping[str, Constraint] = {}  # by parameter; one that is not listed may be any real number
    accepts_covariates = False  # whether the variable may have continuous parents
    has_latent_variables = False  # whether EM has local optima even when the parents are observed
    is_input = False  # whether the variable is only conditioned on
    supports_batching = False  # whether `batch_axis_count` may be above 0
    batch_axis_count = 0  # the leading parent axes that index independent fits, which tying does not pool
    options: Any

    @classmethod
    def select_class(cls, variable: Variable, section: Mapping[str, Any]) -> "type[CPD]":
        """Return the class that implements this family for `variable` and its `cpd` `section`."""
        return cls

    def __init__(self, variable: Variable, section: Mapping[str, Any]) -> None:
        self.variable = variable
        self.options = self.Options.parse(section, also=self.parameter_names)
        self.parameters: dict[str, np.ndarray] = {}
        self.default_values: dict[str, np.ndarray] = {}
        self.is_collapsed: bool | np.ndarray = False
        if variable.covariates and not self.accepts_covariates:
            raise Error(
                f"its parent {variable.covariates[0].name!r} is continuous; "
                f"{self.description} with these options takes only discrete parents"
            )
        self.validate()
        self.parameter_shapes = dict(self.shapes())
        self._validate_parameter_shapes()
        for name in self.parameter_names:
            if name in section:
                with prefix_recipe_key(name):
                    self.set_parameter(name, section[name])
        with prefix_recipe_key("offsets"):
            self.offsets = self._parse_offsets()

    def validate(self) -> None:
        """Raise `Error` if this family cannot describe `self.variable` with `self.options`."""

    def shapes(self) -> Mapping[str, tuple[int, ...] | None]:
        """Return each parameter's shape, with the discrete parents' axes first. None stands for raw bytes."""
        return {}

    def validate_parameter(self, name: str, values: np.ndarray) -> np.ndarray:
        """Return the array to store for the correctly shaped `values` of parameter `name`, or raise `Error`."""
        return self.get_constraint(name).validate_values(values)

    def resolve_references(self, cpds: Mapping[str, "CPD"]) -> None:
        """Look up the CPDs that this one depends on among the network's `cpds`, which are keyed by variable."""

    def maximise(self, statistics: Statistics) -> None:
        """Run the M-step: `update` the parameters from `statistics` that are summed over all frames."""

    def compute_log_prior(self) -> float | np.ndarray:
        """Return the smoothing prior's term of EM's objective: a number, or one for each fit of a batch."""
        return 0.0

    def get_constraint(self, name: str) -> Constraint:
        """Return the valid range of parameter `name`."""
        return self.constraints.get(name, REAL)

    def count_free_values(self, name: str) -> int:
        """Return how many numbers of parameter `name` learning would choose if it were not fixed."""
        return self.get_constraint(name).count_free_values(self._get_distinct_values(name))

    def count_parent_axes(self, name: str) -> int:
        """Return how many leading axes of parameter `name` index the parents' states."""
        return len(self.variable.parents)

    def copy(self) -> Self:
        """Return a CPD whose parameters can be replaced without changing this one."""
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(
            self.__dict__, parameters=dict(self.parameters), default_values=dict(self.default_values)
        )
        return duplicate

    def set_parameter(self, name: str, values: object) -> None:
        """Validate and store a parameter. Probabilities that replace declared ones keep the declared zeros.

        Args:
            name: The parameter.
            values: An array or nested lists. Axes of length 1 after the parents' and a tied parameter's parent axes
                may be left out, and one number stands for every entry.

        Raises:
            Error: The parameter is unknown, or `values` has the wrong shape or is out of range.
        """
        if name not in self.parameter_shapes:
            raise Error(format_unknown_name("parameter", name, self.parameter_shapes))
        shape = self.parameter_shapes[name]
        array = np.asarray(values) if shape is None else self.convert_to_shape(name, values, shape)
        array = self.validate_parameter(name, array)
        declared = self.parameters.get(name)
        if declared is not None and self.get_constraint(name) is SIMPLEX and ((array > 0) != (declared > 0)).any():
            array = floor_probabilities(array, declared)
        self.parameters[name] = array

    def convert_to_shape(self, name: str, values: object, shape: tuple[int, ...]) -> np.ndarray:
        """Convert a recipe's `values` for parameter `name` to a finite array of this `shape`, or raise `Error`."""
        try:
            array = np.array(values, dtype=float)
        except (TypeError, ValueError, OverflowError):
            raise Error(f"found {format_value(values)}; expected numbers in lists of shape {shape}") from None
        parent_axis_count = self.count_parent_axes(name)
        parent_shape, value_shape = shape[:parent_axis_count], shape[parent_axis_count:]
        short_shapes = (shape[:-1], parent_shape, parent_shape + value_shape[1:])
        if array.shape in short_shapes and array.size == prod(shape):
            array = array.reshape(shape)
        elif name in self.options.tied and array.size == prod(value_shape):
            array = np.broadcast_to(array.reshape(value_shape), shape).copy()
        elif array.ndim == 0 and values is not None:
            array = np.full(shape, array)
        if array.shape != shape:
            raise Error(f"found shape {array.shape}; expected {shape}, with the parents' axes first")
        if not np.isfinite(array).all():
            raise Error(f"found {format_value(values)}; expected finite numbers")
        return array

    def update(self, name: str, values: np.ndarray) -> None:
        """Replace parameter `name` with `values`, which broadcast to its shape, unless the recipe fixes it."""
        if name not in self.options.fixed:
            values = np.asarray(values)
            shape = self.parameter_shapes[name] or values.shape
            self.parameters[name] = (values if values.shape == shape else np.broadcast_to(values, shape)).copy()

    def update_probabilities(self, name: str, counts: np.ndarray) -> None:
        """Set the distributions in parameter `name` from expected `counts`, keeping its zeros and adding no others."""
        if name in self.options.fixed:
            return
        current = self.parameters[name]
        counts = counts if counts.shape == current.shape else np.broadcast_to(counts, current.shape)
        probs = np.empty(current.shape)
        probs[...] = self.get_unvisited_values(name)
        normalise_counts(counts.ravel(), current.ravel(), current.shape[-1], MIN_COUNT, probs.ravel())
        self.parameters[name] = probs

    def update_visited(self, name: str, values: np.ndarray, counts: np.ndarray) -> None:
        """Update parameter `name` to `values` where the expected `counts`, which broadcast to them, are above 0."""
        has_frames = self.pool_tied_statistics(name, counts) > MIN_COUNT
        self.update(name, np.where(has_frames, values, self.get_unvisited_values(name)))

    def get_unvisited_values(self, name: str) -> np.ndarray:
        """Return the values that parameter `name` takes for parent states that no frame visits."""
        return self.default_values.get(name, self.parameters[name])

    def pool_tied_statistics(self, name: str, statistic: np.ndarray) -> np.ndarray:
        """Sum `statistic` over the parents' axes, keeping them with length 1, if parameter `name` is tied."""
        if name not in self.options.tied:
            return statistic
        return statistic.sum(axis=tuple(range(self.batch_axis_count, self.count_parent_axes(name))), keepdims=True)

    def count_tied_copies(self, name: str) -> int:
        """Return how many joint parent states share each value of parameter `name`."""
        if name not in self.options.tied:
            return 1
        return prod((self.parameter_shapes[name] or ())[self.batch_axis_count : self.count_parent_axes(name)])

    @property
    def description(self) -> str:
        """The family as messages name it, such as "an input CPD"."""
        return add_article(f"{self.options.type} CPD")

    @property
    def fit_count(self) -> int:
        """The number of independent fits in a batch, or 1."""
        return prod(self.variable.parent_shape[: self.batch_axis_count])

    @property
    def missing_parameters(self) -> list[str]:
        """The parameters that have no values yet."""
        return [name for name in self.parameter_shapes if name not in self.parameters]

    @property
    def trainable_parameters(self) -> list[str]:
        """The parameters that learning changes."""
        return [name for name in self.parameter_shapes if name not in self.options.fixed]

    @property
    def free_parameters(self) -> int:
        """How many numbers learning chooses: those that are not fixed, tied, declared 0 or implied by a sum."""
        return sum(self.count_free_values(name) for name in self.trainable_parameters if name in self.parameters)

    def pack_parameters(self) -> np.ndarray:
        """Return the free parameters as an unconstrained vector, shaped (free_parameters,)."""
        vectors = [
            self.get_constraint(name).pack_values(self._get_distinct_values(name)) for name in self.trainable_parameters
        ]
        return np.concatenate([np.zeros(0), *vectors])

    def unpack_parameters(self, vector: np.ndarray) -> None:
        """Set the free parameters from a `vector` that is laid out like `pack_parameters()`.

        The layout depends on the current values, so unpack each vector into a fresh `copy` of the packed CPD.
        """
        offset = 0
        for name in self.trainable_parameters:
            count = self.count_free_values(name)
            template = self._get_distinct_values(name)
            self.update(name, self.get_constraint(name).unpack_values(vector[offset : offset + count], template))
            offset += count

    def get_recipe_changes(self) -> dict[str, Any]:
        """Return the keys of the `cpd` section to replace, or with None to remove, once learned values are stored."""
        return {name: None for name in self.trainable_parameters if name in self.parameter_names}

    def export_parameters(self) -> dict[str, np.ndarray]:
        """Return the values to write into the `cpd` section of a recipe, or raise `Error` if it cannot hold them."""
        if not all(name in self.parameter_names for name in self.parameters):
            raise Error(f"{self.variable.name!r} has {self.description}, whose values a recipe cannot hold")
        return dict(self.parameters)

    def describe_options(self) -> list[str]:
        """Return a phrase for each option that changes the scores, for a model's summary."""
        weight = [f"weight {self.options.weight:g}"] if self.options.weight != 1 else []
        return weight + [f"offset {offset:+g} on {state}" for state, offset in self.options.offsets.items()]

    def _get_distinct_values(self, name: str) -> np.ndarray:
        """Return parameter `name`, reduced to length 1 on the parents' axes if it is tied."""
        values = self.parameters[name]
        if name not in self.options.tied:
            return values
        return np.asarray(values[(slice(1),) * self.count_parent_axes(name)])

    def _validate_parameter_shapes(self) -> None:
        for name, shape in self.parameter_shapes.items():
            validate_parameter_size(name, shape or ())
        for key in ("fixed", "tied"):
            for name in getattr(self.options, key):
                if name not in self.parameter_shapes:
                    raise RecipeError((key,), format_unknown_name("parameter", name, self.parameter_shapes))

    def _parse_offsets(self) -> np.ndarray | None:
        states = self.variable.states
        if not self.options.offsets:
            return None
        if states is None:
            raise Error("only a discrete variable has states to offset")
        offsets = np.zeros(len(states))
        for state, offset in self.options.offsets.items():
            offsets[states.get_index(state)] = offset
        return offsets


class DiscreteCPD(CPD):
    """A family for variables with `states`. Its statistics are the expected counts `probs` and `initial`.

    A family that `accepts_covariates` has a table for each frame instead, and computes its own `statistics`. It
    receives `rows`: each frame's covariates, followed by 1 if the frame lacks a lagged parent and by 0 otherwise.
    """

    is_stationary = False  # whether frame 0's distribution is derived from the transitions

    def validate(self) -> None:
        if self.variable.states is None:
            raise Error(f"{self.description} needs a variable with `states`")

    @cached_property
    def state_count(self) -> int:
        """The number of states of the variable."""
        return len(self.variable.states or ())

    @property
    def has_initial(self) -> bool:
        """Whether the variable has lagged parents, and a separate distribution for the frames that lack them."""
        return False

    @property
    def state_map(self) -> np.ndarray | None:
        """If the parents determine the state, its index for each of their combinations, shaped (*parents)."""
        return None

    @property
    def has_declared_zeros(self) -> bool:
        """Whether some state is impossible for some states of the parents."""
        return not self.get_table().all()

    @property
    def covariate_key(self) -> str:
        """The key of the `rows` in encoded evidence. No variable can have this name."""
        return f"{self.variable.name}(covariates)"

    def compute_log_tables(self, rows: np.ndarray) -> np.ndarray:
        """Compute the log probabilities for `rows`, shaped (frames, *parents, states); NaN where a row has a NaN."""
        raise NotImplementedError

    def statistics(self, rows: np.ndarray, posterior: np.ndarray) -> Statistics:
        """Return what `maximise` needs from `rows` and their `posterior`, shaped (frames, *parents, states)."""
        raise NotImplementedError

    def prepare(self, rows: np.ndarray) -> None:
        """Before EM, compute what the M-step needs from all the training `rows`."""

    @property
    def is_sparse(self) -> bool:
        """Whether inference reads `list_sparse_tables` instead of `get_table`."""
        return False

    @property
    def auxiliary_state_counts(self) -> dict[str, int]:
        """The number of states of each hidden variable that only the sparse tables mention, by name."""
        return {}

    def list_sparse_tables(self) -> list[SparseTable]:
        """Return the factors of a sparse CPD. Their product, summed over the auxiliary variables, is the CPD."""
        raise NotImplementedError

    def get_entry_probs(self) -> np.ndarray:
        """Return the vector of probabilities that the sparse tables refer to."""
        raise NotImplementedError

    def convert_entry_counts(self, counts: np.ndarray) -> Statistics:
        """Return what `maximise` needs, given the expected `counts` of the elements of `get_entry_probs()`."""
        raise NotImplementedError

    def get_table(self) -> np.ndarray:
        """Return the probabilities, shaped (*parents, states)."""
        raise NotImplementedError

    def get_initial_table(self) -> np.ndarray:
        """Return frame 0's probabilities, shaped (*parents in the same frame, states)."""
        raise NotImplementedError

    def initialise(self, rng: np.random.Generator) -> None:
        """Draw a starting value for each of `missing_parameters` from `rng`."""


class ContinuousCPD(CPD):
    """A family for variables whose values are arrays, in which NaN marks a missing value.

    The `values` that scoring and learning receive are the result of `encode`. If the variable has continuous parents,
    their values follow the variable's own in each row: see `split_covariates`.
    """

    context = (0, 0)  # the numbers of frames before and after each frame that `encode` reads
    stride = 1  # `encode` receives segments that start at a multiple of this
    trained_separately = False  # whether `encode` depends on learned values, so that EM must first run without it
    takes_log_scores = False  # whether the evidence holds log-likelihoods, so that minus infinity is valid
    can_sample = True  # whether a network's sample includes the variable
    support = (-np.inf, np.inf)  # the lower and upper limits of the values
    is_integer = False  # whether the values are counts
    is_circular = False  # whether the values are angles

    def validate(self) -> None:
        if self.variable.size is None:
            raise Error(f"{self.description} needs a variable with `size` or `feature`")

    @cached_property
    def size(self) -> int:
        """The number of dimensions of the variable."""
        return self.variable.size or 0

    @property
    def value_shape(self) -> tuple[int, ...]:
        """The shape of one frame's evidence."""
        return (self.size,)

    @property
    def scopes(self) -> list[tuple[VariableRef, ...]]:
        """The discrete parents that each of the log factors spans."""
        return [self.variable.parents]

    def implements(self, method_name: str) -> bool:
        """Return whether the family overrides the optional method `method_name`, such as `compute_cdf`."""
        return getattr(type(self), method_name) is not getattr(ContinuousCPD, method_name)

    def validate_evidence(self, values: np.ndarray) -> None:
        """Raise `FrameError` for the first frame of `values` (frames, size) that is outside the support."""

    def detect_collapse(self, is_at_limit: np.ndarray, counts: np.ndarray) -> None:
        """Set `is_collapsed` if a density is at its narrowest limit with under half of an even share of frames.

        Args:
            is_at_limit: For each density, with the parents' axes first, whether its width is at the limit.
            counts: The expected number of frames of each density, in the same shape.
        """
        self.is_collapsed = False
        if np.count_nonzero(is_at_limit):
            axes = tuple(range(self.batch_axis_count, counts.ndim))
            self.is_collapsed = (is_at_limit & (counts < counts.mean(axis=axes, keepdims=True) / 2)).any(axis=axes)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Transform the `values` of consecutive frames in a way that no weight or EM step changes."""
        return values

    def split_covariates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split encoded `values` into the variable's own (frames, size) and its covariates' (frames, covariates)."""
        return values[:, : self.size], values[:, self.size :]

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the log-likelihoods of `values` for each of `scopes`, shaped (frames, *scope); 0 where missing."""
        raise NotImplementedError

    def statistics(self, values: np.ndarray, posterior: np.ndarray) -> Statistics:
        """Return the sums that `maximise` needs, given `values` and their parents' `posterior`.

        `posterior` is shaped (frames, joint states).
        """
        return {}

    def score_labelled_frames(self, values: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, Statistics]:
        """Return the log-likelihoods (frames,) and `statistics` of `values` with known joint parent `states`."""
        frames = np.arange(len(values))
        posterior = np.zeros((len(values), self.variable.joint_state_count))
        posterior[frames, states] = 1
        log_factor = self.log_factors(values)[0].reshape(posterior.shape)
        return log_factor[frames, states], self.statistics(values, posterior)

    def prepare(self, values: np.ndarray) -> None:
        """Before EM, compute what the M-step needs from all the training `values`, such as a variance floor."""

    def initialise(self, values: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
        """Give each of `missing_parameters` a starting value.

        Args:
            values: Frames drawn from the training data, none of them entirely missing.
            states: The joint parent state of each frame, or -1 where it is unknown.
            rng: The source of the differences between starts.
        """

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a value from `rng` for each joint parent state in `states`, shaped (len(states), size)."""
        raise Error(f"{self.variable.name!r} cannot be sampled: {self.description} only scores evidence")

    def draw_values(self, states: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw from `rng` for `states` as `sample` does, given `covariates` shaped (len(states), covariates)."""
        return self.sample(states, rng)

    def get_coefficients(self) -> np.ndarray:
        """If a draw is linear in the covariates, return their coefficients, shaped (joint states, size, covariates)."""
        raise NotImplementedError

    def compute_cdf(self, values: np.ndarray, *, strict: bool = False) -> np.ndarray:
        """Compute each dimension's marginal cumulative distribution, shaped (frames, joint states, size).

        Args:
            values: Encoded values. The result is NaN where they are missing.
            strict: Whether to exclude the probability mass at the value itself.
        """
        raise Error(f"{self.variable.name!r} has {self.description}, which has no cumulative distribution")

    def compute_means(self, covariates: np.ndarray) -> np.ndarray:
        """Compute the means given `covariates` (frames, covariates), shaped (frames, joint states, size)."""
        raise Error(f"{self.variable.name!r} has {self.description}, which has no mean")


CPDS: Registry[type[CPD]] = Registry("CPD type")
register_cpd = CPDS.register


def validate_parameter_size(name: str, shape: tuple[int, ...]) -> None:
    """Raise `Error` if a parameter `name` of this `shape` would be too large to allocate."""
    if prod(shape) > MAX_PARAMETERS:
        raise Error(f"{name} would hold {prod(shape):,} numbers; the limit is {MAX_PARAMETERS:,}")
    if len(shape) > MAX_AXES:
        raise Error(f"{name} would have {len(shape)} axes; the limit is {MAX_AXES}")


def divide_or_default(numerator: np.ndarray, count: np.ndarray, default: np.ndarray | float) -> np.ndarray:
    """Divide `numerator` by an expected `count`, and use `default` where no frame contributed to the count."""
    has_frames = count > MIN_COUNT
    if np.count_nonzero(has_frames) == has_frames.size:  # On small arrays this is several times as fast as `all`.
        return numerator / count
    return np.where(has_frames, numerator / np.where(has_frames, count, 1), default)
