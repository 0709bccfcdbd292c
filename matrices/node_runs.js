// Runs one session on one image after another.
const ort = require("onnxruntime-node");

async function main() {
  const session = await ort.InferenceSession.create("image.onnx", { intraOpNumThreads: 1 });
  const x = new ort.Tensor("float32", new Float32Array(3 * 224 * 224), [1, 3, 224, 224]);
  for (;;) await session.run({ x });
}

main();
