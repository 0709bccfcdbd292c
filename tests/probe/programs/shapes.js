// Gives one session a new input length at every step.
const ort = require("onnxruntime-node");

async function main() {
  const session = await ort.InferenceSession.create("fan.onnx", { intraOpNumThreads: 1 });
  for (let n = 1; ; n++) await session.run({ x: new ort.Tensor("float32", new Float32Array(n), [n]) });
}

main();
