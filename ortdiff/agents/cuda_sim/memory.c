// Device memory is address space that cannot be touched, so it is in none of the host's figures.
// What is copied to it can be read back until the next kernel, and all of it is zeros from then on. So no
// shape or path depends on what happened to lie in a buffer.
#include "sim.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// The contents are kept by their address modulo this, which bounds the host memory that they take.
#define STORE_BYTES ((size_t)1 << 30)
#define NEIGHBOURS_BYTES ((size_t)1 << 16)  // that the kernel may map at one fault
enum { UNREGISTERED, HOST, DEVICE };        // CUDA's numbers for the types of memory
enum { pinned = HOST, device = DEVICE };

typedef struct {
  char *start;
  size_t size;
  int type;
} Block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks;
static size_t used_bytes;
static char *store;
static _Atomic bool has_contents;

// The probe's, if it is there: our records are not the program's heap.
EXPORT void ortdiff_own_blocks(int are_own) __attribute__((weak));
static void own_blocks(bool are_own) {
  if (ortdiff_own_blocks) ortdiff_own_blocks(are_own);
}

void *own_calloc(size_t size) {
  own_blocks(true);
  void *block = calloc(1, size);
  own_blocks(false);
  return block;
}

static int compare(const void *one, const void *other) {
  const Block *a = one, *b = other;
  return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

static Block *block_at(const void *address) {
  Block **found = tfind(&(Block){.start = (char *)address, .size = 1}, &blocks, compare);
  return found ? *found : NULL;
}

static int type_at(const void *address) {
  Block *block = block_at(address);
  return block ? block->type : UNREGISTERED;
}

static int allocate(void **out, size_t size, int type) {
  *out = NULL;
  if (!size) return SUCCESS;
  pthread_mutex_lock(&lock);
  char *start = type == DEVICE && size > DEVICE_BYTES - used_bytes
                    ? MAP_FAILED
                    : mmap(NULL, size, type == DEVICE ? PROT_NONE : PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Block *block = start == MAP_FAILED ? NULL : own_calloc(sizeof *block);
  if (block) {
    *block = (Block){*out = start, size, type};
    used_bytes += size * (type == DEVICE);
    own_blocks(true), tsearch(block, &blocks, compare), own_blocks(false);
  }
  pthread_mutex_unlock(&lock);
  return block ? SUCCESS : OUT_OF_MEMORY;
}

static int deallocate(void *start) {
  pthread_mutex_lock(&lock);
  Block *block = block_at(start);
  bool is_a_block = block && block->start == start;
  if (is_a_block) {
    tdelete(block, &blocks, compare);
    munmap(start, block->size);
    used_bytes -= block->size * (block->type == DEVICE);
    free(block);
  }
  pthread_mutex_unlock(&lock);
  return is_a_block || !start ? SUCCESS : INVALID_VALUE;
}

#define ALLOCATOR(name, type) \
  EXPORT int name(void **out, size_t size) { return allocate(out, size, type); }
#define DEALLOCATOR(name) \
  EXPORT int name(void *start) { return deallocate(start); }
CUDA_ALLOCATORS(ALLOCATOR)
CUDA_DEALLOCATORS(DEALLOCATOR)
SUCCEEDS(cudaHostRegister)
SUCCEEDS(cudaHostUnregister)
ANSWERS(cudaHostGetDevicePointer, 0, Word, a1)

size_t free_device_bytes(void) { return DEVICE_BYTES - used_bytes; }

EXPORT int cudaPointerGetAttributes(void *out, void *address) {
  struct {
    int type, device;
    void *on_device, *on_host;
  } *attributes = out;
  pthread_mutex_lock(&lock);
  int type = type_at(address);
  pthread_mutex_unlock(&lock);
  *attributes = (typeof(*attributes)){type, 0, type ? address : NULL, type == DEVICE ? NULL : address};
  return SUCCESS;
}

int computed(void) {
  if (!has_contents) return SUCCESS;
  pthread_mutex_lock(&lock);
  madvise(store, STORE_BYTES, MADV_REMOVE);
  has_contents = false;
  pthread_mutex_unlock(&lock);
  return SUCCESS;
}

// Where the bytes at an address are. `size` is cut to the end of the store.
static char *contents(const void *address, bool is_on_device, size_t *size) {
  size_t offset = (Word)address % STORE_BYTES;
  if (is_on_device && *size > STORE_BYTES - offset) *size = STORE_BYTES - offset;
  return is_on_device ? store + offset : (char *)address;
}

// The store is shared memory, so its pages leave the process's RSS and keep their contents.
static void let_go(const char *start, size_t size) {
  size_t first = (start - store) & -NEIGHBOURS_BYTES, end = (start - store) + size + 2 * NEIGHBOURS_BYTES;
  first -= first ? NEIGHBOURS_BYTES : 0;
  madvise(store + first, (end < STORE_BYTES ? end : STORE_BYTES) - first, MADV_DONTNEED);
}

// Without a source, it fills with `value`.
static int write_bytes(char *to, const char *from, int value, size_t size) {
  pthread_mutex_lock(&lock);
  bool to_device = type_at(to) == DEVICE, from_device = type_at(from) == DEVICE;
  if (from_device && !has_contents) from = NULL, from_device = false;
  if (to_device && !from && !value && !has_contents) size = 0;
  if (size && to_device && !store)
    store =
        mmap(NULL, STORE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (size_t done = 0, part; done < size && store != MAP_FAILED; done += part) {
    part = size - done < STORE_BYTES / 256 ? size - done : STORE_BYTES / 256;
    char *target = contents(to + done, to_device, &part);
    char *source = from ? contents(from + done, from_device, &part) : NULL;
    source ? memmove(target, source, part) : memset(target, value, part);
    if (to_device) let_go(target, part), has_contents = true;
    if (from_device) let_go(source, part);
  }
  pthread_mutex_unlock(&lock);
  return store == MAP_FAILED ? OUT_OF_MEMORY : SUCCESS;
}

EXPORT int cudaMemcpy(void *to, const void *from, size_t size) { return write_bytes(to, from, 0, size); }
EXPORT int cudaMemcpyAsync(void *to, const void *from, size_t size) { return write_bytes(to, from, 0, size); }
EXPORT int cudaMemset(void *to, int value, size_t size) { return write_bytes(to, NULL, value, size); }
EXPORT int cudaMemsetAsync(void *to, int value, size_t size) { return write_bytes(to, NULL, value, size); }
EXPORT int cudaMemcpyFromSymbol(void *to, const void *symbol, size_t size) {
  return write_bytes(to, NULL, 0, size);
}

// Between buffers of the device, a copy of rows is a kernel like any other.
EXPORT int cudaMemcpy2DAsync(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t width,
                             size_t height, int direction) {
  if (direction == 3) return computed();
  for (size_t row = 0; row < height; row++)
    write_bytes(to + row * to_pitch, from + row * from_pitch, 0, width);
  return SUCCESS;
}
COMPUTES(cudaMemset2DAsync)
