// Reads and trims the heap of whichever allocator the process has.
#include "probe.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Above the per-thread cache, which counts as in use, and below the mmap threshold, which a free would raise.
enum { TEST_BYTES = 64 * 1024 };
enum { MAPPED = 4, IN_USE = 7, FREE = 8 };  // fields of mallinfo

typedef struct {
  size_t fields[10];
} Mallinfo2;
typedef struct {
  unsigned fields[10];
} Mallinfo;  // before glibc 2.33; it wraps at 4 GiB

static Mallinfo2 (*mallinfo_wide)(void);
static Mallinfo (*mallinfo_narrow)(void);
static Entry glibc_trim, mallctl, tcmalloc_property, tcmalloc_release, mimalloc_collect;
static Entry sanitizer_bytes, sanitizer_purge;
static bool is_seen;

static int64_t jemalloc_figure(const char *name) {
  size_t value = 0, size = sizeof value;
  CALL(mallctl, name, &value, &size, NULL, 0);
  return value;
}

static int64_t tcmalloc_figure(const char *name) {
  size_t value = 0;
  CALL(tcmalloc_property, name, &value);
  return value;
}

// jemalloc counts what a thread caches as in use, and only that thread can flush it.
static void flush_thread_cache(void) { CALL(mallctl, "thread.tcache.flush"); }

static Heap figures(void) {
  if (sanitizer_bytes) return (Heap){(int64_t)CALL(sanitizer_bytes, 0), 0};
  if (mallctl) {
    uint64_t epoch = 1;
    flush_thread_cache();
    CALL(mallctl, "epoch", NULL, NULL, &epoch, sizeof epoch);
    int64_t live = jemalloc_figure("stats.allocated"), resident = jemalloc_figure("stats.resident");
    return (Heap){live, resident > live ? resident - live : 0};
  }
  if (tcmalloc_property) {
    int64_t live = tcmalloc_figure("generic.current_allocated_bytes");
    return (Heap){live, tcmalloc_figure("generic.heap_size") - live};
  }
  if (mallinfo_wide) {
    Mallinfo2 info = mallinfo_wide();
    return (Heap){info.fields[IN_USE] + info.fields[MAPPED], info.fields[FREE]};
  }
  Mallinfo info = mallinfo_narrow ? mallinfo_narrow() : (Mallinfo){{0}};
  return (Heap){(int64_t)info.fields[IN_USE] + info.fields[MAPPED], info.fields[FREE]};
}

static void find_allocator(void) {
  mallinfo_wide = (Mallinfo2 (*)(void))dlsym(RTLD_DEFAULT, "mallinfo2");
  mallinfo_narrow = (Mallinfo (*)(void))dlsym(RTLD_DEFAULT, "mallinfo");
  glibc_trim = (Entry)dlsym(RTLD_DEFAULT, "malloc_trim");
  mallctl = (Entry)dlsym(RTLD_DEFAULT, "mallctl");
  tcmalloc_property = (Entry)dlsym(RTLD_DEFAULT, "MallocExtension_GetNumericProperty");
  tcmalloc_release = (Entry)dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
  mimalloc_collect = (Entry)dlsym(RTLD_DEFAULT, "mi_collect");
  sanitizer_bytes = (Entry)dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
  sanitizer_purge = (Entry)dlsym(RTLD_DEFAULT, "__sanitizer_purge_allocator");
  dlerror();
}

static void look_once(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_allocator);
}

const char *allocator_name(void) {
  look_once();
  if (sanitizer_bytes) return "sanitizer";
  return mallctl ? "jemalloc" : tcmalloc_property ? "tcmalloc" : mimalloc_collect ? "mimalloc" : "glibc";
}

// Under an unknown allocator the system's figures stand still, which would read as no growth.
bool read_heap(Heap *heap) {
  look_once();
  for (int tries = 0; !is_seen && tries < 3; tries++) {  // another thread may free as much meanwhile
    int64_t before = figures().live;
    void *volatile block = malloc(TEST_BYTES);
    is_seen = figures().live - before >= TEST_BYTES / 2;
    free(block);
  }
  if (mallctl && !is_in_a_call()) run_on_held_threads(flush_thread_cache);
  *heap = figures();
  return is_seen;
}

void trim_heap(void) {
  look_once();
  if (sanitizer_purge)
    CALL(sanitizer_purge, 0);
  else if (mallctl)
    CALL(mallctl, "arena.4096.purge");
  else if (tcmalloc_release)
    CALL(tcmalloc_release, 0);
  else if (mimalloc_collect)
    CALL(mimalloc_collect, true);
  else if (glibc_trim)
    CALL(glibc_trim, 0);
}

// In bytes; 0 if they cannot be read.
int64_t private_mappings(void) {
  char text[128] = "";
  long long pages = 0;
  int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  if (read(file, text, sizeof text - 1) > 0) sscanf(text, "%*s %*s %*s %*s %*s %lld", &pages);
  close(file);
  return pages * getpagesize();
}
