// node run_loop.js MODEL [BYTES]: runs a model for ever, and keeps BYTES of each request.
const ort = require("onnxruntime-node");

async function main(model, keep) {
  const session = await ort.InferenceSession.create(model, { intraOpNumThreads: 1 });
  const kept = [];
  for (let done = 1; ; done++) {
    await session.run({ x: new ort.Tensor("float32", new Float32Array(128).fill(done), [1, 128]) });
    if (keep) kept.push(Buffer.alloc(keep, 1));
    if (done % 100 === 0) console.log(`done ${done}`);
  }
}

main(process.argv[2], Number(process.argv[3] || 0));
