// node planted.js KIND BYTES ENTRIES SLEEP_US: a silent, endless loop over dense.onnx, with one behaviour planted.
const { setTimeout: sleep } = require("node:timers/promises");
const ort = require("onnxruntime-node");

const [kind, bytes, entries, sleepUs] = [process.argv[2], ...process.argv.slice(3).map(Number)];
const open = () => ort.InferenceSession.create("dense.onnx", { intraOpNumThreads: 1 });
const numbers = (n) => new Array(bytes >> 3).fill(n + 0.5);

async function main() {
  const shared = await open();
  const kept = new Map();
  for (let n = 1; ; n++) {
    const rows = kind === "random_batches" ? 1 + Math.floor(8 * Math.random()) : 1;
    const session = kind === "session_churn" ? await open() : shared;
    const y = await session.run({ x: new ort.Tensor("float32", new Float32Array(rows * 128).fill(n), [rows, 128]) });
    if (session !== shared) await session.release();
    if (kind === "objects" || kind === "cache") kept.set(n, numbers(n));
    if (kind === "buffers" || kind === "buffer_cache") kept.set(n, Buffer.alloc(bytes, 1));
    if (kind === "outputs") kept.set(n, y);
    if (kind.endsWith("cache")) kept.delete(n - entries);
    if (kind === "garbage") {
      const cycle = { data: Buffer.alloc(bytes, 1), more: numbers(n) };
      cycle.self = cycle;
    }
    if (sleepUs) await sleep(sleepUs / 1000);
  }
}

main();
