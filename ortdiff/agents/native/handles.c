// Counts the handles that are made and released. It keeps no list of them, which would itself grow.
#include "probe.h"

#include <stdatomic.h>

#define AS_NAME(type, release) #type,
const char *const type_names[TYPES] = {HANDLE_TYPES(AS_NAME)};
static atomic_long live[TYPES];

void handle_made(Type type, void *handle, const char *call) {
  if (!handle) return;
  live[type]++;
  trace_handle(type, handle, call);
}

void handle_released(Type type, void *handle) {
  if (!handle) return;
  live[type]--;
  forget_handle(handle);
}

#define CREATOR(name, slot, out, type)                                                      \
  static Status on_##name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) { \
    void **handle = (void **)(Word[]){a, b, c, d, e, f, g, h}[out];                         \
    Status status = ORT(slot, a, b, c, d, e, f, g, h);                                      \
    if (!status && handle) handle_made(type, *handle, #name);                               \
    if (!status) tick_other();                                                              \
    return status;                                                                          \
  }
CREATORS(CREATOR)

#define RELEASER(type, slot)                 \
  static void release_##type(void *handle) { \
    handle_released(type, handle);           \
    ORT(slot, handle);                       \
  }
HANDLE_TYPES(RELEASER)

static Status on_bound_outputs(void *binding, void *allocator, void ***values, size_t *count) {
  Status status = ORT(GetBoundOutputValues, binding, allocator, values, count);
  for (size_t i = 0; !status && i < *count; i++) handle_made(OrtValue, (*values)[i], "GetBoundOutputValues");
  return status;
}

void wrap_handles(void) {
#define WRAP_CREATOR(name, slot, out, type) wrap(slot, on_##name);
#define WRAP_RELEASER(type, slot) wrap(slot, release_##type);
  CREATORS(WRAP_CREATOR)
  HANDLE_TYPES(WRAP_RELEASER)
  wrap(GetBoundOutputValues, on_bound_outputs);
}

// A count falls below zero if its handles come from a call that is not wrapped.
void report_handles(void) {
  long total = 0;
  for (int type = 0; type < TYPES; type++) {
    long count = live[type];
    if (count <= 0) continue;
    report("\"handles.%s\":%ld,", type_names[type], count);
    total += count;
  }
  report("\"handles\":%ld,", total);
}
