"""Recipes become validated variables, a graph and conditional probability distributions (CPDs)."""

from gmpitch.network.cpd import CPDS
from gmpitch.network.cpds import (
    deterministic,
    gaussian_selection,
    inputs,
    matched,
    mixmax,
    mixture,
    neural,
    semi_markov,
    share,
    table,
    virtual,
)

__all__ = [
    "deterministic",
    "gaussian_selection",
    "inputs",
    "matched",
    "mixmax",
    "mixture",
    "neural",
    "semi_markov",
    "share",
    "table",
    "virtual",
]

# These families import SciPy, so they load on first use. A plug-in that registers one of their names replaces it.
CPDS.register_default("poisson", "gmpitch.network.cpds.poisson:Poisson")
CPDS.register_default("negative_binomial", "gmpitch.network.cpds.negative_binomial:NegativeBinomial")
CPDS.register_default("gamma", "gmpitch.network.cpds.gamma:Gamma")
CPDS.register_default("lognormal", "gmpitch.network.cpds.lognormal:Lognormal")
CPDS.register_default("beta", "gmpitch.network.cpds.beta:Beta")
CPDS.register_default("von_mises", "gmpitch.network.cpds.von_mises:VonMises")
CPDS.register_default("student_t", "gmpitch.network.cpds.student_t:StudentT")
