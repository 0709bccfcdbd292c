// A simulated CUDA device: one library that stands in for the driver, the runtime, cuBLAS, cuDNN and cuFFT.
// It is written from their public documentation. It hands out memory and handles, and runs no kernel.
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../native/cuda_calls.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define EXPORT __attribute__((visibility("default")))
typedef uintptr_t Word;
enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, NOT_SUPPORTED = 801 };
#define DEVICE_BYTES ((size_t)16 << 30)

// The caller clears the stack, so a function may leave out the arguments that it does not read.
#define ARGUMENTS \
  Word a0, Word a1, Word a2, Word a3, Word a4, Word a5, Word a6, Word a7, Word a8, Word a9, Word a10
#define SUCCEEDS(name) \
  EXPORT int name(void) { return SUCCESS; }
#define COMPUTES(name) \
  EXPORT int name(void) { return computed(); }
#define ANSWERS(name, position, type, value) \
  EXPORT int name(ARGUMENTS) { return *(type *)a##position = (value), SUCCESS; }

// What any handle points to. Each type uses the fields that are read back from it.
typedef struct {
  int data_type, rank, dims[8], mode;
  int gates, input_size, hidden_size;
  void *stream;
  bool is_capturing;
} Object;

int computed(void);  // called for each kernel
size_t free_device_bytes(void);
void *own_calloc(size_t size);
int make_object(void **out);
int unmodelled(const char *name);
