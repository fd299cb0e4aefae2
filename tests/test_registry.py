"""Registries and plug-ins."""

from pathlib import Path

import pytest

import gmpitch
from gmpitch.registry import Registry

PLUGIN = """
import gmpitch
from gmpitch.network.cpd import CPDS

gmpitch.register_cpd("plugged_table")(CPDS.resolve_entry({"type": "table"}))
"""


def test_a_registered_name_is_resolved_and_a_misspelt_one_is_corrected():
    registry = Registry("window")
    registry.register("hann")(len)
    assert registry.resolve_entry({"type": "hann"}) is len
    with pytest.raises(gmpitch.Error, match=r"unknown window 'han'.*did you mean 'hann'"):
        registry.resolve_entry({"type": "han"})


def test_an_installed_plugin_is_loaded_when_a_recipe_names_it(tmp_path, monkeypatch):
    Path("table_plugin.py").write_text(PLUGIN)
    Path("table_plugin-1.0.dist-info").mkdir()
    Path("table_plugin-1.0.dist-info/METADATA").write_text("Name: table-plugin\nVersion: 1.0\n")
    Path("table_plugin-1.0.dist-info/entry_points.txt").write_text("[gmpitch.plugins]\ntable = table_plugin\n")
    monkeypatch.syspath_prepend(tmp_path)
    model = gmpitch.load({"variables": {"coin": {"states": 2, "cpd": {"type": "plugged_table", "probs": [0, 1]}}}})
    assert model.sample(3, seed=0)["coin"].tolist() == [1, 1, 1]
