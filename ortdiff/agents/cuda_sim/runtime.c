// The driver and the runtime, for one device like a T4. GENERATION is the major version of CUDA.
#include "sim.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAJOR = 7, MINOR = 5, PROCESSORS = 40, WARP = 32, THREADS = 1024, GRID = 65535 };
enum { SHARED = 48 << 10, MOST_SHARED = 64 << 10, REGISTERS = 1 << 16, L2_BYTES = 4 << 20 };
enum { CAPABILITY = 10 * MAJOR + MINOR, VERSION = 1000 * GENERATION + 80 };

// ortdiff reads the file, and calls the cell unsupported whatever the program makes of the error.
int unmodelled(const char *name) {
  const char *path = getenv("ORTDIFF_UNMODELLED");
  int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
  if (file >= 0 && lseek(file, 0, SEEK_END) < 4096) dprintf(file, "%s\n", name);
  if (file >= 0) close(file);
  return NOT_SUPPORTED;
}

int make_object(void **out) { return (*out = own_calloc(sizeof(Object))) ? SUCCESS : OUT_OF_MEMORY; }

#define CREATOR(name, out, type) \
  EXPORT int name(ARGUMENTS) { return make_object((void **)a##out); }
#define DESTROYER(name) \
  EXPORT int name(void *object) { return free(object), SUCCESS; }
CUDA_CREATORS(CREATOR)
CUDA_DESTROYERS(DESTROYER)

// The structure has changed in each generation, so its fields are given by their offsets.
EXPORT int cudaGetDeviceProperties(char *out, int device) {
  if (device) return INVALID_DEVICE;
  memset(out, 0, GENERATION == 11 ? 728 : GENERATION == 12 ? 1032 : 1008);
  strcpy(out, "simulated");
#define FIELD(type, before_13, from_13, ...) \
  memcpy(out + (GENERATION < 13 ? before_13 : from_13), (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))
  FIELD(size_t, 288, 288, DEVICE_BYTES, SHARED);                              // global and shared memory
  FIELD(int, 304, 304, REGISTERS, WARP);                                      // of a block
  FIELD(int, 320, 320, THREADS, THREADS, THREADS, 64, INT32_MAX, GRID, GRID); // the largest block and grid
  FIELD(int, 360, 360, MAJOR, MINOR);
  FIELD(int, 388, 384, PROCESSORS);
  FIELD(int, 604, 588, true);  // unified addressing
  FIELD(int, 616, 596, L2_BYTES);
  FIELD(int, 624, 604, THREADS);  // these three are of a multiprocessor
  FIELD(size_t, 640, 624, MOST_SHARED);
  FIELD(int, 648, 632, REGISTERS);
  FIELD(size_t, 696, 672, MOST_SHARED);  // that a block can ask for
  FIELD(int, 712, 688, 16);              // blocks of a multiprocessor
  return SUCCESS;
}
EXPORT int cudaGetDeviceProperties_v2(char *, int) __attribute__((alias("cudaGetDeviceProperties")));

// The runtime and the driver number them alike. Any other is a feature that the device lacks.
EXPORT int cudaDeviceGetAttribute(int *out, unsigned attribute, int device) {
  static const int values[] = {
      [1] = THREADS,     [2] = THREADS,      [3] = THREADS,    [4] = 64,           [5] = INT32_MAX,
      [6] = GRID,        [7] = GRID,         [8] = SHARED,     [10] = WARP,        [12] = REGISTERS,
      [16] = PROCESSORS, [38] = L2_BYTES,    [39] = THREADS,   [41] = true,        [75] = MAJOR,
      [76] = MINOR,      [81] = MOST_SHARED, [82] = REGISTERS, [97] = MOST_SHARED, [106] = 16,
      [115] = true,  // memory pools
  };
  *out = attribute < sizeof values / sizeof *values ? values[attribute] : 0;
  return device ? INVALID_DEVICE : SUCCESS;
}
EXPORT int cuDeviceGetAttribute(int *, unsigned, int) __attribute__((alias("cudaDeviceGetAttribute")));

EXPORT int cudaFuncGetAttributes(void *out) {
  struct {
    size_t shared, constant, local;
    int threads, registers, ptx_version, binary_version, cache_mode, most_shared, carve_out;
  } *attributes = out;
  *attributes = (typeof(*attributes)){0, 0, 0, THREADS, 32, CAPABILITY, CAPABILITY, 0, SHARED, -1};
  return SUCCESS;
}

EXPORT int cudaMemGetInfo(size_t *free_bytes, size_t *total) {
  return *free_bytes = free_device_bytes(), *total = DEVICE_BYTES, SUCCESS;
}
EXPORT int cuMemGetInfo_v2(size_t *, size_t *) __attribute__((alias("cudaMemGetInfo")));

// The default streams are the numbers up to 2.
EXPORT int cudaStreamBeginCapture(Object *stream) {
  if ((Word)stream > 2) stream->is_capturing = true;
  return SUCCESS;
}

EXPORT int cudaStreamEndCapture(Object *stream, void **graph) {
  if ((Word)stream > 2) stream->is_capturing = false;
  return make_object(graph);
}
ANSWERS(cudaStreamIsCapturing, 1, int, a0 > 2 && ((Object *)a0)->is_capturing)

EXPORT int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *data) {
  return function(data), SUCCESS;
}
EXPORT int cudaSetDevice(int device) { return device ? INVALID_DEVICE : SUCCESS; }
EXPORT int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return SUCCESS;
}

