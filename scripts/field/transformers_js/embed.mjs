import { pipeline, env } from "@huggingface/transformers";
env.allowRemoteModels = false;
env.localModelPath = "../models/";
const WORDS = "the quick brown fox jumps over a lazy dog while memory grows in production".split(" ");
const extract = await pipeline("feature-extraction", "minilm", { dtype: "q8" });
const results = new Map();
for (let id = 0; id < 1e6; id++) {
  const text = Array.from({ length: 3 + Math.floor(Math.random() * 30) }, () => WORDS[Math.floor(Math.random() * WORDS.length)]).join(" ");
  const out = await extract(text, { pooling: "mean", normalize: true });
  if (process.argv[2] === "leak") results.set(`req-${id}`, out.tolist());   // the planted leak
}
