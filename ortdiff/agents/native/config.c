// What ortdiff asks of the probe: lines of NAME=VALUE in one environment variable.
#include "probe.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static Pair lines[128];
static size_t line_count;

static void parse(void) {
  const char *given = getenv("ORTDIFF_PROBE");
  char *rest = given ? strdup(given) : NULL, *value;
  while ((value = strsep(&rest, "\n")) && line_count < COUNT(lines)) {
    char *key = strsep(&value, "=");
    if (value) lines[line_count++] = (Pair){key, value};
  }
}

size_t configured_under(const char *prefix, Pair *pairs, size_t most) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, parse);
  size_t found = 0, length = strlen(prefix);
  for (size_t i = 0; i < line_count && found < most; i++)
    if (!strncmp(lines[i].key, prefix, length))
      pairs[found++] = (Pair){lines[i].key + length, lines[i].value};
  return found;
}

const char *configured(const char *name) {
  configured_under(name, NULL, 0);
  for (size_t left = line_count; left--;)
    if (!strcmp(lines[left].key, name)) return lines[left].value;
  return NULL;
}
