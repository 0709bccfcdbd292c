/* A stand-in libcuda.so.1 that numbers the two GPUs of nvml.c the other way round, with a context on the
 * one that it calls 0. `waits` counts the calls that waited for that context. */
#include <string.h>

#include "publish.h"

int waits;
static void *stack[8];
static int depth;

int cuInit(unsigned flags) { return publish(CONTEXT_BYTES), 0; }
static Bytes blocks;  // an address is a block's number, and then its size
int cuMemAlloc_v2(Bytes *block, size_t size) { return *block = ++blocks << 32 | size, publish(size), 0; }
int cuMemsetD8_v2(Bytes block, unsigned char value, size_t size) { return !stack[depth] || size > (unsigned)block; }
int cuMemFree_v2(Bytes block) { return publish(-(Bytes)(unsigned)block), 0; }
int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *active = device == 0, 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &waits, device != 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
int cuCtxPushCurrent_v2(void *context) { return stack[++depth] = context, 0; }
int cuCtxPopCurrent_v2(void **context) { return *context = stack[depth--], 0; }
int cuCtxSynchronize(void) { return waits += stack[depth] == &waits, 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { return memset(uuid, 0, 16), uuid[0] = 2 - device, 0; }
