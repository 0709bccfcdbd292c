// Applies the column's settings to each new session, on a copy of its options, and reads its arena.
#include "probe.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ARENA_ALLOCATOR = 1, DEFAULT_MEMORY = 0 };

static atomic_long made;
static atomic_bool arena_used, pattern_used, lacked_arena;
static int64_t heap_at_first_session;
// OrtSessionOptions cannot be read back. Any but the latest with the feature turned off counts as having it.
static _Atomic Word without_arena, without_pattern;
// Inverted, as are the options above, so that a scan for lost blocks finds no pointer here.
static _Atomic Word sessions[64];
static long births[COUNT(sessions)];
// Options with custom operators, which a copy loses up to ORT 1.20. Once changed in place, they are one less.
static _Atomic Word with_operators[16];
static pthread_mutex_t sessions_lock = PTHREAD_MUTEX_INITIALIZER;

bool has_sessions(void) { return made; }

bool may_shrink_arena(void) { return arena_used && !lacked_arena; }

static void replace_session(Word old, Word new) {
  pthread_mutex_lock(&sessions_lock);
  size_t i = 0;
  while (i < COUNT(sessions) && sessions[i] != old) i++;
  if (i < COUNT(sessions)) births[i] = iterations_so_far() + 1, sessions[i] = new;
  pthread_mutex_unlock(&sessions_lock);
}

Word session_number(void *session) {
  for (size_t i = 0; i < COUNT(sessions); i++)
    if (sessions[i] == ~(Word)session) return i;
  return (Word)session;
}

long birth_of(void *session) {
  Word number = session_number(session);
  return number < COUNT(births) ? births[number] : 0;
}

static bool swap_operators(Word old, Word new) {
  for (size_t i = 0; i < COUNT(with_operators); i++)
    if (atomic_compare_exchange_strong(&with_operators[i], &(Word){old}, new)) return true;
  return false;
}

static Status on_AddCustomOpDomain(void *options, void *domain) {
  if (!swap_operators(~(Word)options, ~(Word)options)) swap_operators(0, ~(Word)options);
  return ORT(AddCustomOpDomain, options, domain);
}

static bool switched(const char *name, bool as_given, void *options, int enable, int disable) {
  const char *value = configured(name);
  if (value && options) succeeded(ORT(atoi(value) ? enable : disable, options));
  return value ? atoi(value) : as_given;
}

static void set_number(const char *name, int slot, void *options) {
  const char *value = configured(name);
  if (value) succeeded(ORT(slot, options, atoi(value)));
}

// The CPU's arena takes a strategy only if it is the environment's, shared by the sessions.
static void share_arena(void *env, void *options, int strategy) {
  void *place = NULL, *config = NULL;
  if (succeeded(ORT(CreateCpuMemoryInfo, ARENA_ALLOCATOR, DEFAULT_MEMORY, &place)) &&
      succeeded(ORT(CreateArenaCfg, 0, strategy, -1, -1, &config)))
    succeeded(ORT(CreateAndRegisterAllocator, env, place, config));  // it fails if there is one already
  ORT(ReleaseArenaCfg, config);
  ORT(ReleaseMemoryInfo, place);
  succeeded(ORT(AddSessionConfigEntry, options, "session.use_env_allocators", "1"));
}

// Returns NULL if there is nothing to change.
static void *with_settings(void *env, void *given) {
  void *options = NULL;
  Pair pairs[64];
  bool changes = configured_under("session.", pairs, 1) && !swap_operators(~(Word)given - 1, ~(Word)given - 1);
  if (changes && swap_operators(~(Word)given, ~(Word)given - 1))
    options = given;
  else if (changes)
    succeeded(given ? ORT(CloneSessionOptions, given, &options) : ORT(CreateSessionOptions, &options));
  bool has_arena = switched("session.enable_cpu_mem_arena", ~(Word)given != without_arena, options,
                            EnableCpuMemArena, DisableCpuMemArena);
  if (has_arena)
    arena_used = true;
  else
    lacked_arena = true;
  if (switched("session.enable_mem_pattern", ~(Word)given != without_pattern, options, EnableMemPattern,
               DisableMemPattern))
    pattern_used = true;
  if (!options) return NULL;
  set_number("session.intra_op_num_threads", SetIntraOpNumThreads, options);
  set_number("session.inter_op_num_threads", SetInterOpNumThreads, options);
  set_number("session.optimization_level", SetSessionGraphOptimizationLevel, options);
  for (size_t left = configured_under("session.entry.", pairs, COUNT(pairs)); left--;)
    succeeded(ORT(AddSessionConfigEntry, options, pairs[left].key, pairs[left].value));
  const char *strategy = configured("session.arena_strategy");
  if (strategy && has_arena) share_arena(env, options, atoi(strategy));
  return options;
}

static Status create_with(int slot, Word *arguments, int options_at, bool adds_providers) {
  Word a[6];
  memcpy(a, arguments, sizeof a);
  void *options = with_settings((void *)a[0], (void *)a[options_at]);
  bool is_copy = options && options != (void *)a[options_at];
  if (options) a[options_at] = (Word)options;
  if (options && adds_providers) add_providers(options);
  Status status = ORT(slot, a[0], a[1], a[2], a[3], a[4], a[5]);
  if (is_copy) ORT(ReleaseSessionOptions, options);
  return status;
}

