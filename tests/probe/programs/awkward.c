// awkward LIBRARY KIND [BYTES]: an endless loop over dense.onnx that does what could trip the probe up, and
// loses BYTES in each Run. It calls ORT's table by position, so that it needs no header.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define ORT(slot, ...) ((void *(*)())api[slot])(__VA_ARGS__)
#define IS(name) (!strcmp(argv[2], name))

static sem_t finished;
static pid_t main_thread;

static void on_finished(void *data, void **outputs, size_t count, void *status) {
  if (status) abort();
  sem_post(&finished);
}

static void on_alarm(int number) {
  if (gettid() != main_thread) abort();
}

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW | (IS("deep") ? RTLD_DEEPBIND : 0));
  if (IS("reloads") && !dlclose(library)) library = dlopen(argv[1], RTLD_NOW);
  void **(*base)(void) = dlsym(library, "OrtGetApiBase");
  void **api = ((void **(*)(unsigned))base()[0])(16), *env, *options, *session, *cpu, *volatile kept;
  main_thread = gettid();
  ORT(3, 4, "awkward", &env);
  ORT(10, &options);
  ORT(24, options, IS("async") ? 2 : 1);
  if (ORT(7, env, "dense.onnx", options, &session)) return 1;
  ORT(69, 1, 0, &cpu);
  sem_init(&finished, 0, 0);
  if (IS("signals")) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  }
  float data[128] = {0};
  int64_t shape[] = {1, 128};
  const char *input = IS("fails") ? "nameless" : "x", *output = "y";
  for (long n = 0;; n++) {
    void *x, *y = NULL, *status;
    ORT(49, cpu, data, sizeof data, shape, 2L, 1, &x);
    if (IS("async")) {
      status = ORT(260, session, NULL, &input, &x, 1L, &output, 1L, &y, on_finished, NULL);
      while (!status && sem_wait(&finished)) continue;
    } else {
      status = ORT(9, session, NULL, &input, &x, 1L, &output, 1L, &y);
    }
    if (status && !IS("fails")) return 2;
    ORT(93, status);
    ORT(96, x);
    ORT(96, y);
    if (argc > 3) kept = memset(malloc(atoi(argv[3])), 1, atoi(argv[3]));
    if (IS("execs") && n == 3) argv[2] = "plain", execv(argv[0], argv);
    if (IS("forks") && n % 50 == 0) {
      if (!fork()) execlp("true", "true", NULL);
      wait(NULL);
    }
    if (IS("dislikes_preloads") && getenv("LD_PRELOAD") && n == 100) abort();
    if (IS("closes_descriptors") && n == 100) {
      for (int descriptor = 3; descriptor < 64; descriptor++) close(descriptor);
      for (int left = 8; left--;) open("mine", O_WRONLY | O_CREAT, 0600);
    }
  }
}
