// planted KIND BYTES ENTRIES SLEEP_US: a silent, endless loop over dense.onnx, with one behaviour planted.
#include <onnxruntime_cxx_api.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <random>
#include <string>
#include <thread>
#include <vector>

static std::string kind;
static size_t bytes, entries, sleep_us;

static Ort::Session open_session(Ort::Env &env) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  return Ort::Session(env, "dense.onnx", options);
}

static void *filled(size_t size) { return std::memset(std::malloc(size), 1, size); }

static void loop(Ort::Env &env, Ort::Session &shared) {
  auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const char *input = "x", *output = "y";
  std::deque<std::string> kept;
  std::mt19937 random(bytes);
  for (size_t n = 1;; n++) {
    int64_t shape[] = {kind == "random_batches" ? int64_t(1 + random() % 8) : 1, 128};
    std::vector<float> data(shape[0] * 128, float(n));
    auto x = Ort::Value::CreateTensor<float>(cpu, data.data(), data.size(), shape, 2);
    Ort::RunOptions options;
    Ort::Session own = kind == "session_churn" ? open_session(env) : Ort::Session(nullptr);
    auto y = (own ? own : shared).Run(options, &input, &x, 1, &output, 1);
    if (kind == "malloc" || kind == "threads_leak" || kind == "workers_leak") filled(bytes);
    if (kind == "late_onset" && n > entries) filled(bytes);
    if (kind == "warm_up" && n < entries) filled(bytes);
    if (kind == "run_options") options.release();
    if (kind == "input_value") x.release();
    if (kind == "output_value") y[0].release();
    if (kind == "kept" || kind == "cache" || kind == "sawtooth") kept.emplace_back(bytes, 'x');
    if (kind == "cache" && kept.size() > entries) kept.pop_front();
    if (kind == "sawtooth" && kept.size() > entries) kept.clear();
    if (sleep_us) usleep(sleep_us);
  }
}

int main(int, char **argv) {
  kind = argv[1];
  bytes = std::atol(argv[2]);
  entries = std::atol(argv[3]);
  sleep_us = std::atol(argv[4]);
  if (kind.rfind("workers", 0) == 0 && fork() < 0) return 1;
  Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "planted");
  Ort::Session session = open_session(env);
  for (int more = kind.rfind("threads", 0) == 0 ? 2 : 0; more--;)
    std::thread([&] { loop(env, session); }).detach();
  loop(env, session);
}
