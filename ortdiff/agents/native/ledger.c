// The ledger: the size, the caller and the epoch of birth of each live block of glibc's malloc.
// ortdiff reads it from outside, at a fixed address, and sets the epoch: see system/ledger/blocks.py.
// It takes no lock, so threads and `fork` need no care, and it keeps nothing in the blocks themselves.
#include "probe.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define ADDRESS ((void *)0x200000000000)
#define MAGIC 0x6F72746C65646731
#define RELAXED memory_order_relaxed
// Two blocks start at least 32 bytes apart. A page of entries stands for a span of 16 KiB of addresses.
enum { GRAIN_BITS = 5, SPAN_BITS = 14, ENTRIES = 1 << (SPAN_BITS - GRAIN_BITS) };
enum { PAGES = 1 << 17, SLOTS_FOR_PAGES = 1 << 20, CALLERS = 1 << 14, MOST_PROBES = 64 };
// The fields of an entry, from its lowest bit. Caller 0 stands for all that the table has no room for.
enum { UPPER_HALF_AT = 0, NEW_SHAPE_AT = 1, EPOCH_AT = 2, CALLER_AT = 14, SIZE_AT = 28 };
enum { AGENTS_CALLER = 1, LINK_BYTES = 32 };

typedef _Atomic uint64_t Cell;
static struct {
  Cell magic, epoch, pages, has_overflowed;
  Cell callers[CALLERS], spans[PAGES];
  _Atomic uint16_t changed_in[PAGES];  // an epoch, so that a reading can pass over the other pages
  _Atomic uint32_t page_of_slot[SLOTS_FOR_PAGES];
  _Alignas(4096) Cell entries[PAGES][ENTRIES];  // page 0 stands for none
} *ledger;

static struct {
  void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
  void *(*memalign)(size_t, size_t), *(*aligned_alloc)(size_t, size_t);
  int (*posix_memalign)(void **, size_t, size_t);
  void (*free)(void *);
} next;
static bool gets_frees;
static THREAD_LOCAL bool is_agents_thread;
THREAD_LOCAL bool has_new_shape;

EXPORT void ortdiff_own_blocks(int are_own) { is_agents_thread = are_own; }

EXPORT void ortdiff_new_shape(int is_new) { has_new_shape = is_new; }

static void *library_of(void *address) {
  Dl_info found;
  return dladdr(address, &found) ? found.dli_fbase : NULL;
}

// Another allocator may come after the probe, or before it, as a part of the program.
static bool is_glibcs_malloc(void) {
  CALL((Entry)dlsym(RTLD_DEFAULT, "free"), NULL);
  return gets_frees && library_of(next.malloc) == library_of(dlsym(RTLD_NEXT, "gnu_get_libc_version"));
}

// Its address space would count against a limit of the program's.
static bool has_room(void) {
  struct rlimit space, data;
  return !getrlimit(RLIMIT_AS, &space) && !getrlimit(RLIMIT_DATA, &data) && space.rlim_cur == RLIM_INFINITY &&
         data.rlim_cur == RLIM_INFINITY;
}

// At the first allocation, which comes before any second thread. An older dlsym allocates, and can do
// without.
static bool start(void) {
  static bool is_starting;
  if (is_starting) return false;
  is_starting = true;
#define FIND(name) next.name = (typeof(next.name))dlsym(RTLD_NEXT, #name)
  FIND(calloc), FIND(realloc), FIND(memalign), FIND(aligned_alloc), FIND(posix_memalign), FIND(malloc),
      FIND(free);
  bool is_wanted = getenv("ORTDIFF_LEDGER") && is_glibcs_malloc() && has_room();
  dlerror();
  if (!is_wanted) return true;
  void *made = mmap(ADDRESS, sizeof *ledger, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (made == ADDRESS) {
    madvise(made, sizeof *ledger, MADV_NOHUGEPAGE);
    madvise(made, sizeof *ledger, MADV_DONTDUMP);
    ledger = made;
    ledger->magic = MAGIC;
  } else if (made != MAP_FAILED) {
    munmap(made, sizeof *ledger);
  }
  return true;
}
#define IS_READY (__builtin_expect(next.free != NULL, 1) || start())

static uint64_t scattered(uint64_t value) { return value * 0x9E3779B97F4A7C15 >> 40; }

static uint64_t number_of(Word caller) {
  for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
    uint64_t number = (scattered(caller) + probe) % CALLERS;
    if (number <= AGENTS_CALLER) continue;
    uint64_t found = atomic_load_explicit(&ledger->callers[number], RELAXED);
    if (!found && atomic_compare_exchange_strong(&ledger->callers[number], &found, caller)) return number;
    if (found == caller) return number;
  }
  return 0;
}

static uint32_t new_page(uint64_t span, _Atomic uint32_t *slot) {
  uint64_t page = ledger->pages < PAGES ? ++ledger->pages : PAGES;
  if (page >= PAGES) return 0;
  uint32_t found = 0;
  ledger->spans[page] = span;
  ledger->entries[page][0] = 0;  // so that it is resident, as ortdiff takes it to be
  return atomic_compare_exchange_strong(slot, &found, page) ? page : found;
}

