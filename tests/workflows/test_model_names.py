"""The models that workflows take."""

import pytest

import gmpitch
from gmpitch.workflows.model_names import name_models


def test_models_of_one_name_are_numbered():
    umbrella, light = gmpitch.load("examples/umbrella"), gmpitch.load("examples/traffic-light")
    names = list(name_models([umbrella, light, umbrella]))
    assert names == ["examples/umbrella (1)", "examples/traffic-light", "examples/umbrella (3)"]


@pytest.mark.parametrize("workflow", [gmpitch.compare, gmpitch.evaluate, gmpitch.measure, gmpitch.review])
def test_name_in_place_of_a_model_is_refused(workflow, wav):
    with pytest.raises(gmpitch.Error, match=r"found the model 'nccf'; expected the result of `gmpitch\.load`"):
        workflow("nccf", wav)
