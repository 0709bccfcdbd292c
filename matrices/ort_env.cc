// ort_env N: creates and destroys an Ort::Env, N times.
#include <onnxruntime_cxx_api.h>

#include <cstdlib>

int main(int, char **argv) {
  for (int left = std::atoi(argv[1]); left > 0; left--) {
    Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "ort_env");
  }
}
