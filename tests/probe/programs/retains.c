// Frees ever larger blocks, which malloc does not give back. With an argument, it leaks instead.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  void *volatile block = malloc(30 << 20);
  free(block);  // which raises the thresholds for mmap and for a trim, unless the first is fixed
  for (size_t n = 1;; n++) {
    size_t size = argc > 1 ? 16 << 10 : (256 << 10) + (16 << 10) * n;
    block = memset(malloc(size), 1, size);
    if (argc == 1) free(block);
    printf("done %zu\n", n);
    fflush(stdout);
    usleep(20000);
  }
}