EXPORT const char *cudaGetErrorString(int error) {
  return error == OUT_OF_MEMORY    ? "out of memory"
         : error == INVALID_DEVICE ? "invalid device ordinal"
         : error == NOT_SUPPORTED  ? "not modelled by the simulated device"
                                   : "an error of the simulated device";
}
#define DESCRIBES(name) EXPORT const char *name(int) __attribute__((alias("cudaGetErrorString")));
DESCRIBES(cudaGetErrorName)
DESCRIBES(cublasGetStatusName)
DESCRIBES(cublasGetStatusString)
DESCRIBES(cudnnGetErrorString)
ANSWERS(cuGetErrorName, 1, const char *, cudaGetErrorString(a0))
ANSWERS(cuGetErrorString, 1, const char *, cudaGetErrorString(a0))

// It stands for the context, and for any kernel or module of the program's own.
static Object the_only;
EXPORT void *__cudaRegisterFatBinary(void) { return &the_only; }
ANSWERS(__cudaGetKernel, 0, void *, &the_only)
ANSWERS(cudaLibraryGetKernel, 0, void *, &the_only)
ANSWERS(cuModuleGetFunction, 0, void *, &the_only)
ANSWERS(cuCtxGetCurrent, 0, void *, &the_only)
ANSWERS(cuDevicePrimaryCtxRetain, 0, void *, &the_only)

ANSWERS(cudaGetDeviceCount, 0, int, 1)
ANSWERS(cuDeviceGetCount, 0, int, 1)
ANSWERS(cudaGetDevice, 0, int, 0)
ANSWERS(cuDeviceGet, 0, int, 0)
ANSWERS(cuDeviceTotalMem_v2, 0, size_t, DEVICE_BYTES)
ANSWERS(cudaDriverGetVersion, 0, int, VERSION)
ANSWERS(cudaRuntimeGetVersion, 0, int, VERSION)
ANSWERS(cudaEventElapsedTime, 0, float, 1)
ANSWERS(cudaMemPoolGetAttribute, 2, uint64_t, 0)
ANSWERS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 0, int, 2)

#define LAUNCHES(X)                                                                                    \
  X(cudaLaunchKernel) X(__cudaLaunchKernel) X(cudaLaunchKernelExC) X(cudaLaunchCooperativeKernel)      \
  X(cudaGraphLaunch) X(cuLaunchKernel) X(cuLaunchCooperativeKernel)
LAUNCHES(COMPUTES)

// All work is done at once, so there is nothing to wait for, to order or to tune.
#define WITHOUT_EFFECT(X)                                                                              \
  X(__cudaRegisterFatBinaryEnd) X(__cudaUnregisterFatBinary) X(__cudaRegisterFunction) X(__cudaRegisterVar) \
  X(__cudaPushCallConfiguration) X(__cudaPopCallConfiguration) X(cudaGetLastError) X(cudaPeekAtLastError) \
  X(cudaDeviceSynchronize) X(cudaStreamSynchronize) X(cudaStreamQuery) X(cudaStreamWaitEvent)          \
  X(cudaEventRecord) X(cudaEventRecordWithFlags) X(cudaEventQuery) X(cudaEventSynchronize)             \
  X(cudaFuncSetAttribute) X(cudaKernelSetAttributeForDevice) X(cudaMemPoolSetAttribute) X(cudaMemPoolTrimTo) \
  X(cuInit) X(cuCtxSetCurrent) X(cuCtxPushCurrent_v2) X(cuCtxPopCurrent_v2) X(cuDevicePrimaryCtxRelease_v2) \
  X(cuFuncSetAttribute) X(cuFuncSetCacheConfig)
WITHOUT_EFFECT(SUCCEEDS)