static Status create(int slot, const char *name, Word *arguments, int options_at, int out_at) {
  attach();
  call_began();
  Status status = create_with(slot, arguments, options_at, true);
  if (status && configured("session.provider") &&
      strstr((const char *)ORT(GetErrorMessage, status), "already been registered")) {
    succeeded(status);  // the program had added the provider itself, by a call outside the table
    status = create_with(slot, arguments, options_at, false);
  }
  if (!status) {
    void *session = *(void **)arguments[out_at];
    Heap heap;
    if (!made++ && read_heap(&heap)) heap_at_first_session = heap.live;
    handle_made(OrtSession, session, name);
    note_policy((void *)arguments[0]);
    replace_session(0, ~(Word)session);
  }
  call_ended();
  tick(SESSION, 0);
  return status;
}

#define SESSION_CREATORS(X)                           \
  X(CreateSession, 2, 3)                              \
  X(CreateSessionFromArray, 3, 4)                     \
  X(CreateSessionWithPrepackedWeightsContainer, 2, 4) \
  X(CreateSessionFromArrayWithPrepackedWeightsContainer, 3, 5)
#define SESSION_CREATOR(name, options_at, out_at)                               \
  static Status on_##name(Word a, Word b, Word c, Word d, Word e, Word f) {     \
    return create(name, #name, (Word[]){a, b, c, d, e, f}, options_at, out_at); \
  }
SESSION_CREATORS(SESSION_CREATOR)

static void release_session(void *session) {
  if (session) replace_session(~(Word)session, 0);
  handle_released(OrtSession, session);
  ORT(ReleaseSession, session);
}

static void forget(_Atomic Word *latest, void *options) {
  Word expected = ~(Word)options;
  atomic_compare_exchange_strong(latest, &expected, 0);
}

static void release_options(void *options) {
  swap_operators(~(Word)options, 0);
  swap_operators(~(Word)options - 1, 0);
  forget(&without_arena, options);
  forget(&without_pattern, options);
  handle_released(OrtSessionOptions, options);
  ORT(ReleaseSessionOptions, options);
}

#define SWITCH(feature, enable, disable)           \
  static Status enable_##feature(void *options) {  \
    forget(&without_##feature, options);           \
    return ORT(enable, options);                   \
  }                                                \
  static Status disable_##feature(void *options) { \
    without_##feature = ~(Word)options;            \
    return ORT(disable, options);                  \
  }
SWITCH(arena, EnableCpuMemArena, DisableCpuMemArena)
SWITCH(pattern, EnableMemPattern, DisableMemPattern)

static void unlock_in_child(void) { pthread_mutex_init(&sessions_lock, NULL); }

void wrap_sessions(void) {
#define WRAP_SESSION_CREATOR(name, options_at, out_at) wrap(name, on_##name);
  SESSION_CREATORS(WRAP_SESSION_CREATOR)
  wrap(AddCustomOpDomain, on_AddCustomOpDomain);
  wrap(ReleaseSession, release_session);
  wrap(ReleaseSessionOptions, release_options);
  wrap(EnableCpuMemArena, enable_arena);
  wrap(DisableCpuMemArena, disable_arena);
  wrap(EnableMemPattern, enable_pattern);
  wrap(DisableMemPattern, disable_pattern);
  if (!made) pthread_atfork(NULL, NULL, unlock_in_child);
}

void report_sessions(void) {
  static const char *const truth[] = {"false", "true"};
  report("\"sessions\":%ld,\"arena_used\":%s,\"pattern_used\":%s,\"lacked_arena\":%s,", (long)made,
         truth[arena_used], truth[pattern_used], truth[lacked_arena]);
  if (heap_at_first_session) report("\"heap_at_first_session\":%lld,", (long long)heap_at_first_session);
}

static long long bytes_in_arena(void *session) {
  void *place = NULL, *allocator = NULL, *figures = NULL;
  long long bytes = 0;
  if (succeeded(ORT(CreateCpuMemoryInfo, ARENA_ALLOCATOR, DEFAULT_MEMORY, &place)) &&
      succeeded(ORT(CreateAllocator, session, place, &allocator)) &&
      succeeded(ORT(AllocatorGetStats, allocator, &figures))) {
    const char *in_use = (const char *)ORT(GetKeyValue, figures, "InUse");
    bytes = in_use ? atoll(in_use) : 0;
    ORT(ReleaseKeyValuePairs, figures);
  }
  if (allocator) ORT(ReleaseAllocator, allocator);
  ORT(ReleaseMemoryInfo, place);
  return bytes;
}

void report_arena(void) {
  if (!original[AllocatorGetStats] || !arena_used) return;
  long long total = 0;
  pthread_mutex_lock(&sessions_lock);
  for (size_t i = 0; i < COUNT(sessions); i++)
    total += sessions[i] ? bytes_in_arena((void *)~sessions[i]) : 0;
  pthread_mutex_unlock(&sessions_lock);
  report("\"arena\":%lld,", total);
}
