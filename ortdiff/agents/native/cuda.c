// Counts what a program takes from NVIDIA's libraries and has not given back, by the place that called.
// It stands in front of the real ones or the simulated ones alike. It is built only with -DCUDA.
#include "probe.h"

#ifndef CUDA
EXPORT const char *ortdiff_cuda_counts(void) { return ""; }
#else
#include <ctype.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_calls.h"

enum { UNKNOWN_ERROR = 999, MOST_PLACES = 1024 };
typedef enum { TAKES_BYTES, PINS_BYTES, MAKES_HANDLE, MAKES_NUMBER, RELEASES, RELEASES_NUMBER } Effect;
typedef struct {
  const char *name, *type;
  Effect effect;
  int out;
  void *wrapper;
  Entry looked_up;  // what dlsym found, when it gave the wrapper in its place
} Function;
typedef struct {
  const Function *function;
  void *caller;
  Entry real;
  char where[96];
  int64_t live[2];  // by whether it was made in a Run on new shapes
} Place;
typedef struct {
  Word key;
  bool is_number, has_new_shape;
  int64_t amount;
  Place *place;
} Thing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Place places[MOST_PLACES];
static _Atomic size_t place_count;
static void *things;
static int64_t device_bytes, peak_bytes;
static THREAD_LOCAL bool is_inside;  // what a counted call takes for itself is a part of its handle

static void *real_dlsym(void *handle, const char *name);

static Entry in_scope_of(const char *path, const Function *function) {
  void *library = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  void *found = library ? real_dlsym(library, function->name) : NULL;
  if (library) dlclose(library);
  return found == function->wrapper ? NULL : (Entry)found;
}

static Entry for_caller(void *caller, const Function *function) {
  Dl_info found;
  return dladdr(caller, &found) && found.dli_fname ? in_scope_of(found.dli_fname, function) : NULL;
}

// ORT loads its provider, and so NVIDIA's libraries, outside the global scope that RTLD_NEXT searches. After
// a tail call the seeming caller is another library, so those that called before are tried, and then all.
static Entry real_of(const Function *function, void *caller) {
  Entry real = for_caller(caller, function);
  if (!real) real = function->looked_up;
  if (!real) real = (Entry)real_dlsym(RTLD_NEXT, function->name);
  for (size_t left = place_count; left && !real;) real = for_caller(places[--left].caller, function);
  for (struct link_map *each = _r_debug.r_map; each && !real; each = each->l_next)
    real = in_scope_of(each->l_name, function);
  dlerror();
  return real;
}

static Place found_place(const Function *function, void *caller) {
  Place place = {.function = function, .caller = caller, .real = real_of(function, caller), .where = "?"};
  Dl_info found;
  if (!dladdr(caller, &found) || !found.dli_fname) return place;
  snprintf(place.where, sizeof place.where, "%.70s+%#tx", basename(found.dli_fname),
           (char *)caller - (char *)found.dli_fbase);
  for (char *c = place.where; *c; c++) *c = isalnum(*c) || strchr("+-.", *c) ? *c : '_';
  return place;
}

// Once the table is nearly full, a new caller counts as an earlier one of the same function.
static Place *known_place(const Function *function, void *caller) {
  for (size_t i = 0; i < place_count; i++)
    if (places[i].function == function && (places[i].caller == caller || place_count > MOST_PLACES * 7 / 8))
      return &places[i];
  return NULL;
}

static Place *place_of(const Function *function, void *caller) {
  pthread_mutex_lock(&lock);
  Place *place = known_place(function, caller);
  pthread_mutex_unlock(&lock);
  if (place) return place;
  Place found = found_place(function, caller);  // without our lock, since the loader has its own
  pthread_mutex_lock(&lock);
  if (!(place = known_place(function, caller)) && found.real)
    *(place = &places[place_count]) = found, place_count++;
  pthread_mutex_unlock(&lock);
  return place;
}

static int compare(const void *one, const void *other) {
  const Thing *a = one, *b = other;
  return a->is_number != b->is_number ? a->is_number - b->is_number : (a->key > b->key) - (a->key < b->key);
}

static void add(const Thing *thing, int sign) {
  thing->place->live[thing->has_new_shape] += sign * thing->amount;
  if (!strcmp(thing->place->function->type, "device")) device_bytes += sign * thing->amount;
  if (device_bytes > peak_bytes) peak_bytes = device_bytes;
}

// Strikes out whatever had that key, which for a new thing was released by a call that is not counted.
static void replace(Thing thing) {
  pthread_mutex_lock(&lock);
  ortdiff_own_blocks(true);
  Thing **found = tfind(&thing, &things, compare), *old = found ? *found : NULL, *made;
  if (old) add(old, -1), tdelete(old, &things, compare), free(old);
  if (thing.place && (made = malloc(sizeof *made)) && (*made = thing, tsearch(made, &things, compare)))
    add(made, 1);
  ortdiff_own_blocks(false);
  pthread_mutex_unlock(&lock);
}

