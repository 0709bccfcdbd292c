/* Tells the stand-in NVML what this process has on the GPU. A block's handle is its size. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef unsigned long long Bytes;
#define CONTEXT_BYTES (400ULL << 20)

static void publish(Bytes change) {
    static Bytes held;
    char text[4096];
    snprintf(text, sizeof text, "%s/held", getenv("GPU_STATE"));
    int file = open(text, O_WRONLY | O_CREAT, 0600);
    int length = snprintf(text, sizeof text, "%10d %20llu %20d", getpid(), held += change, 0);
    if (pwrite(file, text, length, 0) != length) abort();
    close(file);
}
