// In a Python process: starts its agent where PYTHONPATH cannot, and hands that agent our ticks.
#include "probe.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { RAW_MEMORY, PYTHONS_MEMORY, OBJECTS_MEMORY };

static void *on_ticks;  // a Python callable
static Entry add_pending_call, call_object, drop_reference;
static atomic_long waiting[KINDS];
static atomic_bool is_pending;

static Entry of_python(const char *name) {
  Entry found = (Entry)dlsym(RTLD_DEFAULT, name);
  dlerror();
  return found;
}

// It comes after `site`, and before the program.
static int on_audit(const char *event, void *arguments, void *unused) {
  static bool has_run;
  (void)arguments, (void)unused;
  if (has_run || strncmp(event, "cpython.run_", 12)) return 0;
  has_run = true;
  CALL(of_python("PyRun_SimpleStringFlags"), configured("python"), NULL);
  return 0;
}

// -I and -E ignore PYTHONPATH and PYTHONMALLOC, and a program may set its own.
__attribute__((constructor)) static void before_python(int count, char **words) {
  Entry add_hook = of_python("PySys_AddAuditHook"), is_running = of_python("Py_IsInitialized");
  const char *site = add_hook && is_running ? configured("site") : NULL, *path = getenv("PYTHONPATH");
  if (!site || (int)(Word)CALL(is_running, 0)) return;
  if (path && !strncmp(path, site, strlen(site)) && (count < 2 || *words[1] != '-')) return;
  CALL(add_hook, on_audit, NULL);
  const char *allocator = getenv("PYTHONMALLOC");
  if (!allocator || strcmp(allocator, "malloc") || of_python("_Py_DecRefShared")) return;  // free-threaded
  Word raw[8];
  CALL(of_python("PyMem_GetAllocator"), RAW_MEMORY, raw);
  CALL(of_python("PyMem_SetAllocator"), PYTHONS_MEMORY, raw);
  CALL(of_python("PyMem_SetAllocator"), OBJECTS_MEMORY, raw);
}

EXPORT void ortdiff_host(void *callable) {
  add_pending_call = of_python("Py_AddPendingCall");
  call_object = of_python("PyObject_CallObject");
  drop_reference = of_python("Py_DecRef");
  if (add_pending_call && call_object && drop_reference) on_ticks = callable;
  watch_endings();
}

EXPORT int ortdiff_take(int kind) { return atomic_exchange(&waiting[kind], 0); }

static int deliver(void *unused) {
  (void)unused;
  is_pending = false;
  void *result = CALL(call_object, on_ticks, NULL);
  CALL(drop_reference, result);
  return result ? 0 : -1;
}

// The caller may hold the GIL, which the agent needs at a checkpoint. So it is never held here.
bool tick_in_python(Kind kind) {
  if (!on_ticks) return false;
  waiting[kind]++;
  if (!atomic_exchange(&is_pending, true) && (int)(Word)CALL(add_pending_call, deliver, NULL)) is_pending = false;
  return true;
}
