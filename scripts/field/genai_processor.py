# /// script
# dependencies = ["onnxruntime-genai==0.4.0", "onnx==1.24.0", "pillow==13.0.0"]
# ///
import json
import pathlib
import tempfile

import onnx
import onnxruntime_genai as og
from onnx import TensorProto, helper
from PIL import Image

holder = tempfile.TemporaryDirectory()
folder = pathlib.Path(holder.name)
graph = helper.make_graph(
    [helper.make_node("Identity", ["pixel_values"], ["visual_features"])],
    "g",
    [helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, ["n"])],
    [helper.make_tensor_value_info("visual_features", TensorProto.FLOAT, ["n"])],
)
onnx.save(
    helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / "m.onnx"
)
plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
words = ["<|endoftext|>", *map(chr, plain), *map(chr, range(256, 324)), "th"]
saved = {
    "added_tokens": [{"id": 0, "content": words[0], "special": True}],
    "model": {"type": "BPE", "vocab": {w: i for i, w in enumerate(words)}, "merges": ["t h"]},
}
steps = [
    ("DecodeImage", {"color_space": "BGR"}),
    ("ConvertRGB", {}),
    ("Phi3ImageTransform", {"num_crops": 16, "num_img_tokens": 144}),
]
part = {"filename": "m.onnx"}
files = {
    "tokenizer": saved,
    "tokenizer_config": {
        "tokenizer_class": "GPT2Tokenizer",
        "model_max_length": 4096,
        **dict.fromkeys(["bos_token", "eos_token", "unk_token"], words[0]),
    },
    "processor_config": {
        "processor": {
            "name": "p",
            "transforms": [{"operation": {"name": t, "type": t, "attrs": a}} for t, a in steps],
        }
    },
    "genai_config": {
        "model": {
            "type": "phi3v",
            "context_length": 4096,
            "vocab_size": len(words),
            "decoder": part,
            "embedding": part,
            "vision": part,
        },
        "search": {"max_length": 4096},
    },
}
for name, content in files.items():
    (folder / f"{name}.json").write_text(json.dumps(content))

model = og.Model(str(folder))
processor = model.create_multimodal_processor()
while True:
    Image.effect_noise((640, 480), 40).convert("RGB").save(folder / "photo.png")
    inputs = processor("<|image_1|> what is this?", images=og.Images.open(str(folder / "photo.png")))
    print("processed", flush=True)
    del inputs
