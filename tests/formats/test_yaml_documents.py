"""YAML 1.2 scalars, aliases and names."""

import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gmpitch
from gmpitch.formats.recipes import parse_setting
from gmpitch.formats.yaml_documents import format_yaml, parse_yaml


def parse_data(text):
    return parse_yaml(text, "r.yaml", lambda key: False).data


def test_scalars_follow_the_core_schema():
    text = "[yes, off, True, ~, 010, 0o17, 0x1f, 1_000, 1e-4, -.5, 2., -.inf, '1', 1:30, 2020-01-01, !!str 3]"
    expected = ["yes", "off", True, None, 10, 15, 31, 1000, 1e-4, -0.5, 2.0, -math.inf, "1", "1:30", "2020-01-01", "3"]
    assert repr(parse_data(text)) == repr(expected)


def test_merge_keys_yield_to_the_mappings_own():
    assert parse_data("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}")["b"] == {"x": 1, "y": 3}


def test_aliases_count_towards_the_depth():
    text = "a0: &a0 [x]\n" + "".join(f"a{level + 1}: &a{level + 1} [*a{level}]\n" for level in range(60))
    with pytest.raises(gmpitch.Error, match="levels deep"):
        parse_data(text)


def test_numbers_inside_strings_and_comments_are_left_alone():
    row = str([0.5] * 100)
    assert parse_data(f"a: 'x {row}'  # {row}") == {"a": f"x {row}"}


@given(st.lists(st.text("01.e-_xtrueNl:# \n\u00e9", max_size=6) | st.floats(allow_nan=False) | st.integers()))
def test_formatted_data_is_parsed_back_unchanged(values):
    assert repr(parse_data(format_yaml({"values": values}))) == repr({"values": values})


@pytest.mark.parametrize("names", [("01", "010"), ("1.10", "1.1"), ("1_2", "12"), ("1e3", "True"), ("+1", "null")])
def test_state_names_are_kept_as_typed(names):
    cpd = f"{{type: table, probs: [0.5, 0.5], offsets: {{{names[0]}: 1}}}}"
    Path("r.yaml").write_text(f"variables:\n  a: {{states: [{', '.join(names)}], observed: {names[0]}, cpd: {cpd}}}")
    gmpitch.export_model(gmpitch.load("r.yaml"), "exported.yaml")
    assert gmpitch.load("r.yaml").states["a"] == gmpitch.load("exported.yaml").states["a"] == names
    assert parse_setting(f"variables.a.states=[{', '.join(names)}]")[1][0] == names[0]
