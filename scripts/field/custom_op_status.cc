#include <onnxruntime_cxx_api.h>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

using S = std::string;
static S vint(uint64_t v) { S s; for (; v > 127; v >>= 7) s += char(v | 128); return s + char(v); }
static S num(int f, uint64_t v) { return vint(f << 3) + vint(v); }
static S str(int f, const S& s) { return vint(f << 3 | 2) + vint(s.size()) + s; }
static S info(int f, const S& name, int n) { return str(f, str(1, name) + str(2, str(1, num(1, 1) + str(2, str(1, num(1, n)))))); }
static long rss_kb() { long a, b; std::ifstream("/proc/self/statm") >> a >> b; return b * 4; }

struct Kernel {
  OrtStatusPtr ComputeV2(OrtKernelContext* raw) {
    Ort::KernelContext context(raw);
    const float* x = context.GetInput(0).GetTensorData<float>();
    if (x[0] < 0) return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT, "the first value is negative, and this operator takes only values from zero up");
    float* y = context.GetOutput(0, std::vector<int64_t>{4}).GetTensorMutableData<float>();
    for (int i = 0; i < 4; ++i) y[i] = x[i];
    return nullptr;
  }
};
struct Checked : Ort::CustomOpBase<Checked, Kernel, true> {
  OrtStatusPtr CreateKernelV2(const OrtApi&, const OrtKernelInfo*, void** out) const { *out = new Kernel; return nullptr; }
  const char* GetName() const { return "Checked"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};

int main() {
  S graph = str(1, str(1, "x") + str(2, "y") + str(4, "Checked") + str(7, "shop")) + str(2, "g") + info(11, "x", 4) + info(12, "y", 4);
  S model = num(1, 8) + str(8, num(2, 17)) + str(8, str(1, "shop") + num(2, 1)) + str(7, graph);
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "status");
  Checked op;
  Ort::CustomOpDomain domain("shop");
  domain.Add(&op);
  Ort::SessionOptions options;
  options.Add(domain);
  options.SetLogSeverityLevel(4);
  Ort::Session session(env, model.data(), model.size(), options);
  auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const char *in = "x", *out = "y";
  int64_t shape = 4;
  long refused = 0;
  for (int i = 0; i < 500000; ++i) {
    float x[4] = {i % 10 ? 1.f : -1.f, 2, 3, 4};
    auto tensor = Ort::Value::CreateTensor<float>(cpu, x, 4, &shape, 1);
    try {
      session.Run(Ort::RunOptions{nullptr}, &in, &tensor, 1, &out, 1);
    } catch (const Ort::Exception&) {
      ++refused;
    }
    if (i % 100000 == 0) std::cout << i << " requests, " << refused << " refused, " << rss_kb() << " kB" << std::endl;
  }
}
