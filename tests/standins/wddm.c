/* Stands in for gdi32's calls of <d3dkmthk.h>, and for the two of kernel32 that go with them. It has a GPU that
 * answers for no process, a second GPU, and an NPU. A process publishes its use of the second GPU in
 * $GPU_STATE/held, as "PID BYTES BYTES_ON_THE_NPU"; what is over the GPU's 6 GiB is in the non-local group. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct { uint32_t handle, luid[2], sources; int precise; } Adapter;
typedef struct { uint32_t count; Adapter *adapters; } Adapters2;
typedef struct { uint64_t filter; uint32_t count; Adapter *adapters; } Adapters3;
typedef struct {
    uintptr_t process;
    uint32_t adapter, group;
    uint64_t budget, usage, reservation, available;
    uint32_t physical_adapter;
} Query;
enum { UNUSED_GPU = 1, GPU, NPU };
#define INVALID_PARAMETER ((int)0xC000000D)
#define BUDGET (6ULL << 30)

int open_handles;

uintptr_t OpenProcess(uint32_t access, int inherit, uint32_t pid) { return open_handles++, pid; }
int CloseHandle(uintptr_t process) { return open_handles--, 1; }

static int list(uint32_t found, uint32_t *count, Adapter *adapters) {
    if (adapters && *count < found) return INVALID_PARAMETER;
    for (uint32_t i = 0; adapters && i < found; i++) adapters[i].handle = i + 1;
    return *count = adapters ? found : 16, 0;
}

int D3DKMTEnumAdapters2(Adapters2 *request) { return list(GPU, &request->count, request->adapters); }
#ifndef WITHOUT_V3
int D3DKMTEnumAdapters3(Adapters3 *request) {
    return list(request->filter & 1 ? NPU : GPU, &request->count, request->adapters);
}
#endif

int D3DKMTQueryVideoMemoryInfo(Query *query) {
    unsigned pid = 0;
    unsigned long long on_gpu = 0, on_npu = 0;
    char path[4096];
    if (query->adapter != GPU && query->adapter != NPU) return INVALID_PARAMETER;
    snprintf(path, sizeof path, "%s/held", getenv("GPU_STATE"));
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%u %llu %llu", &pid, &on_gpu, &on_npu) != 3) pid = 0;
    if (file) fclose(file);
    uint64_t size = pid != query->process ? 0 : query->adapter == GPU ? on_gpu : on_npu;
    uint64_t local = size < BUDGET ? size : BUDGET;
    query->budget = BUDGET, query->usage = query->group ? size - local : local;
    return 0;
}