// Neighbouring spans have neighbouring slots, so that few pages of those are touched.
static Cell *entry_of(void *block, bool makes_it) {
  uint64_t span = (Word)block >> SPAN_BITS;
  for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
    _Atomic uint32_t *slot =
        &ledger->page_of_slot[(span + probe * (scattered(span >> 12) | 1)) % SLOTS_FOR_PAGES];
    uint32_t page = atomic_load_explicit(slot, memory_order_acquire);
    if (!page && !(makes_it && (page = new_page(span, slot)))) break;
    if (atomic_load_explicit(&ledger->spans[page], RELAXED) != span) continue;
    uint16_t epoch = atomic_load_explicit(&ledger->epoch, RELAXED);
    if (atomic_load_explicit(&ledger->changed_in[page], RELAXED) < epoch) ledger->changed_in[page] = epoch;
    return &ledger->entries[page][((Word)block >> GRAIN_BITS) % ENTRIES];
  }
  if (makes_it) ledger->has_overflowed = true;
  return NULL;
}

static void *entered(void *block, size_t size, void *caller) {
  trace_block(block);
  Cell *entry = ledger && block ? entry_of(block, true) : NULL;
  if (!entry) return block;
  uint64_t number = is_agents_thread ? AGENTS_CALLER : number_of((Word)caller);
  uint64_t fields = (uint64_t)(size ? size : 1) << SIZE_AT | number << CALLER_AT |
                    atomic_load_explicit(&ledger->epoch, RELAXED) << EPOCH_AT |
                    has_new_shape << NEW_SHAPE_AT | ((Word)block >> (GRAIN_BITS - 1) & 1) << UPPER_HALF_AT;
  atomic_store_explicit(entry, fields, RELAXED);
  return block;
}

// Before the block is freed, since another thread may then get its address. Returns the size that it had.
static size_t strike_out(void *block) {
  forget_block(block);
  Cell *entry = ledger && block ? entry_of(block, false) : NULL;
  uint64_t fields = entry ? atomic_load_explicit(entry, RELAXED) : 0;
  if (fields) atomic_store_explicit(entry, 0, RELAXED);
  return fields >> SIZE_AT;
}

// A new block starts with the links of malloc's free lists, which would seem to hold its lost neighbours.
static void *without_links(size_t size) {
  void *block = next.malloc(size);
  return ledger && block ? memset(block, 0, size < LINK_BYTES ? size : LINK_BYTES) : block;
}

EXPORT void *malloc(size_t size) { return IS_READY ? entered(without_links(size), size, CALLER) : NULL; }

EXPORT void *calloc(size_t count, size_t size) {
  return IS_READY ? entered(next.calloc(count, size), count * size, CALLER) : NULL;
}

EXPORT void *realloc(void *block, size_t size) {
  if (!IS_READY) return NULL;
  size_t before = strike_out(block);
  void *moved = next.realloc(block, size);
  if (!moved && size && before) entered(block, before, CALLER);
  return entered(moved, size, CALLER);
}

EXPORT void *memalign(size_t alignment, size_t size) {
  return IS_READY ? entered(next.memalign(alignment, size), size, CALLER) : NULL;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
  return IS_READY ? entered(next.aligned_alloc(alignment, size), size, CALLER) : NULL;
}

EXPORT int posix_memalign(void **out, size_t alignment, size_t size) {
  int error = IS_READY ? next.posix_memalign(out, alignment, size) : -1;
  if (!error) entered(*out, size, CALLER);
  return error;
}

EXPORT void free(void *block) {
  if (!gets_frees) gets_frees = true;
  if (!block || !IS_READY) return;
  strike_out(block);
  next.free(block);
}

// C++'s operators too, or all their blocks would have one caller, in libstdc++. That library still handles
// a failure, by the program's handler or an exception.
static void *for_cpp(size_t size, size_t alignment, void *caller, const char *name, const void *nothrow) {
  void *block;
  if (ledger)
    block = entered(alignment ? next.memalign(alignment, size) : without_links(size), size, caller);
  else
    block = alignment ? memalign(alignment, size) : malloc(size);
  if (block) return block;
  void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  Entry usual = (Entry)dlsym(library ? library : RTLD_NEXT, name);
  if (!usual && !nothrow) abort();
  return !usual ? NULL : alignment ? CALL(usual, size, alignment, nothrow) : CALL(usual, size, nothrow);
}

#define NEW(name, alignment, nothrow, ...) \
  EXPORT void *name(size_t size, ##__VA_ARGS__) { return for_cpp(size, alignment, CALLER, #name, nothrow); }
#define DELETE(name) \
  EXPORT void name(void *block) { free(block); }
#define OPERATORS(new, delete)                                                               \
  NEW(new, 0, NULL)                                                                          \
  NEW(new##RKSt9nothrow_t, 0, tag, const void *tag)                                          \
  NEW(new##St11align_val_t, alignment, NULL, size_t alignment)                               \
  NEW(new##St11align_val_tRKSt9nothrow_t, alignment, tag, size_t alignment, const void *tag) \
  DELETE(delete) DELETE(delete##m) DELETE(delete##St11align_val_t) DELETE(delete##mSt11align_val_t)
OPERATORS(_Znwm, _ZdlPv)
OPERATORS(_Znam, _ZdaPv)
