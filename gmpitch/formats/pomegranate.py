"""Hidden Markov models to and from pomegranate."""

import io
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.files import read_bytes
from gmpitch.formats.pgmpy import check_exportable
from gmpitch.network.cpd import CPD, DiscreteCPD
from gmpitch.network.graph import Network
from gmpitch.network.variable import VariableRef
from gmpitch.runtime.optional_imports import import_optional

MAX_HMM_BYTES = 2**30

CPDSection = dict[str, Any]


def _import_interop(module: str) -> ModuleType:
    return import_optional(module, "interop")


def convert_to_pomegranate(network: Network) -> Any:
    """Convert `network` to a DenseHMM whose data has the emissions' columns side by side.

    Its `ends` are all 1, so that it gives the same likelihood.
    """
    check_exportable(network, "pomegranate")
    chain_names = [name for name in network.cpds if name in network.interface_variables]
    if len(chain_names) != 1:
        raise Error(f"pomegranate's HMMs have one Markov chain; found {len(chain_names)}: {', '.join(chain_names)}")
    chain = network.discrete[chain_names[0]]
    for name, cpd in network.cpds.items():
        if cpd.variable.parents != (VariableRef(chain_names[0], 1 if cpd is chain else 0),):
            parents = ", ".join(map(str, cpd.variable.parents))
            raise Error(f"{name!r} has the parents [{parents}], which an HMM cannot express")
    emissions = [cpd for cpd in network.cpds.values() if cpd is not chain]
    if not emissions or (len(emissions) > 1 and any((cpd.variable.size or 1) > 1 for cpd in emissions)):
        names = ", ".join(cpd.variable.name for cpd in emissions) or "none"
        raise Error(f"pomegranate takes one emission, or several of one dimension each; found {names}")
    torch, distributions = _import_interop("torch"), _import_interop("pomegranate.distributions")
    by_state = [[_create_distribution(cpd, state) for cpd in emissions] for state in range(chain.state_count)]
    hmm = _import_interop("pomegranate.hmm").DenseHMM(
        [distributions.IndependentComponents(parts) if len(parts) > 1 else parts[0] for parts in by_state],
        edges=torch.tensor(chain.get_table()),
        starts=torch.tensor(chain.get_initial_table()),
        ends=torch.ones(chain.state_count, dtype=torch.float64),
    )
    return hmm.double()


def _create_distribution(cpd: CPD, state: int) -> Any:
    """Create pomegranate's distribution for the emission `cpd` in one `state` of the chain."""
    torch, distributions = _import_interop("torch"), _import_interop("pomegranate.distributions")
    if isinstance(cpd, DiscreteCPD):
        return distributions.Categorical(torch.tensor(cpd.get_table()[state, None]))
    family = cpd.options.type
    # A plug-in may replace a family's name, and its parameters need not mean the same.
    is_builtin = type(cpd).__module__.startswith("gmpitch.")
    if family not in ("gaussian", "mixture", "poisson", "gamma") or not is_builtin:
        raise Error(f"{cpd.variable.name!r} has {cpd.description}, which pomegranate cannot express")
    for option in ("zero_inflated", "additive"):
        if getattr(cpd.options, option, False):
            raise Error(f"{cpd.variable.name!r} is `{option}`, which pomegranate cannot express")
    values = {name: torch.tensor(array[state]) for name, array in cpd.parameters.items()}
    if family == "poisson":
        return distributions.Poisson(values["rates"])
    if family == "gamma":
        return distributions.Gamma(values["shapes"], values["shapes"] / values["means"])
    kind, covariances = ("full", values["covariances"]) if "covariances" in values else ("diag", values["variances"])
    if family == "gaussian":
        return distributions.Normal(values["means"], covariances, kind)
    components = [distributions.Normal(*moments, kind) for moments in zip(values["means"], covariances, strict=True)]
    return _import_interop("pomegranate.gmm").GeneralMixtureModel(components, values["weights"])


def convert_from_pomegranate(source: Any, *, ignore_ends: bool) -> dict[str, Any]:
    """Convert a DenseHMM or SparseHMM to a recipe, with the variables `state` and `observation` or `observation_N`.

    Args:
        source: The HMM.
        ignore_ends: Drop end probabilities that differ between states, instead of refusing them.
    """
    kind = type(source).__name__
    if kind not in ("DenseHMM", "SparseHMM") or source.edges is None or source.starts is None:
        raise Error(f"found a {kind}; expected a DenseHMM or SparseHMM of pomegranate's, with its edges set")
    edges, starts = _read_edges(source), np.exp(_convert_tensor(source.starts))
    ends = np.ones(1) if source.ends is None else np.exp(_convert_tensor(source.ends))
    row_sums = edges.sum(axis=1, keepdims=True)
    if not row_sums.all() or (not ignore_ends and max(np.ptp(ends), np.ptp(row_sums)) > 1e-5):
        raise Error("its states have different `ends`, which a recipe cannot express; `ignore_ends=True` drops them")
    chain = {"type": "table", "initial": starts / starts.sum(), "probs": edges / row_sums}
    variables = {"state": {"states": len(edges), "parents": ["state(-1)"], "cpd": chain}}
    sections_by_variable = list(zip(*map(_convert_distribution, source.distributions), strict=False))
    for number, state_sections in enumerate(sections_by_variable, 1):
        section = _stack_sections(state_sections)
        length = next(section[key] for key in ("probs", "means", "rates") if key in section).shape[-1]
        name = f"observation_{number}" if len(sections_by_variable) > 1 else "observation"
        variables[name] = {"states" if "probs" in section else "size": length, "parents": ["state"], "cpd": section}
    return {"variables": variables}


