// Finds out whether the process has a garbage collector, and which.
#include "probe.h"

#include <link.h>
#include <string.h>

const Runtime *runtime;
static const Runtime go = {.name = "go"}, dotnet = {.name = "dotnet"};

static int look_at(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size, (void)unused;
  if (strstr(object->dlpi_name, "libcoreclr.so")) runtime = &dotnet;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    const char *at = (const char *)(object->dlpi_addr + segment->p_vaddr), *end = at + segment->p_memsz;
    size_t padding = segment->p_align == 8 ? 7 : 3;
    while (segment->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) < end) {
      const ElfW(Nhdr) *note = (const void *)at;
      if (note->n_namesz == 4 && !strcmp(at + sizeof *note, "Go")) runtime = &go;
      at += (((sizeof *note + note->n_namesz + padding) & ~padding) + note->n_descsz + padding) & ~padding;
    }
  }
  return runtime != NULL;
}

void find_runtime(void) {
  if (!runtime) runtime = find_node();
  if (!runtime) runtime = find_jvm();
  if (!runtime) dl_iterate_phdr(look_at, NULL);
}
