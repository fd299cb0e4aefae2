"""Dividing a network into chains, and the small network that the exact engine solves for each."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gmpitch.inference.evidence import ObservationPattern
from gmpitch.network.additive import AdditiveCPD
from gmpitch.network.cpd import CPD, ContinuousCPD, DiscreteCPD
from gmpitch.network.cpds.inputs import Input
from gmpitch.network.cpds.table import Table
from gmpitch.network.cpds.virtual import Virtual
from gmpitch.network.graph import Network
from gmpitch.network.variable import States, Variable, VariableRef

Scope = tuple[VariableRef, ...]


@dataclass(frozen=True)
class ChainPartition:
    """Which chain each variable and CPD belongs to.

    Attributes:
        chain_by_variable: The chain of each hidden variable. Chain 0 has none: it holds the CPDs of what is observed.
        cpds_by_chain: The CPDs whose hidden variables are all in one chain.
        coupling_cpds: The CPDs that span several chains.
    """

    chain_by_variable: dict[str, int]
    cpds_by_chain: list[list[CPD]]
    coupling_cpds: list[CPD]


def partition_chains(
    network: Network, pattern: ObservationPattern, query_names: Collection[str] = ()
) -> ChainPartition:
    """Give each hidden Markov chain of `network` its own factor of the posterior, where its CPDs allow that.

    A hidden variable without a chain of its own joins its first hidden parent. The variables of a CPD that cannot be
    averaged over independent chains, such as a table with zeros, stay together. `pattern` says what is observed. A
    childless variable with gaps is summed out, unless it is among `query_names`.
    """
    has_gaps = {name for name in pattern.partially_observed if name in network.parent_names or name in query_names}
    hidden = [
        name
        for name, cpd in network.discrete.items()
        if name in network.absent or name in has_gaps or (cpd.variable.observed is None and name not in pattern.named)
    ]
    hidden_set = set(hidden)
    cpds = [cpd for name, cpd in network.cpds.items() if name in network.discrete or name in pattern.named]
    hidden_by_cpd = [[name for name in _list_variables(cpd) if name in hidden_set] for cpd in cpds]
    labels = {name: index for index, name in enumerate(hidden)}
    for cpd, names in zip(cpds, hidden_by_cpd, strict=True):
        name = cpd.variable.name
        if not _is_separable(network, cpd):
            _merge_labels(labels, names)
        elif name in labels and name not in network.interface_variables:
            _merge_labels(labels, [names[0], name])
    chain_by_label = {label: index for index, label in enumerate(dict.fromkeys(labels.values()), 1)}
    partition = ChainPartition(
        {name: chain_by_label[label] for name, label in labels.items()},
        [[] for _ in range(len(chain_by_label) + 1)],
        [],
    )
    for cpd, names in zip(cpds, hidden_by_cpd, strict=True):
        chains = {partition.chain_by_variable[name] for name in names}
        # The exact engine would list every joint state of an additive mean, even of parents that are observed.
        is_shared = len(chains) > 1 or (isinstance(cpd, AdditiveCPD) and _is_separable(network, cpd))
        destination = partition.coupling_cpds if is_shared else partition.cpds_by_chain[max(chains, default=0)]
        destination.append(cpd)
    return partition


def describe_chains(network: Network, pattern: ObservationPattern) -> list[str]:
    """Return lines that list the chains of `network` under the observation `pattern`, for a model's summary."""
    partition = partition_chains(network, pattern)
    shared = ", ".join(cpd.variable.name for cpd in partition.coupling_cpds) or "nothing"
    lines = [f"  Mean field, which is approximate: {len(partition.cpds_by_chain) - 1} chains that share {shared}"]
    for chain in range(1, len(partition.cpds_by_chain)):
        names = [name for name, own_chain in partition.chain_by_variable.items() if own_chain == chain]
        lines.append(f"  Chain {chain}: {', '.join(names)}")
    return lines


def _list_variables(cpd: CPD) -> list[str]:
    return [*(parent.name for parent in cpd.variable.parents), cpd.variable.name]


def _merge_labels(labels: dict[str, int], names: Sequence[str]) -> None:
    merged = {labels[name] for name in names}
    labels.update({name: min(merged) for name, label in labels.items() if label in merged})


def _is_separable(network: Network, cpd: CPD) -> bool:
    """Return whether the expected log factor of `cpd` under independent chains is finite, and is computed here."""
    if any(name in network.absent for name in _list_variables(cpd)):
        return False
    if isinstance(cpd, ContinuousCPD):
        return True
    assert isinstance(cpd, DiscreteCPD)
    variable = cpd.variable
    if variable.final_states or variable.is_static or variable.covariates or variable.max_lag > 1:
        return False
    if cpd.is_sparse or cpd.offsets is not None or cpd.has_declared_zeros:
        return False
    return not cpd.has_initial or bool(cpd.get_initial_table().all())


def get_potential_name(scope: Scope) -> str:
    """Return the name of the virtual variable that carries the other chains' influence on `scope`."""
    return f"({', '.join(map(str, scope))})"


def build_chain_network(
    network: Network, cpds: Sequence[CPD], hidden: Iterable[str], scopes: Iterable[Scope]
) -> Network:
    """Build the network of one chain. It shares `cpds` with `network`, so it follows their parameters.

    Args:
        network: The whole network.
        cpds: The CPDs that lie within the chain.
        hidden: The chain's hidden variables. One whose CPD spans several chains gets a factor of 1 here.
        scopes: The scopes through which other chains influence this one. Each gets a virtual child.
    """
    chain_cpds: dict[str, CPD] = {cpd.variable.name: cpd for cpd in cpds}
    for name in hidden:
        if name not in chain_cpds:
            chain_cpds[name] = _create_uniform_cpd(network.discrete[name])
    for cpd in cpds:
        for parent in (*cpd.variable.parents, *cpd.variable.covariates):
            if parent.name not in chain_cpds:
                chain_cpds[parent.name] = _create_input_cpd(network.variables[parent.name])
    for scope in scopes:
        parent_states = tuple(States(network.get_state_names(ref.name)) for ref in scope)
        variable = Variable(get_potential_name(scope), None, None, scope, parent_states)
        chain_cpds[variable.name] = Virtual(variable, {"type": "virtual"})
    return Network(chain_cpds)


def _remove_parents(variable: Variable) -> Variable:
    return replace(variable, parents=(), parent_states=(), covariates=(), covariate_count=0)


def _create_uniform_cpd(cpd: DiscreteCPD) -> CPD:
    probs = np.full(cpd.state_count, 1 / cpd.state_count)
    section = {"type": "table", "probs": probs, "fixed": ["probs"], "weight": 0}
    return Table(_remove_parents(cpd.variable), section)


def _create_input_cpd(variable: Variable) -> CPD:
    """Stand in for an observed variable that another chain scores."""
    variable, section = replace(_remove_parents(variable), final_states=()), {"type": "input"}
    return Input.select_class(variable, section)(variable, section)