def _convert_tensor(tensor: Any, dtype: type = float) -> np.ndarray:
    return np.array(tensor.detach().cpu().numpy(), dtype)


def _read_edges(hmm: Any) -> np.ndarray:
    """Return the transition probabilities of `hmm` as a dense matrix."""
    if type(hmm).__name__ == "DenseHMM":
        return np.exp(_convert_tensor(hmm.edges))
    edges = np.zeros((len(hmm.distributions), len(hmm.distributions)))
    sources, targets = _convert_tensor(hmm._edge_idx_starts, int), _convert_tensor(hmm._edge_idx_ends, int)
    edges[sources, targets] = np.exp(_convert_tensor(hmm._edge_log_probs))
    return edges


def _convert_distribution(distribution: Any) -> list[CPDSection]:
    """Convert one state's `distribution` to a `cpd` section for each of its independent variables."""
    kind = type(distribution).__name__
    if kind not in ("IndependentComponents", "Categorical", "Normal", "Poisson", "Gamma", "GeneralMixtureModel"):
        raise Error(f"it has a {kind} distribution, which no CPD family expresses")
    if not distribution._initialized:
        raise Error(f"its {kind} distribution has no parameters yet")
    if kind == "IndependentComponents":
        return [section for part in distribution.distributions for section in _convert_distribution(part)]
    if kind == "Categorical":
        return [{"type": "table", "probs": probs} for probs in _convert_tensor(distribution.probs)]
    if kind == "Poisson":
        return [{"type": "poisson", "rates": _convert_tensor(distribution.lambdas)}]
    if kind == "Gamma":
        shapes = _convert_tensor(distribution.shapes)
        return [{"type": "gamma", "means": shapes / _convert_tensor(distribution.rates), "shapes": shapes}]
    if kind == "Normal":
        means, covariances = _convert_tensor(distribution.means), _convert_tensor(distribution.covs)
        if covariances.ndim == 2:
            return [{"type": "gaussian", "means": means, "covariances": covariances}]
        return [{"type": "gaussian", "means": means, "variances": np.broadcast_to(covariances, means.shape)}]
    section = _stack_sections([_convert_distribution(part)[0] for part in distribution.distributions])
    if section["type"] != "gaussian":
        raise Error("it has a GeneralMixtureModel that is not of Normals, which no CPD family expresses")
    weights = _convert_tensor(distribution.priors)
    return [section | {"type": "mixture", "components": len(weights), "weights": weights}]


def _stack_sections(sections: Sequence[CPDSection]) -> CPDSection:
    """Join `sections` of one form, with a new first axis on each parameter."""
    forms = {tuple((key, getattr(value, "shape", value)) for key, value in section.items()) for section in sections}
    if len(forms) > 1:
        raise Error("its distributions differ in kind or size, which one CPD cannot express")
    return {
        key: np.stack([section[key] for section in sections]) if isinstance(value, np.ndarray) else value
        for key, value in sections[0].items()
    }


def serialise_hmm(network: Network) -> bytes:
    """Return `network` as pomegranate stores a model: what `torch.save` writes."""
    buffer = io.BytesIO()
    _import_interop("torch").save(convert_to_pomegranate(network), buffer)
    return buffer.getvalue()


def read_hmm(path: Path, *, ignore_ends: bool) -> dict[str, Any]:
    """Read the saved HMM at `path` as a recipe. `ignore_ends` is as for `convert_from_pomegranate`."""
    torch, data = _import_interop("torch"), read_bytes(path, MAX_HMM_BYTES)
    safe_globals = _list_hmm_globals()
    with prefix_errors(path):
        try:
            with torch.serialization.safe_globals(safe_globals):
                source = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        except Exception:  # torch's unpickler raises no common type.
            raise Error("this is not a pomegranate HMM that torch.save wrote, or it holds other objects too") from None
        return convert_from_pomegranate(source, ignore_ends=ignore_ends)


def _list_hmm_globals() -> list[Any]:
    """List the classes that an HMM is made of. Only these are unpickled, so a file cannot run code."""
    torch = _import_interop("torch")
    names = ("distributions", "gmm", "hmm", "hmm._base", "_utils")
    allowed: list[Any] = [
        member
        for module in (torch.nn, *(_import_interop(f"pomegranate.{name}") for name in names))
        for member in vars(module).values()
        if isinstance(member, type) and issubclass(member, torch.nn.Module)
    ]
    random_state = np.random.RandomState(np.random.MT19937(0))  # An HMM keeps one.
    for part in (random_state, random_state._bit_generator, np.random.SeedSequence(0), np.zeros(1), np.dtype("u4")):
        allowed += [type(part), part.__reduce__()[0]]
    return [*allowed, set]
