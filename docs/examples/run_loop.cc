// run_loop.cc MODEL [leak]: runs a model for ever. With "leak", it never releases its input tensors.
#include <onnxruntime_cxx_api.h>

#include <vector>

int main(int argc, char **argv) {
  bool leaks = argc > 2;
  Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "run_loop");
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(env, argv[1], options);
  auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<float> data(128, 1);
  const int64_t shape[] = {1, 128};
  const char *input = "x", *output = "y";
  while (true) {
    auto x = Ort::Value::CreateTensor<float>(cpu, data.data(), data.size(), shape, 2);
    session.Run(Ort::RunOptions{nullptr}, &input, &x, 1, &output, 1);
    if (leaks) x.release();
  }
}
