// timed ROWS: prints the median time of a Run of dense.onnx, in nanoseconds.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int, char **argv) {
  Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "timed");
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(env, "dense.onnx", options);
  auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const char *input = "x", *output = "y";
  int64_t shape[] = {std::atol(argv[1]), 128};
  std::vector<float> data(shape[0] * 128, 1);
  std::vector<std::chrono::nanoseconds> times(1000);
  for (auto &time : times) {
    auto began = std::chrono::steady_clock::now();
    auto x = Ort::Value::CreateTensor<float>(cpu, data.data(), data.size(), shape, 2);
    session.Run(Ort::RunOptions{nullptr}, &input, &x, 1, &output, 1);
    time = std::chrono::steady_clock::now() - began;
  }
  std::sort(times.begin(), times.end());
  std::printf("%ld\n", long(times[times.size() / 2].count()));
}
