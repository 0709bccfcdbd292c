// Connects to ortdiff, and answers its requests on a thread of its own.
#include "probe.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

int64_t garbage_bytes, settling_ns;
static atomic_bool has_tried;
static int channel = -1;
static ino_t channel_inode;
static char reply[8192];
static size_t reply_length;

// A program may close every descriptor, and then open a file of its own under our number.
static bool is_connected(void) {
  struct stat found;
  return channel >= 0 && !fstat(channel, &found) && S_ISSOCK(found.st_mode) && found.st_ino == channel_inode;
}

static void send_all(const char *text, size_t length) {
  for (ssize_t sent; length && is_connected(); text += sent, length -= sent)
    if ((sent = send(channel, text, length, MSG_NOSIGNAL)) < 0) {
      if (errno != EINTR) return;
      sent = 0;
    }
}

void say_held(void) { send_all("held\n", 5); }

static void flush(void) {
  send_all(reply, reply_length);
  reply_length = 0;
}

void report(const char *format, ...) {
  va_list arguments;
  if (reply_length > sizeof reply / 2) flush();
  va_start(arguments, format);
  reply_length += vsnprintf(reply + reply_length, sizeof reply - reply_length, format, arguments);
  va_end(arguments);
}

void report_text(const char *text) {
  report("\"");
  for (const unsigned char *c = (const void *)text; *c; c++)
    report(*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
  report("\"");
}

static void report_memory(bool collects, bool trims) {
  Heap before, heap, managed;
  int64_t own = 0;
  if (collects && runtime && runtime->collect) {
    read_heap(&before);
    if (runtime->collect(&managed, &own))
      report("\"%s_heap\":%lld,\"managed_free\":%lld,", runtime->name, (long long)managed.live,
             (long long)managed.free);
    if (read_heap(&heap) && before.live > heap.live) garbage_bytes += before.live - heap.live;
  }
  report_arena();
  if (read_heap(&heap)) {
    int64_t mapped = strcmp(allocator_name(), "glibc") ? 0 : private_mappings();
    report("\"heap\":%lld,\"heap_free\":%lld,", (long long)(heap.live - own), (long long)(heap.free + own));
    if (mapped) report("\"mapped_outside\":%lld,", (long long)(mapped - heap.live - heap.free));
  }
  if (trims) trim_heap();
}

static void checkpoint(bool collects, bool trims) {
  hold();
  report("[{");
  report_memory(collects, trims);
  report_handles();
  report_shapes();
  const char *counts = ortdiff_cuda_counts();
  if (*counts) flush(), send_all(counts, strlen(counts));
  report("\"garbage\":%lld},0,%llde-9]", (long long)garbage_bytes, (long long)settling_ns);
  settling_ns = 0;
}

static void report_seen(void) {
  report("{\"allocator\":\"%s\",", allocator_name());
  report("\"requests\":%ld,", ortdiff_requests());
  report_sites();
  report_sessions();
  report_providers();
  report_runs();
  if (runtime) report("\"runtime\":\"%s\",", runtime->name);
  report("\"version\":");
  report_text(ort_version);
  report("}");
}

static void answer(const char *request) {
  char name[32] = "", first[8] = "", second[8] = "";
  long steps, milliseconds;
  if (sscanf(request, "[\"resume\", [%ld, %ld, %7[a-z]", &steps, &milliseconds, first) == 3) {
    resume(steps, milliseconds, *first == 't');
    return;
  }
  sscanf(request, "[\"%31[a-z_]\", [%7[a-z], %7[a-z]", name, first, second);
  report("[");
  if (!strcmp(name, "checkpoint"))
    checkpoint(*first == 't', *second == 't');
  else if (!strcmp(name, "is_in_a_call"))
    report("%s", is_in_a_call() ? "true" : "false");
  else if (!strcmp(name, "traced_blocks"))
    report_trace();
  else
    report("null");
  if (!strcmp(name, "start_tracing")) start_tracing();
  report(",null,");
  report_seen();
  report("]\n");
  flush();
}

static void *serve(void *unused) {
  char requests[512], *end;
  ortdiff_own_blocks(true);
  size_t length = 0;
  for (ssize_t got;
       is_connected() && (got = recv(channel, requests + length, sizeof requests - length, 0));) {
    if (got < 0 && errno != EINTR) break;
    for (length += got > 0 ? got : 0; (end = memchr(requests, '\n', length));) {
      *end++ = 0;
      answer(requests);
      memmove(requests, end, length -= end - requests);
    }
  }
  resume(-1, -1, false);
  return unused;
}

// The child connects afresh at its own first call of ORT.
static void detach_in_child(void) {
  if (is_connected()) close(channel);
  channel = -1;
  reply_length = 0;
  has_tried = false;
  reset_gate();
  reset_runs();
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, detach_in_child); }

// A signal handler may call it. The configuration has been parsed by then.
int connect_to_hub(const long *numbers, size_t count) {
  if (!configured("port")) return -1;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  address.sin_port = htons(atoi(configured("port")));
  char line[160];
  int length = snprintf(line, sizeof line, "%.64s", configured("token"));
  for (size_t i = 0; i < count; i++) length += snprintf(line + length, 24, " %ld", numbers[i]);
  line[length++] = '\n';
  int made = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (!connect(made, (struct sockaddr *)&address, sizeof address) && send(made, line, length, MSG_NOSIGNAL) > 0)
    return made;
  close(made);
  return -1;
}

static bool open_channel(void) {
  struct stat made;
  channel = connect_to_hub(&(long){getpid()}, 1);
  if (channel < 0 || fstat(channel, &made)) return false;
  channel_inode = made.st_ino;
  return true;
}

// Signals are for the program's own threads, but for the faults, which a JVM raises on purpose.
static bool start_serving(void) {
  sigset_t blocked, before;
  pthread_t thread;
  sigfillset(&blocked);
  const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  for (size_t i = 0; i < COUNT(faults); i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  bool has_started = !pthread_create(&thread, NULL, serve, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return has_started && !pthread_detach(thread);
}

void attach(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (has_tried || atomic_exchange(&has_tried, true)) return;
  int error = errno;
  pthread_once(&once, watch_forks);
  find_runtime();
  watch_endings();
  if (configured("no_huge_pages")) prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  if (configured("holds")) hold_first_iteration();
  if (!open_channel() || !start_serving()) {
    shutdown(channel, SHUT_RDWR);
    resume(-1, -1, false);
  }
  errno = error;
}
