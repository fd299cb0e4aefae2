"""Model files: format versions, damage, and graphs that name other files."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import gmpitch
from gmpitch.formats import migrations
from gmpitch.formats.model_files import read_model, serialise_model

MLP_PATH = Path(__file__).parents[1] / "fixtures" / "version_1" / "mlp.safetensors"


def write_with_version(version):
    gmpitch.load("examples/umbrella").save("m.safetensors")
    with safetensors.safe_open("m.safetensors", "numpy") as file:
        header = json.loads(file.metadata()["gmpitch"])
    assert header["version"] == 2
    metadata = {"gmpitch": json.dumps(header | {"version": version})}
    Path("m.safetensors").write_bytes(safetensors.numpy.save(safetensors.numpy.load_file("m.safetensors"), metadata))


@pytest.mark.parametrize(
    ("version", "message"),
    [(3, "format version 3, .*; upgrade gmpitch"), (0, "older format version 0, .*; learn"), ("2", "damaged")],
)
def test_unreadable_version_gets_its_own_message(version, message):
    write_with_version(version)
    with pytest.raises(gmpitch.Error, match=f"^m.safetensors: .*{message}"):
        gmpitch.load("m.safetensors")


@pytest.mark.parametrize(("version", "expected"), [(1, "migrated"), (2, "Russell")])
def test_migration_steps_run_only_on_older_files(version, expected, monkeypatch):
    monkeypatch.setitem(migrations._STEPS_BY_VERSION, 1, [lambda recipe, _: recipe.update(description="migrated")])
    write_with_version(version)
    assert gmpitch.load("m.safetensors").components.description.startswith(expected)


@pytest.mark.parametrize("location", ["initialiser", "node attribute"])
def test_graph_with_external_data_is_refused(location):
    (data,) = read_model(MLP_PATH)
    graph = onnx.load_from_string(data.parameters["diagonal"]["graph"].tobytes())
    tensor = onnx.numpy_helper.from_array(np.zeros(4, np.float32), "outside")
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    if location == "initialiser":
        graph.graph.initializer.append(tensor)
    else:
        graph.graph.node.append(onnx.helper.make_node("Constant", [], ["outside"], value=tensor))
    parameters = {**data.parameters["diagonal"], "graph": np.frombuffer(graph.SerializeToString(), np.uint8)}
    Path("m.safetensors").write_bytes(serialise_model([replace(data, parameters={"diagonal": parameters})]))
    with pytest.raises(gmpitch.Error, match="the ONNX graph of 'diagonal' has external data"):
        gmpitch.load("m.safetensors")


def test_table_model_imports_nothing_of_pitch_or_audio():
    script = (
        "import sys, gmpitch; gmpitch.learn('examples/umbrella', {'umbrella': [0, 1]}).save('m.safetensors');"
        "gmpitch.load('m.safetensors').describe();"
        "print([name for name in sys.modules if name.startswith(('gmpitch.pitch', 'gmpitch.audio', 'soundfile'))])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


@given(
    offset=st.integers(0, 4000) | st.integers(0, 170_000),
    removed_length=st.sampled_from([0, 1, 2, 10**6]),
    inserted=st.binary(max_size=2),
)
def test_a_damaged_model_is_refused_or_is_the_same_model(nccf, tmp_path_factory, offset, removed_length, inserted):
    data, path = serialise_model(nccf.model_data), tmp_path_factory.getbasetemp() / "damaged.safetensors"
    path.write_bytes(data[:offset] + inserted + data[offset + removed_length :])
    try:
        parameters = gmpitch.load(path).parameters
    except gmpitch.Error as error:
        assert str(error).startswith(str(path))
    else:
        np.testing.assert_equal(parameters, nccf.parameters)
