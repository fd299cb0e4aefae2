"""The choice among the classes that implement `type: gaussian`."""

from collections.abc import Mapping
from typing import Any

from gmpitch.network.cpd import CPD, CPDS
from gmpitch.network.cpds.additive_gaussian import AdditiveGaussian
from gmpitch.network.cpds.gaussian import Gaussian
from gmpitch.network.cpds.linear_gaussian import LinearGaussian
from gmpitch.network.cpds.mean_adjusted_gaussian import MeanAdjustedGaussian
from gmpitch.network.variable import Variable


@CPDS.register("gaussian")
class GaussianSelector(CPD):
    """It is never instantiated. It is apart from `Gaussian`, which the classes that it selects derive from."""

    @classmethod
    def select_class(cls, variable: Variable, section: Mapping[str, Any]) -> type[CPD]:
        if section.get("additive") is True:
            return AdditiveGaussian
        if section.get("mean_adjusted") is True:
            return MeanAdjustedGaussian
        return LinearGaussian if variable.covariates else Gaussian
