// Notes from where a program ticks, and when, so that its phases can be told apart. The gate's lock guards it.
#include "probe.h"

#include <execinfo.h>

enum { SITE_DEPTH = 16, PAGE_OFFSET = 0xFFF };

static struct {
  Word place;
  Kind kind;
  long first, last, calls, oldest, newest;
} sites[64];
static size_t site_count;

// The same in every start of a program, wherever its libraries are loaded. Only the JVM tells where its own
// code is; the native stack of another runtime changes as it compiles.
Word site_here(void) {
  void *frames[SITE_DEPTH];
  Word hash = java_site();
  for (int left = runtime ? 0 : backtrace(frames, SITE_DEPTH); left--;)
    hash = hash * 31 + ((Word)frames[left] & PAGE_OFFSET);
  return hash & INT32_MAX;
}

bool note_site(Kind kind, Word place, long iteration, long calls, long birth) {
  size_t i = 0;
  while (i < site_count && (sites[i].place != place || sites[i].kind != kind)) i++;
  if (i == COUNT(sites)) return false;
  bool is_new = i == site_count;
  if (is_new) sites[site_count++] = (typeof(*sites)){place, kind, iteration, 0, 0, birth, birth};
  sites[i].last = iteration;
  sites[i].calls += is_new ? 1 : calls;
  if (birth < sites[i].oldest) sites[i].oldest = birth;
  if (birth > sites[i].newest) sites[i].newest = birth;
  return is_new;
}

void list_sites(void) {
  report("\"sites\":[");
  for (size_t i = 0; i < site_count; i++)
    report("%s[[%lu],0,%d,%ld,%ld,%ld,[%ld,%ld]]", i ? "," : "", (unsigned long)sites[i].place, sites[i].kind,
           sites[i].first, sites[i].last, sites[i].calls, sites[i].oldest, sites[i].newest);
  report("],");
}

void reset_sites(void) { site_count = 0; }