static int counted(const Function *function, void *caller, const Word *a) {
  Place *place = place_of(function, caller);
  if (!place) return UNKNOWN_ERROR;
  Effect effect = function->effect;
  bool is_nested = is_inside, is_number = effect == MAKES_NUMBER || effect == RELEASES_NUMBER;
  // Before the release, since another thread may then get the same address.
  if (effect >= RELEASES && !is_nested)
    replace((Thing){.key = is_number ? (unsigned)a[0] : a[0], .is_number = is_number});
  is_inside = true;
  int status = (int)(Word)CALL(place->real, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
  is_inside = is_nested;
  Word out = a[function->out];
  if (status || effect >= RELEASES || is_nested || !out) return status;
  Word key = effect == PINS_BYTES ? out : is_number ? *(unsigned *)out : *(Word *)out;
  if (key || is_number)
    replace((Thing){key, is_number, has_new_shape, effect <= PINS_BYTES ? (int64_t)a[1] : 1, place});
  return status;
}

#define EACH_FUNCTION                                   \
  CUDA_ALLOCATORS(ALLOCATOR)                            \
  CUDA_CREATORS(CREATOR)                                \
  CUDA_DEALLOCATORS(RELEASER)                           \
  CUDA_DESTROYERS(RELEASER)                             \
  ALLOCATOR(cudaMallocManaged, device)                  \
  FUNCTION(cudaHostRegister, "pinned", PINS_BYTES, 0)   \
  RELEASER(cudaHostUnregister)                          \
  CREATOR(cudaStreamEndCapture, 1, cudaGraph_t)         \
  FUNCTION(cufftCreate, "cufftHandle", MAKES_NUMBER, 0) \
  FUNCTION(cufftDestroy, NULL, RELEASES_NUMBER, 0)
#define ALLOCATOR(name, type) FUNCTION(name, #type, TAKES_BYTES, 0)
#define CREATOR(name, out, type) FUNCTION(name, #type, MAKES_HANDLE, out)
#define RELEASER(name) FUNCTION(name, NULL, RELEASES, 0)

#define FUNCTION(name, type, effect, out)                                                \
  static Function of_##name;                                                             \
  static int on_##name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) { \
    return counted(&of_##name, CALLER, (Word[]){a, b, c, d, e, f, g, h});                \
  }                                                                                      \
  static Function of_##name = {#name, type, effect, out, on_##name, NULL};               \
  EXPORT int name(Word, Word, Word, Word, Word, Word, Word, Word) __attribute__((alias("on_" #name)));
EACH_FUNCTION
#undef FUNCTION
#define FUNCTION(name, ...) &of_##name,
static Function *const functions[] = {EACH_FUNCTION};

static void *(*next_dlsym)(void *, const char *);

static __attribute__((noinline)) void find_dlsym(void) {
  next_dlsym = (typeof(next_dlsym))dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  if (!next_dlsym) next_dlsym = (typeof(next_dlsym))dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");  // on AArch64
}

static void *real_dlsym(void *handle, const char *name) {
  if (!next_dlsym) find_dlsym();
  void *volatile found = next_dlsym(handle, name);  // so that this library is the caller
  return found;
}

static __attribute__((noinline)) void *in_front_of(void *handle, const char *name) {
  void *real = real_dlsym(handle, name);
  for (size_t i = 0; real && i < COUNT(functions); i++)
    if (!strcmp(functions[i]->name, name) && real != functions[i]->wrapper) {
      functions[i]->looked_up = (Entry)real;
      return functions[i]->wrapper;
    }
  return real;
}

// From 1.28, ORT finds cuDNN and cuFFT so. What RTLD_NEXT means depends on the caller, so the last call must
// compile to a jump, as it does at -O2.
EXPORT void *dlsym(void *handle, const char *name) {
  if (handle != RTLD_NEXT && handle != RTLD_DEFAULT && !strncmp(name, "cu", 2))
    return in_front_of(handle, name);
  if (!next_dlsym) find_dlsym();
  return next_dlsym(handle, name);
}

// The members of a JSON object, each with a comma. Their names are explained in model/signals.py.
EXPORT const char *ortdiff_cuda_counts(void) {
  static char text[2 * MOST_PLACES * 240];
  char *end = text;
  *end = 0;
  pthread_mutex_lock(&lock);
  if (place_count)
    end += sprintf(end, "\"cuda_device\":%lld,\"cuda_peak\":%lld,", (long long)device_bytes,
                   (long long)peak_bytes);
  for (Place *place = places; place < places + place_count; place++)
    for (int is_new = 0; is_new < 2; is_new++)
      if (place->live[is_new])
        end += sprintf(end, "\"cuda %s %s %s %d\":%lld,", place->function->type, place->function->name,
                       place->where, is_new, (long long)place->live[is_new]);
  pthread_mutex_unlock(&lock);
  return text;
}
#endif
