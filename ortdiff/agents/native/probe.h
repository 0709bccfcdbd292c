// The probe: a preloaded library that wraps entries of ORT's table of functions, OrtApi.
// It needs no header of ORT, V8 or the JVM, so that one build serves every release.
// It speaks the protocol of `Agent` in ../protocol.py.
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))  // the other models call malloc
#define CALLER __builtin_return_address(0)
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Every entry that we call takes only integers and pointers, and the caller clears the stack. So one type
// with spare arguments fits them all, on x86-64 and on AArch64.
typedef uintptr_t Word;
typedef void *Status;  // an OrtStatus; NULL is success
typedef Status (*Entry)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
#define CALL_(entry, a, b, c, d, e, f, g, h, i, j, ...)                                                      \
  (entry)((Word)(a), (Word)(b), (Word)(c), (Word)(d), (Word)(e), (Word)(f), (Word)(g), (Word)(h), (Word)(i), \
          (Word)(j))
#define CALL(entry, ...) CALL_(entry, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
#define ORT(slot, ...) CALL(original[slot], __VA_ARGS__)

#include "slots.h"

// api.c
extern Entry original[SLOTS];  // NULL where this release has no such entry
extern char ort_version[32];
void wrap(int slot, void *wrapper);
bool succeeded(Status status);  // releases it

// config.c
typedef struct {
  const char *key, *value;
} Pair;
const char *configured(const char *name);  // NULL if it is not set
size_t configured_under(const char *prefix, Pair *pairs, size_t most);

// handles.c
typedef enum {
#define AS_ENUM(type, release) type,
  HANDLE_TYPES(AS_ENUM) TYPES
} Type;
extern const char *const type_names[TYPES];
void wrap_handles(void);
void handle_made(Type type, void *handle, const char *call);
void handle_released(Type type, void *handle);
void report_handles(void);

// sessions.c, providers.c and runs.c
void wrap_sessions(void);
void report_sessions(void);
void report_arena(void);
bool has_sessions(void);
Word session_number(void *session);  // the lowest that was free, or past 64 sessions its address
long birth_of(void *session);
bool may_shrink_arena(void);
void wrap_providers(void);
void note_policy(void *env);
void add_providers(void *options);
void report_providers(void);
void wrap_runs(void);
void report_runs(void);
void reset_runs(void);
void report_shapes(void);

// gate.c
void call_began(void);
void call_ended(void);
typedef enum { RUN, SESSION, OTHER, KINDS } Kind;
void tick(Kind kind, long birth);  // the thread may be held here. `birth` is the iteration that made the session.
void tick_other(void);
void hold_first_iteration(void);
void resume(long steps, long milliseconds, bool cleans_up);
void hold(void);
void run_on_held_threads(void (*job)(void));
long iterations_so_far(void);
bool is_in_a_call(void);
void reset_gate(void);
void report_sites(void);
int64_t now_ns(void);

// sites.c
Word site_here(void);
bool note_site(Kind kind, Word place, long iteration, long calls, long birth);  // whether it is a new one
void list_sites(void);
void reset_sites(void);

// python.c
bool tick_in_python(Kind kind);  // false if the process has no agent in Python

// endings.c
void watch_endings(void);

// heap.c
typedef struct {
  int64_t live, free;
} Heap;
const char *allocator_name(void);
bool read_heap(Heap *heap);
void trim_heap(void);
int64_t private_mappings(void);

// runtime.c, node.c and jvm.c
typedef struct {
  const char *name;
  // Reads the managed heap, and how much of malloc's the runtime uses as scratch. NULL if it cannot.
  bool (*collect)(Heap *heap, int64_t *own_bytes);
  void (*settle)(void);  // called one iteration before a checkpoint, on the target's thread
} Runtime;
extern const Runtime *runtime;  // NULL without a garbage collector
void find_runtime(void);
const Runtime *find_node(void);
const Runtime *find_jvm(void);
size_t java_stack(void **methods, size_t most);
Word java_site(void);
void report_java_method(void *method);

// serve.c
void attach(void);
int connect_to_hub(const long *numbers, size_t count);  // sends the token and those; -1 if it cannot
void say_held(void);
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));
void report_text(const char *text);  // as a JSON string
extern int64_t garbage_bytes, settling_ns;

// ledger.c
EXPORT void ortdiff_own_blocks(int are_own);  // whether what this thread allocates is not the program's
EXPORT void ortdiff_new_shape(int is_new);     // whether this thread is in a Run on shapes that are new
extern THREAD_LOCAL bool has_new_shape;

// cuda.c
EXPORT const char *ortdiff_cuda_counts(void);

// requests.c
EXPORT long ortdiff_requests(void);

// trace.c, which does nothing unless built with -DTRACE
void trace_handle(Type type, void *handle, const char *call);
void forget_handle(void *handle);
void start_tracing(void);
void report_trace(void);
#ifdef TRACE
void trace_block(void *block);
void forget_block(void *block);
#else
#define trace_block(block) (void)0
#define forget_block(block) (void)0
#endif
