"""Constant folding of an exported graph."""

import numpy as np
import onnx.parser
import onnxruntime
from onnxscript import ir

from gmpitch.learning.onnx_export import _simplify_graph

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
graph (float[2] x) => (float[2] y) <float[2] first = {0, 0}, float[2] second = {0, 0}> {
    root = Constant <value = float {1e-10}> ()
    floor = Mul(root, root)
    bias = Add(first, second)
    shifted = Add(x, bias)
    floored = Add(shifted, floor)
    y = Log(floored)
}
"""


def test_folding_keeps_equal_weights_and_tiny_constants():
    model = ir.from_proto(onnx.parser.parse_model(GRAPH))
    _simplify_graph(model)
    assert [node.op_type for node in model.graph] == ["Add", "Add", "Add", "Log"]
    assert {"first", "second"} <= model.graph.initializers.keys()
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"x": np.float32([0, 1])})[0], np.log([1e-20, 1]), rtol=1e-6)
