// For `explain`: remembers the stack that made each live handle and block. That is slow, so it is
// built only with -DTRACE, and never runs in a process that gives a verdict.
#include "probe.h"

#ifndef TRACE
void trace_handle(Type type, void *handle, const char *call) { (void)type, (void)handle, (void)call; }
void forget_handle(void *handle) { (void)handle; }
void start_tracing(void) {}
void report_trace(void) { report("[]"); }
#else
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

enum { DEPTH = 24, JAVA_DEPTH = 12, STACKS = 1 << 16, BUCKETS = 1 << 20, RECORDS = 1 << 24 };

typedef struct {
  void *frames[DEPTH], *methods[JAVA_DEPTH];
  const char *type, *call;  // of a handle; NULL for a block
} Origin;
typedef struct {
  Origin origin;
  int64_t bytes, count;
} Stack;
typedef struct {
  Word key;
  size_t bytes;
  uint32_t stack, next;
} Record;
// Number 0 stands for none.
static struct {
  Stack stacks[STACKS];
  uint32_t buckets[BUCKETS], stack_of_hash[2 * STACKS];
  Record records[RECORDS];
  uint32_t stack_count, record_count, free_records;
} *volatile all;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL bool is_inside;

static uint32_t *bucket_of(Word key) { return &all->buckets[key * 0x9E3779B97F4A7C15 >> 44]; }

static uint32_t stack_of(const Origin *origin) {
  uint64_t hash = 0;
  for (size_t i = 0; i < sizeof *origin / sizeof(Word); i++)
    hash = (hash ^ ((const Word *)origin)[i]) * 0x100000001B3;
  for (hash >>= 20;; hash++) {
    uint32_t *number = &all->stack_of_hash[hash % COUNT(all->stack_of_hash)];
    if (!*number && all->stack_count + 1 < STACKS)
      all->stacks[ *number = ++all->stack_count].origin = *origin;
    if (!*number || !memcmp(&all->stacks[*number].origin, origin, sizeof *origin)) return *number;
  }
}

static void remember(Word key, size_t bytes, const char *type, const char *call) {
  if (!all || is_inside) return;
  is_inside = true;
  Origin origin = {.type = type, .call = call};
  backtrace(origin.frames, DEPTH);
  if (type) java_stack(origin.methods, JAVA_DEPTH);
  pthread_mutex_lock(&lock);
  uint32_t stack = stack_of(&origin), number = all->free_records;
  if (number)
    all->free_records = all->records[number].next;
  else if (all->record_count + 1 < RECORDS)
    number = ++all->record_count;
  if (number) {
    all->records[number] = (Record){key, bytes, stack, *bucket_of(key)};
    *bucket_of(key) = number;
    all->stacks[stack].bytes += bytes;
    all->stacks[stack].count++;
  }
  pthread_mutex_unlock(&lock);
  is_inside = false;
}

static void forget(Word key) {
  if (!all) return;
  pthread_mutex_lock(&lock);
  uint32_t *link = bucket_of(key);
  while (*link && all->records[*link].key != key) link = &all->records[*link].next;
  if (*link) {
    uint32_t number = *link;
    Record *record = &all->records[number];
    all->stacks[record->stack].bytes -= record->bytes;
    all->stacks[record->stack].count--;
    *link = record->next;
    record->next = all->free_records;
    all->free_records = number;
  }
  pthread_mutex_unlock(&lock);
}

// A handle has the address of a block, so its key is one more.
void trace_handle(Type type, void *handle, const char *call) {
  remember((Word)handle + 1, 0, type_names[type], call);
}

void forget_handle(void *handle) { forget((Word)handle + 1); }

static void stop_in_child(void) { all = NULL; }

void start_tracing(void) {
  void *first[1];
  backtrace(first, 1);  // which loads the unwinder
  void *memory =
      mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  pthread_atfork(NULL, NULL, stop_in_child);
  if (memory == MAP_FAILED) return;
  pthread_mutex_lock(&lock);
  if (all) munmap(all, sizeof *all);
  all = memory;
  pthread_mutex_unlock(&lock);
}

// A file and the address in it. The main program's file has no name.
static void report_frame(void *address) {
  Dl_info info;
  struct link_map *object = NULL;
  bool is_in_a_file = dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) && object;
  report("[");
  if (is_in_a_file)
    report_text(object->l_name);
  else
    report("null");
  report(",%lld]", is_in_a_file ? (long long)((Word)address - object->l_addr - 1) : 0);
}

void report_trace(void) {
  const char *separator = "";
  is_inside = true;
  report("[");
  for (uint32_t i = 1; all && i <= all->stack_count; i++) {
    const Stack *stack = &all->stacks[i];
    const Origin *origin = &stack->origin;
    if (stack->count <= 0) continue;
    report("%s[%lld,%lld,", separator, (long long)stack->count, (long long)stack->bytes);
    report(origin->type ? "\"%s\",\"%s\",[" : "null,null,[", origin->type, origin->call);
    for (int j = 0; j < DEPTH && origin->frames[j]; j++) {
      if (j) report(",");
      report_frame(origin->frames[j]);
    }
    report("],[");
    for (int j = 0; j < JAVA_DEPTH && origin->methods[j]; j++) {
      if (j) report(",");
      report_java_method(origin->methods[j]);
    }
    report("]]");
    separator = ",";
  }
  report("]");
  is_inside = false;
}

void trace_block(void *block) {
  if (block && all) remember((Word)block, malloc_usable_size(block) + sizeof(size_t), NULL, NULL);
}

void forget_block(void *block) {
  if (block) forget((Word)block);
}
#endif
