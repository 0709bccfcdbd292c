// Finds ORT's table as its library loads, and patches it in place.
#include "probe.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
  Entry *(*GetApi)(uint32_t version);
  const char *(*GetVersionString)(void);
} ApiBase;

Entry original[SLOTS];
char ort_version[32];
static Entry *table;
static void *patched_run;

void wrap(int slot, void *wrapper) {
  if (original[slot]) table[slot] = (Entry)wrapper;
}

bool succeeded(Status status) {
  if (status) ORT(ReleaseStatus, status);
  return !status;
}

static size_t length_of_table(const char *version) {
  static const int lengths[][2] = TABLE_LENGTHS;
  size_t length = 0;
  for (size_t i = 0; i < COUNT(lengths) && !strncmp(version, "1.", 2); i++)
    if (atoi(version + 2) >= lengths[i][0]) length = lengths[i][1];
  return length;
}

static void patch(const ApiBase *base) {
  Dl_info still_loaded;
  // The wrappers can forward to one library only. Another takes its place only once it has been unloaded.
  if (table && dladdr(table, &still_loaded) && (void *)table[Run] == patched_run) return;
  size_t length = length_of_table(base->GetVersionString());
  Entry *found = length ? base->GetApi(1) : NULL;
  Word page = (Word)found & ~(Word)(getpagesize() - 1);
  if (!found || mprotect((void *)page, (Word)(found + length) - page, PROT_READ | PROT_WRITE)) return;
  table = found;
  memset(original, 0, sizeof original);
  memcpy(original, table, length * sizeof *table);
  snprintf(ort_version, sizeof ort_version, "%s", base->GetVersionString());
  wrap_handles();
  wrap_sessions();
  wrap_providers();
  wrap_runs();
  patched_run = (void *)table[Run];
}

// Every library calls this hook of the profiler as it loads, before any of its own code has run, however
// it was loaded. Interposing OrtGetApiBase would miss dlsym, and interposing dlopen breaks RUNPATH.
EXPORT void __gmon_start__(void) {
  Dl_info library;
  if (!dladdr(CALLER, &library) || !library.dli_fname || !configured("port")) return;
  const char *slash = strrchr(library.dli_fname, '/');
  const char *name = slash ? slash : library.dli_fname;
  bool may_be_ort = strcasestr(name, "onnx") && !strstr(name, "pybind");  // which the agent in Python watches
  void *handle = may_be_ort ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!handle) return;
  const ApiBase *(*get_base)(void) = (const ApiBase *(*)(void))dlsym(handle, "OrtGetApiBase");
  if (get_base) patch(get_base());
  dlclose(handle);
  dlerror();
}
