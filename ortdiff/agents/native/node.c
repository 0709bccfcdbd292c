// Forces a collection in Node, and reads the JavaScript heap, through what its executable exports.
#include "probe.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { TOTAL = 0, USED = 4, MALLOCED = 6 };  // fields of v8::HeapStatistics
enum { SPACE_NAME = 0, SPACE_USED = 2 };     // and of v8::HeapSpaceStatistics
enum { PATIENCE_S = 2, MOST_RESTS = 20, REST_NS = 2000000 };

static Entry current_isolate, collect_all, heap_statistics, space_statistics, send_async;
static Word wake_up[64];  // a uv_async_t on the main thread's loop
static bool can_wake;
static sem_t has_collected;
static atomic_llong used, total, scratch;
static atomic_bool main_has_collected;

static bool is_main_thread(void) { return syscall(SYS_gettid) == getpid(); }

// V8 compiles a function once it has run often, which would read as growth for thousands of iterations.
static size_t compiled_code(void *isolate) {
  size_t space[64], bytes = 0;
  for (size_t i = 0; space_statistics && (uint8_t)(Word)CALL(space_statistics, isolate, space, i); i++)
    if (!strncmp((const char *)space[SPACE_NAME], "code_", 5)) bytes += space[SPACE_USED];
  return bytes;
}

// The optimising compiler works on another thread, in hundreds of KB of malloc's memory.
static void wait_for_compiler(void *isolate, size_t *statistics) {
  static THREAD_LOCAL size_t before;
  CALL(heap_statistics, isolate, statistics);
  for (int left = MOST_RESTS; left-- && before != statistics[MALLOCED];) {
    before = statistics[MALLOCED];
    nanosleep(&(struct timespec){0, REST_NS}, NULL);
    CALL(heap_statistics, isolate, statistics);
  }
}

static void collect_here(void) {
  void *isolate = CALL(current_isolate, 0);
  size_t statistics[64];
  if (!isolate) return;
  CALL(collect_all, isolate);
  wait_for_compiler(isolate, statistics);
  scratch += statistics[MALLOCED];
  used += statistics[USED] - compiled_code(isolate);
  total += statistics[TOTAL];
  if (is_main_thread()) main_has_collected = true;
}

static void on_wake_up(void *handle) {
  (void)handle;
  collect_here();
  sem_post(&has_collected);
}

static void collect_in_the_loop(void) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += PATIENCE_S;
  while (!sem_trywait(&has_collected)) continue;
  CALL(send_async, wake_up);
  // A loop that is blocked, as by waiting for a worker, would cost this time at each checkpoint.
  if (sem_timedwait(&has_collected, &deadline) && used) can_wake = false;
}

// An addon's finalizers run only in the next turn of the loop. So collect once before the checkpoint too.
static void settle(void) {
  Heap before, after;
  int64_t began = now_ns();
  read_heap(&before);
  collect_here();
  if (read_heap(&after) && before.live > after.live) garbage_bytes += before.live - after.live;
  settling_ns += now_ns() - began;
}

static bool collect(Heap *heap, int64_t *own_bytes) {
  used = total = scratch = 0;
  main_has_collected = false;
  run_on_held_threads(collect_here);
  if (can_wake && !main_has_collected) {
    long long of_workers[] = {used, total, scratch};
    collect_in_the_loop();
    used = of_workers[0];
    total = of_workers[1];
    scratch = of_workers[2];
    if (can_wake) collect_in_the_loop();
  }
  *heap = (Heap){used, total - used};
  *own_bytes = scratch;
  return used;
}

const Runtime *find_node(void) {
  static const Runtime node = {"javascript", collect, settle};
  current_isolate = (Entry)dlsym(RTLD_DEFAULT, "_ZN2v87Isolate13TryGetCurrentEv");
  collect_all = (Entry)dlsym(RTLD_DEFAULT, "_ZN2v87Isolate21LowMemoryNotificationEv");
  heap_statistics = (Entry)dlsym(RTLD_DEFAULT, "_ZN2v87Isolate17GetHeapStatisticsEPNS_14HeapStatisticsE");
  space_statistics =
      (Entry)dlsym(RTLD_DEFAULT, "_ZN2v87Isolate22GetHeapSpaceStatisticsEPNS_19HeapSpaceStatisticsEm");
  send_async = (Entry)dlsym(RTLD_DEFAULT, "uv_async_send");
  Entry loop = (Entry)dlsym(RTLD_DEFAULT, "uv_default_loop"),
        init = (Entry)dlsym(RTLD_DEFAULT, "uv_async_init");
  Entry unref = (Entry)dlsym(RTLD_DEFAULT, "uv_unref");
  dlerror();
  if (!(current_isolate && collect_all && heap_statistics)) return NULL;
  sem_init(&has_collected, 0, 0);
  can_wake = send_async && loop && init && unref && is_main_thread() &&
             !(int)(Word)CALL(init, CALL(loop, 0), wake_up, on_wake_up);
  if (can_wake) CALL(unref, wake_up);  // or the program would never end
  return &node;
}
