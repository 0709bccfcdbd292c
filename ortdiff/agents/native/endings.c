// Tells the hub how the process ends. Its parent may start another in its place, and nobody else would tell.
#include "probe.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_watched;

// As `wait` would give it, with a signal as a negative number.
static void tell(long status) {
  long numbers[] = {getpid(), status, iterations_so_far()};
  if (is_watched) close(connect_to_hub(numbers, COUNT(numbers)));
}

static void on_signal(int number) {
  tell(-number);
  raise(number);
}

static void at_exit(int status, void *unused) {
  (void)unused;
  tell(status & 0xFF);
}

// As a forked worker ends.
EXPORT void _exit(int status) {
  at_exit(status, NULL);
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
