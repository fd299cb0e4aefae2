"""The recipe language: what it accepts, and how it refuses."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gmpitch
from gmpitch.formats.builtin import read_recipe_source

UMBRELLA = """variables:
  rain:
    states: [wet, dry]
    parents: [rain(-1)]
    cpd: {type: table, initial: [0.5, 0.5], probs: [[0.7, 0.3], [0.3, 0.7]]}
  umbrella:
    states: [yes, no]
    parents: [rain]
    cpd: {type: table, smoothing: 1e-4, probs: [[0.9, 0.1], [0.2, 0.8]]}
"""


def load_text(text, name="r.yaml"):
    Path(name).write_text(text)
    return gmpitch.load(name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("parents: [rain]", "parnets: [rain]", r"line 8: variables.umbrella.parnets: .*did you mean 'parents'"),
        ("parents: [rain]", "parents: [rian]", r"line 8: .*unknown variable 'rian'.*did you mean 'rain'"),
        ("table, smoothing", "tabel, smoothing", r"line 9: .*did you mean 'table'"),
        ("[0.2, 0.8]", "[0.2, 0.7]", r"line 9: variables.umbrella.cpd.probs.1: these sum to 0.9"),
        ("[[0.9, 0.1], [0.2, 0.8]]", "[0.9, 0.1]", r"line 9: .*found shape \(2,\); expected \(2, 2\)"),
        ("[rain(-1)]", "[rain(+1)]", r"line 4: .*expected NAME"),
        ("[wet, dry]", "[wet, wet]", r"line 3: .*each name once"),
        ("[wet, dry]", "1000000000", r"line 3: .*a count from 1 to 65536"),
        ("smoothing: 1e-4", "weight: -1", r"line 9: .*weight: found -1"),
        ("smoothing: 1e-4", "fixed: [prob]", r"line 9: .*did you mean 'probs'"),
        ("    states: [yes", "\tstates: [yes", r"line 7: .*tab"),
        ("  umbrella:", "  rain:", r"line 6: .*duplicate key"),
        ("[wet, dry]", "!!python/object/apply:os.getcwd []", r"line 3: this is not valid YAML"),
    ],
)
def test_mistake_is_reported_with_its_line(old, new, message):
    with pytest.raises(gmpitch.Error, match=f"^r.yaml, {message}"):
        load_text(UMBRELLA.replace(old, new))


def test_yaml_1_2_reads_yes_as_a_name_and_1e_4_as_a_number():
    model = load_text(UMBRELLA)
    assert model.states["umbrella"] == ("yes", "no")
    assert model.network.cpds["umbrella"].options.smoothing == 0.0001


def test_byte_order_mark_and_crlf_are_accepted():
    Path("r.yaml").write_bytes(b"\xef\xbb\xbf" + UMBRELLA.replace("\n", "\r\n").encode())
    assert gmpitch.load("r.yaml").log_likelihood({"umbrella": [0]}) == pytest.approx(np.log(0.55))


def test_extends_overlays_and_removes_keys():
    load_text(UMBRELLA, "base.yaml")
    model = load_text("extends: base.yaml\nvariables: {umbrella: null, rain: {cpd: {initial: [1, 0]}}}")
    assert model.posteriors({"rain": [-1, -1]}).marginals["rain"] == pytest.approx(np.array([[1, 0], [0.7, 0.3]]))
    assert list(model.states) == ["rain"]


def test_long_rows_of_numbers_keep_their_values_and_lines():
    probs = np.random.default_rng(0).dirichlet(np.full(30, 0.1), 2)
    rows = "".join(f"        - {row}\n".replace(", ", ",\n           ", 1) for row in probs.tolist())
    text = "variables:\n  a: {states: 2, cpd: {type: table}}\n  b:\n    states: 30\n    parents: [a]\n    cpd:\n"
    text += f"      probs:\n{rows}      type: table\n"
    assert load_text(text).parameters["b"]["probs"].tolist() == probs.tolist()
    with pytest.raises(gmpitch.Error, match=r"line 13: variables\.b\.cpd\.wieght"):
        load_text(text + "      wieght: 2\n")


def test_variable_that_is_absent_in_frame_0_cannot_be_a_parent_in_the_frame_before():
    variables = "variables: {n: {states: 2, parents: [n(-1)], cpd: {type: deterministic, map: [1, 0]}}}"
    with pytest.raises(gmpitch.Error, match="absent in frame 0"):
        load_text(variables)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
HUGE_TABLE = "variables: {a: {states: 60000, parents: [a(-1)], cpd: {type: table}}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALIAS_BOMB, "aliases are expanded"),
        ("a: " + "[" * 5000, "levels deep"),
        ("a: &a [*a]", "alias refers to itself"),
        ("#" * (2**24 + 1), "larger than the limit"),
        (HUGE_TABLE, "the limit is"),
        ("extends: r.yaml", "extends itself"),
    ],
    ids=range(6),
)
def test_recipe_past_a_limit_is_refused(text, message):
    with pytest.raises(gmpitch.Error, match=message):
        load_text(text)


REPLACEMENTS = ["0", "-1", "1", "2", "0.5", "1e30", ".nan", "x", "[]", "{}", "[1, 2]", "null", "true", "99999", "[[1]]"]


@pytest.mark.parametrize("name", ["examples/traffic-light", "examples/appliances", "nccf"])
@settings(max_examples=60)
@given(data=st.data())
def test_damaged_recipe_gives_a_result_or_an_error(name, tmp_path_factory, data):
    path, model = tmp_path_factory.getbasetemp() / "damaged.yaml", gmpitch.load(name)
    gmpitch.export_model(model, path) if name == "nccf" else path.write_text(read_recipe_source(name))
    text = path.read_text()
    words = [word for word in re.finditer(r"[\w.()-]+", text) if not re.fullmatch(r"0\.\d{6,}|.*e-\d+", word[0])]
    word = words[data.draw(st.integers(0, len(words) - 1))]
    path.write_text(text[: word.start()] + data.draw(st.sampled_from(REPLACEMENTS)) + text[word.end() :])
    try:
        model = gmpitch.load(path)
        if name == "nccf":
            assert np.isfinite(model.track(np.sin(np.arange(2000) / 10), 8000).f0).all()
        else:
            assert np.isfinite(model.decode(model.sample(5, seed=0)).log_prob)
    except gmpitch.Error as error:
        assert "\n" not in str(error)
