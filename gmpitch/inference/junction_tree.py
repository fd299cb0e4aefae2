"""The junction tree of one frame, as a list of steps over named axes. Nothing here allocates a tensor.

This is Murphy's interface algorithm: a message over the variables that later frames depend on passes through each
frame. Eliminating the other variables one at a time gives the cliques, and each clique is computed by products of two
tensors.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod

from gmpitch.errors import Error
from gmpitch.inference.kernels.encoding import MAX_TILE_WIDTH
from gmpitch.inference.partition import Scope
from gmpitch.network.variable import VariableRef

MAX_STEP_OPERATIONS = 2**30
MAX_TENSOR_SIZE = 2**22
MAX_PLAN_VALUES = 2**26  # the numbers in one frame's results and in the program's index arrays
_MAX_PAIR_CANDIDATES = 12


@dataclass(eq=False)
class Tensor:
    """Values over a scope.

    Attributes:
        scope: The axes, in memory order. An input potential's step is free to choose another order.
        potential: The index of the input potential that fills it, or None.
        entry_count: For a sparse potential, its number of nonzero entries.
    """

    scope: Scope
    potential: int | None = None
    entry_count: int | None = None


UNIT_TENSOR = Tensor((), potential=-1)


@dataclass(frozen=True)
class Step:
    """out[outer, inner] = sum or maximum, over `summed`, of x * y.

    `inner` is contiguous in y and in out. An elementwise step sums nothing and has `inner` in x too; otherwise x lacks
    it. A step whose y is sparse has no `inner`.
    """

    x: Tensor
    y: Tensor
    out: Tensor
    outer: Scope
    summed: Scope
    inner: Scope
    is_elementwise: bool
    operation_count: int

    @property
    def clique(self) -> Scope:
        return self.outer + self.summed + self.inner

    @property
    def is_sparse(self) -> bool:
        return self.y.entry_count is not None


@dataclass(frozen=True)
class Plan:
    """The steps that turn the `incoming` message into the next one, which is over the `interface`."""

    interface: Scope
    incoming: Tensor
    steps: tuple[Step, ...]


def find_connected_components(scopes: Sequence[Scope]) -> list[list[int]]:
    """Group the indices of `scopes` so that different groups share no variable."""
    groups: list[tuple[set[str], list[int]]] = []
    for index, scope in enumerate(scopes):
        names, members = {ref.name for ref in scope}, [index]
        for group in [group for group in groups if group[0] & names]:
            groups.remove(group)
            names, members = names | group[0], members + group[1]
        groups.append((names, members))
    return sorted(sorted(members) for _, members in groups)


def build_plan(inputs: Sequence[Tensor], state_counts: Mapping[str, int], static_names: Collection[str] = ()) -> Plan:
    """Plan one connected component by greedy elimination.

    Args:
        inputs: A tensor for each input potential.
        state_counts: Each variable's number of states, in the recipe's order.
        static_names: The variables that keep their value from frame to frame.

    Raises:
        Error: The plan would exceed a limit on time or memory.
    """
    return _Planner(inputs, state_counts, static_names).eliminate_variables()


class _Planner:
    def __init__(self, inputs: Sequence[Tensor], state_counts: Mapping[str, int], static_names: Collection[str]):
        self._state_counts = state_counts
        self._positions = {name: position for position, name in enumerate(state_counts)}
        refs = {ref for tensor in inputs for ref in tensor.scope}
        carried = {VariableRef(ref.name, lag) for ref in refs for lag in range(ref.lag)}
        self._interface = self._sort(carried | {ref for ref in refs if ref.name in static_names})
        self._incoming = Tensor(
            tuple(ref if ref.name in static_names else VariableRef(ref.name, ref.lag + 1) for ref in self._interface)
        )
        self._tensors = [self._incoming, *inputs]
        self._steps: list[Step] = []
        self._value_count = 0
        if self._count_states(self._interface) > MAX_TENSOR_SIZE:
            raise self._create_refusal(self._incoming.scope)

    def eliminate_variables(self) -> Plan:
        while True:
            buckets: dict[VariableRef, list[Tensor]] = {}
            for tensor in self._tensors:
                for ref in set(tensor.scope).difference(self._interface):
                    buckets.setdefault(ref, []).append(tensor)
            if not buckets:
                break
            self._multiply_all(min((buckets[ref] for ref in self._sort(buckets)), key=self._estimate_cost))
        if len(self._tensors) > 1 or not self._steps:
            self._multiply_all(list(self._tensors))
        return Plan(self._interface, self._incoming, tuple(self._steps))

    def _sort(self, refs: Iterable[VariableRef]) -> Scope:
        return tuple(sorted(set(refs), key=lambda ref: (-ref.lag, self._positions[ref.name])))

    def _count_states(self, refs: Iterable[VariableRef]) -> int:
        return prod(self._state_counts[ref.name] for ref in set(refs))

    def _find_summable(self, group: Sequence[Tensor]) -> set[VariableRef]:
        """Return the variables that only the tensors of `group` still need."""
        needed = {ref for tensor in self._tensors if tensor not in group for ref in tensor.scope}
        return {ref for tensor in group for ref in tensor.scope}.difference(needed, self._interface)

    def _count_operations(self, group: Sequence[Tensor]) -> int:
        """Count the nonzero products of `group`. One sparse tensor saves work, if a dense one is its partner."""
        count = self._count_states(ref for tensor in group for ref in tensor.scope)
        sparse = [tensor for tensor in group if tensor.entry_count is not None]
        if len(sparse) == len(group):
            return count
        savings = (count // self._count_states(tensor.scope) * (tensor.entry_count or 0) for tensor in sparse)
        return min(savings, default=count)

    def _estimate_cost(self, group: Sequence[Tensor]) -> int:
        operation_count = self._count_operations(group)
        if all(tensor.entry_count is None for tensor in group):
            return operation_count
        remaining = {ref for tensor in group for ref in tensor.scope} - self._find_summable(group)
        return max(operation_count, self._count_states(remaining))

    def _multiply_all(self, bucket: list[Tensor]) -> None:
        if len(bucket) == 1:
            self._multiply_pair(bucket[0], UNIT_TENSOR)
        while len(bucket) > 1:
            candidates = sorted(bucket, key=lambda tensor: self._count_states(tensor.scope))[:_MAX_PAIR_CANDIDATES]
            pairs = [pair for pair in combinations(candidates, 2) if None in (pair[0].entry_count, pair[1].entry_count)]
            pair = min(pairs, key=self._estimate_cost) if pairs else (candidates[0], UNIT_TENSOR)
            bucket = [*(tensor for tensor in bucket if tensor not in pair), self._multiply_pair(*pair)]

    def _multiply_pair(self, left: Tensor, right: Tensor) -> Tensor:
        summed = self._sort(self._find_summable((left, right)))
        self._tensors = [tensor for tensor in self._tensors if tensor not in (left, right)]
        out_scope = None if self._tensors else self._interface
        orders = [(x, y) for x, y in ((left, right), (right, left)) if x.entry_count is None]
        step = max(
            (self._create_step(x, y, summed, out_scope) for x, y in orders),
            key=lambda step: (min(self._count_states(step.inner), MAX_TILE_WIDTH), step.y.potential is not None),
        )
        out_size = self._count_states(step.out.scope)
        index_count = 3 * step.operation_count if step.is_sparse else 2 * self._count_states(step.outer)
        self._value_count += out_size + index_count
        if step.operation_count > MAX_STEP_OPERATIONS or out_size > MAX_TENSOR_SIZE:
            raise self._create_refusal(step.clique)
        if self._value_count > MAX_PLAN_VALUES:
            raise self._create_refusal(step.clique, f" and needs over {8 * MAX_PLAN_VALUES >> 20} MiB for each frame")
        self._steps.append(step)
        self._tensors.append(step.out)
        return step.out

    def _create_step(self, x: Tensor, y: Tensor, summed: Scope, out_scope: Scope | None) -> Step:
        """Build the step that reads `y` one vector at a time. `out_scope` is the required order of its axes, if any."""
        is_elementwise = y.entry_count is None and not summed and set(y.scope) <= set(x.scope)
        eligible = set(y.scope) if is_elementwise else set(y.scope).difference(x.scope, summed)
        operands = (x, y) if is_elementwise else (y,)
        fixed_orders = [tensor.scope for tensor in operands if tensor.potential is None]
        if out_scope is not None:
            fixed_orders.append(out_scope)
        inner = (
            () if y.entry_count is not None else _find_common_suffix(fixed_orders or [self._sort(eligible)], eligible)
        )
        others = {*x.scope, *y.scope}.difference(summed, inner)
        outer = self._sort(others) if out_scope is None else out_scope[: len(others)]
        return Step(x, y, Tensor(outer + inner), outer, summed, inner, is_elementwise, self._count_operations((x, y)))

    def _create_refusal(self, refs: Scope, memory_note: str = "") -> Error:
        names = [str(ref) for ref in self._sort(refs)]
        listed = ", ".join(names if len(names) <= 40 else [*names[:40], "..."])
        state_count = self._count_states(refs)
        size = f"{state_count:.2g}" if state_count < 10**300 else "over 1e+300"
        return Error(
            f"the network is intractable: {listed} must be considered together, which makes {size} joint states a "
            f"frame{memory_note}; observe some, use fewer states or edges, or approximate with "
            "`inference: {method: mean_field}`"
        )


def _find_common_suffix(orders: Sequence[Scope], eligible: set[VariableRef]) -> Scope:
    """Return the longest suffix that all `orders` share and whose variables are all `eligible`."""
    suffix: list[VariableRef] = []
    for refs in zip(*map(reversed, orders), strict=False):
        if len(set(refs)) > 1 or refs[0] not in eligible:
            break
        suffix.insert(0, refs[0])
    return tuple(suffix)
