# /// script
# dependencies = ["onnxruntime-extensions==0.11.0", "onnx==1.24.0", "psutil"]
# ///
import numpy as np
import onnxruntime as ort
import psutil
from onnx import TensorProto, helper, numpy_helper
from onnxruntime_extensions import get_library_path

graph = helper.make_graph(
    [helper.make_node("StringToHashBucketFast", ["a", "buckets"], ["bucket"], domain="ai.onnx.contrib")],
    "g",
    [helper.make_tensor_value_info("a", TensorProto.STRING, [1])],
    [helper.make_tensor_value_info("bucket", TensorProto.INT64, [1])],
    [numpy_helper.from_array(np.array([1000]), "buckets")],
)
opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.contrib", 1)]
options = ort.SessionOptions()
options.register_custom_ops_library(get_library_path())
session = ort.InferenceSession(
    helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString(),
    options,
    providers=["CPUExecutionProvider"],
)
feeds = {"a": np.array(["item-7"])}
for i in range(300_001):
    session.run(None, feeds)
    if i % 100_000 == 0:
        print(i, "runs,", psutil.Process().memory_info().rss >> 10, "kB", flush=True)
