/* A stand-in libnvidia-ml.so.1 with two GPUs. Processes publish their use of the second one in
 * $GPU_STATE/held as "PID BYTES MANAGED_BYTES", and $GPU_MODE picks a way to fail. With
 * "graphics" in it, they are listed as graphics processes. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef unsigned long long Bytes;
typedef struct { unsigned pid; Bytes used; unsigned gpu_instance, compute_instance; } Process;
typedef struct { Bytes total, free, used; } Memory;
enum { OK, UNSUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, TOO_SMALL = 7, NO_DRIVER = 9, LOST = 15 };
enum { FIRST = 1, SECOND, INSTANCE };
#define MIB (1ULL << 20)
#define STRANGER 4000000

static int mode(const char *name) { return getenv("GPU_MODE") && strstr(getenv("GPU_MODE"), name); }
static Bytes coarse(Bytes size) { return (size + 2 * MIB - 1) / (2 * MIB) * (2 * MIB); }

static Process held(void *device, Bytes *managed) {
    Process found = {0};
    char path[4096];
    *managed = 0;
    snprintf(path, sizeof path, "%s/held", getenv("GPU_STATE"));
    FILE *file = (intptr_t)device == FIRST ? NULL : fopen(path, "r");
    if (!file) return found;
    int fields = fscanf(file, "%u %llu %llu", &found.pid, &found.used, managed);
    fclose(file);
    if (fields != 3) return *managed = 0, (Process){0}; /* created, and not yet written */
    snprintf(path, sizeof path, "/proc/%u/status", found.pid);
    if (!(file = fopen(path, "r"))) return *managed = 0, (Process){0};
    fclose(file);
    found.used = coarse(mode("constant") ? 400 * MIB : found.used);
    return found;
}

/* Another program, which takes 100 MiB a second if it is greedy on this device. */
static Bytes stranger(void *device) {
    static double began;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double seconds = now.tv_sec + now.tv_nsec / 1e9;
    if (!began) began = seconds;
    int greedy = mode((intptr_t)device == FIRST ? "greedy_elsewhere" : "greedy_here");
    return coarse(300 * MIB + (greedy ? (seconds - began) * 100 * MIB : 0));
}

static int is_lost(void) {
    Bytes managed;
    held((void *)SECOND, &managed);
    return mode("lost") && managed;
}

int nvmlInitWithFlags(unsigned flags) { return mode("unloaded") ? NO_DRIVER : OK; }
int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = mode("no_gpu") ? 0 : 2, OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { return *device = (void *)(intptr_t)(index + 1), OK; }
int nvmlDeviceGetName(void *device, char *name, unsigned size) {
    return snprintf(name, size, mode("odd_name") ? "Stand-in \xf8" : "Stand-in"), OK;
}
int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    return snprintf(version, size, mode("old_driver") ? "470.1" : "580.1"), OK;
}
int nvmlDeviceGetUUID(void *device, char *uuid, unsigned size) {
    int number = (intptr_t)device;
    return snprintf(uuid, size, "%s-0%d000000-0000-0000-0000-000000000000", number == INSTANCE ? "MIG" : "GPU", number), OK;
}

int nvmlDeviceGetMemoryInfo(void *device, Memory *memory) {
    Bytes managed;
    if (is_lost()) return LOST;
    if (mode("no_totals")) return UNSUPPORTED;
    memory->used = held(device, &managed).used + stranger(device);
    memory->used += coarse(managed);
    memory->total = mode("small") ? 8192 * MIB : 1000000 * MIB;
    memory->free = memory->total - memory->used;
    return OK;
}

#ifndef WITHOUT_V3
static int processes(void *device, int graphics, unsigned *count, Process *list) {
    Bytes managed;
    Process all[2] = {{STRANGER, stranger(device)}, held(device, &managed)};
    unsigned found = all[1].pid && graphics == mode("graphics") ? 2 : 1, room = *count;
    if (is_lost()) return LOST;
    if (mode("no_permission") || (mode("mig") && (intptr_t)device == SECOND)) return NO_PERMISSION;
    if (mode("wddm")) all[0].used = all[1].used = ~0ULL;
    if (mode("zero")) all[1].used = 0;
    if (mode("host_pids")) all[1].pid = STRANGER + 1;
    *count = found;
    if (room < found) return TOO_SMALL;
    memcpy(list, all, found * sizeof *all);
    return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, Process *list) {
    return processes(device, 0, count, list);
}
int nvmlDeviceGetGraphicsRunningProcesses_v3(void *device, unsigned *count, Process *list) {
    return processes(device, 1, count, list);
}
int nvmlDeviceGetMigMode(void *device, unsigned *current, unsigned *pending) {
    return *current = *pending = mode("mig") && (intptr_t)device == SECOND, OK;
}
int nvmlDeviceGetMaxMigDeviceCount(void *device, unsigned *count) { return *count = 3, OK; }
int nvmlDeviceGetMigDeviceHandleByIndex(void *device, unsigned slot, void **instance) {
    return *instance = (void *)INSTANCE, slot == 1 ? OK : NOT_FOUND;
}
#endif
