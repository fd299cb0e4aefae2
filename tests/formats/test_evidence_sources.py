"""A CSV file, a DataFrame and a list of the same values give the same result, in every query."""

from io import StringIO
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmpitch

TRANSITIONS = {"type": "table", "initial": [0.6, 0.4], "probs": [[0.8, 0.2], [0.3, 0.7]]}
RECIPE = {
    "variables": {
        "state": {"states": ["low", "high"], "parents": ["state(-1)"], "cpd": TRANSITIONS},
        "die": {
            "states": [1, 2, 3, 4, 5, 6],
            "parents": ["state"],
            "cpd": {"type": "table", "probs": [[1 / 6] * 6, [0.1] * 5 + [0.5]]},
        },
        "position": {
            "size": 2,
            "parents": ["state"],
            "cpd": {"type": "gaussian", "means": [[0, 0], [1, 2]], "variances": [[1, 1], [2, 1]]},
        },
    }
}
TABLE = "day,Sequence,die,position_1,position_2\n1,b,5,0.5,1\n2,a,6,N/A,2\n3,b,,1.5,\n4,a,1,0,0\n5,c,6,2,2\n6,b,5,1,3\n"
ROWS_BY_SEQUENCE = [[0, 2, 5], [1, 3], [4]]
SEQUENCES = [
    {"die": [5, None, 5], "position": [[0.5, 1], [1.5, np.nan], [1, 3]]},
    {"die": ["6", "1"], "position": [["N/A", 2], [0, 0]]},
    {"die": [6], "position": [[2, 2]]},
]


@pytest.fixture(scope="module")
def model():
    return gmpitch.load(RECIPE)


@pytest.fixture
def path():
    Path("t.csv").write_text(TABLE)
    return "t.csv"


@pytest.mark.parametrize("form", ["path", "frame", "indexed frame", "nullable frame", "list", "dict", "mixed list"])
def test_every_form_equals_the_sequences_one_by_one(model, path, form):
    frame, order = pd.read_csv(path).rename(columns={"Sequence": "sequence"}), np.concatenate(ROWS_BY_SEQUENCE)
    data = {
        "path": path,
        "frame": frame,
        "indexed frame": frame.set_index("sequence"),
        "nullable frame": frame.convert_dtypes(),
        "list": SEQUENCES,
        "dict": {"sequence": frame.sequence, "die": frame.die, "position": frame[["position_1", "position_2"]]},
        "mixed list": [frame[frame.sequence == "b"], *SEQUENCES[1:]],
    }[form]
    rows = np.arange(6) if form.endswith("list") else order
    assert model.log_likelihood(data) == pytest.approx(sum(map(model.log_likelihood, SEQUENCES)))
    paths = list(map(model.decode, SEQUENCES))
    assert model.decode(data).log_prob == pytest.approx(sum(path.log_prob for path in paths))
    assert model.decode(data).states["state"][rows].tolist() == [s for path in paths for s in path.states["state"]]
    second_scores = [model.best_paths(sequence, 2)[1].log_prob for sequence in SEQUENCES]
    assert model.best_paths(data, 2)[1].log_prob == pytest.approx(sum(second_scores))
    for query in (model.posteriors, model.filter):
        for name in ("state", "die"):
            expected = np.concatenate([query(sequence).marginals[name] for sequence in SEQUENCES])
            np.testing.assert_allclose(query(data).marginals[name][rows], expected, atol=1e-12)


def test_integer_states_give_one_answer_from_a_file_and_from_pandas():
    probs = [0.1] * 5 + [0.5]
    model = gmpitch.load(
        {"variables": {"die": {"states": [1, 2, 3, 4, 5, 6], "cpd": {"type": "table", "probs": probs}}}}
    )
    Path("t.csv").write_text("die\n5\n5\n5\n1\n")
    for data in ("t.csv", pd.read_csv("t.csv"), {"die": [5, 5, 5, 1]}):
        assert model.log_likelihood(data) == pytest.approx(4 * np.log(0.1))


def test_rows_of_separators_are_not_frames(model):
    Path("t.csv").write_text("day,die\n1,5\n,\n2,6\n,\n,\n")
    assert len(model.decode("t.csv").states["state"]) == 2


def test_uniform_arrays_keep_their_sequence_boundaries(model):
    sequences = [{"die": np.array(faces, int)} for faces in ([6, 6], [], [1], [6, 2, 3], [])]
    assert model.log_likelihood(sequences) == pytest.approx(sum(map(model.log_likelihood, sequences)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"die": [1, 7]}, "^frame 1: evidence for 'die': unknown state 7"),
        ([{"die": [1]}, {"die": [1, 7]}], "^sequence 1: frame 1: evidence for 'die'"),
        (pd.DataFrame({"die": [1, 2, 0]}), "^row 2: evidence for 'die': unknown state 0"),
        (pd.DataFrame({"die": [1, 2], "sequence": ["a", None]}), "^row 1: expected the name of this row's sequence"),
        (pd.DataFrame({"dice": [1]}), "found the columns dice; expected one of the variables state, die"),
        (pd.DataFrame({"position_1": [1]}), "position_2 is missing"),
        ({"dice": [1]}, "did you mean 'die'"),
        ([{"die": [1], "state": [0, 1]}, {"die": [1, 2], "state": [0]}], "all of one length"),
        (np.ones(3), "found evidence of type ndarray"),
        ([], "no frames"),
    ],
)
def test_invalid_evidence_is_reported_with_its_location(model, data, message):
    with pytest.raises(gmpitch.Error, match=message):
        model.log_likelihood(data)


def test_impossible_frame_of_an_interleaved_table_is_reported_with_its_line():
    Path("t.csv").write_text("sequence,timer\na,0\nb,2\na,1\nb,0\na,2\n")
    with pytest.raises(gmpitch.Error, match=r"^t.csv, line 5: the evidence is impossible"):
        gmpitch.load("examples/traffic-light").decode("t.csv")


def test_note_under_a_table_is_not_taken_for_a_frame(model):
    Path("t.csv").write_text("day,die\n1,5\n2,6\n\nSource: a casino\n")
    with pytest.raises(gmpitch.Error, match=r"line 5, .*a note under the table"):
        model.decode("t.csv")


@pytest.mark.parametrize("block_lengths", [[3], [1, 0, 2]])
def test_live_decoding_reads_data_frame_blocks(block_lengths):
    model = gmpitch.load(RECIPE)
    data_frame = pd.read_csv(StringIO(TABLE)).iloc[ROWS_BY_SEQUENCE[0]]
    live = model.live()
    blocks = [data_frame.iloc[start:end] for start, end in pairwise(np.cumsum([0, *block_lengths]))]
    results = [*map(live.push, blocks), live.finish()]
    expected = model.decode(SEQUENCES[0])
    assert np.concatenate([result["state"] for result in results]).tolist() == expected.states["state"].tolist()
    assert live.log_prob == pytest.approx(expected.log_prob)


def test_live_decoding_refuses_a_second_sequence():
    data_frame = pd.read_csv(StringIO(TABLE))
    live = gmpitch.load(RECIPE).live()
    with pytest.raises(gmpitch.Error, match="several sequences in a block"):
        live.push(data_frame)
    live.push(data_frame.iloc[:1])
    with pytest.raises(gmpitch.Error, match="the sequence 'a'; expected 'b'"):
        live.push(data_frame.iloc[1:2])
