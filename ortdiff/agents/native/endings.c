// Tells the hub how the process ends. Its parent may start another in its place, and nobody else would tell.
#include "probe.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_WAIT_MS = 5000 };

static bool is_watched;

// As `wait` would give it, with a signal as a negative number.
static void tell(long status, bool waits) {
  long numbers[] = {getpid(), status, iterations_so_far(), waits};
  int hub = is_watched ? connect_to_hub(numbers, COUNT(numbers)) : -1;
  if (hub < 0) return;
  if (waits) poll(&(struct pollfd){.fd = hub, .events = POLLIN}, 1, MOST_WAIT_MS);
  close(hub);
}

static void on_signal(int number) {
  tell(-number, false);
  raise(number);
}

// It waits until the hub has looked for lost blocks.
static void at_exit(int status, void *unused) {
  (void)unused;
  tell(status & 0xFF, iterations_so_far() > 0);
}

// As a forked worker ends.
EXPORT void _exit(int status) {
  tell(status & 0xFF, false);
  for (;;) syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status) { _exit(status); }

// Only the signals for which the program has no handler.
static void watch(void) {
  const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTERM};
  for (size_t i = 0; i < COUNT(fatal); i++) {
    struct sigaction current, ours = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    if (!sigaction(fatal[i], NULL, &current) && current.sa_handler == SIG_DFL)
      sigaction(fatal[i], &ours, NULL);
  }
  on_exit(at_exit, NULL);
  is_watched = true;
}

void watch_endings(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch);
}
