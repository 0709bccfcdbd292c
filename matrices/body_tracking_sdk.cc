// Runs one camera frame after another, as the body-tracking SDK does. ortdiff adds the column's provider.
#include <onnxruntime_cxx_api.h>

#include <vector>

int main() {
  Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "body_tracking");
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(env, ORT_TSTR("image.onnx"), options);
  auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const int64_t shape[] = {1, 3, 224, 224};
  const char *input = "x", *output = "y";
  for (unsigned number = 0;; number++) {
    std::vector<float> frame(3 * 224 * 224, number % 256);
    auto x = Ort::Value::CreateTensor<float>(cpu, frame.data(), frame.size(), shape, 4);
    session.Run(Ort::RunOptions{nullptr}, &input, &x, 1, &output, 1);
  }
}
