// Counts iterations, and holds the target's threads just after one, so that a checkpoint is quiet.
#include "probe.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

// Finding a site is slow, so once it is known, only one Run in a prime number is looked at.
enum { MOST_CALLS_IN_A_LOOP = 64, STRIDE = 13 };
// Other calls of ORT in a row, after which they are the loop: before any Run, after one, and at most.
enum { FEW_OTHERS = 16, MANY_OTHERS = 256, MOST_OTHERS = 4096 };
#define MILLISECOND 1000000LL
#define LEAST_PATIENCE (1000 * MILLISECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static atomic_long in_flight;
static long iterations, due_at = LONG_MAX, overdue, held_threads, job_number, jobs_left;
static int64_t due_ns = INT64_MAX, latest_ns, longest_gap_ns;
static bool is_holding, settles, has_settled, has_threads;
static Word site;
static long newest_site_at = 1, noted_at;
static atomic_long others, others_at_tick, most_others = FEW_OTHERS;
static _Atomic Word other_site;
static THREAD_LOCAL bool is_inside;  // a signal handler may make a Run
static pthread_t latest_thread;
static void (*job)(void);

int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

void call_began(void) { in_flight++; }

void call_ended(void) { in_flight--; }

bool is_in_a_call(void) { return in_flight > 0; }

long iterations_so_far(void) { return iterations; }

void hold_first_iteration(void) { due_at = 1; }

// Holding at one place in the loop keeps what a single pass allocates out of the samples.
static bool is_in_phase(Kind kind, Word place) {
  Word here = place * KINDS + kind + 1;
  long done = iterations - newest_site_at + 1;
  long patience = done / 4 < MOST_CALLS_IN_A_LOOP ? done / 4 : MOST_CALLS_IN_A_LOOP;
  bool in_phase = site ? here == site || overdue >= patience : kind == RUN || done > 1;
  overdue = in_phase ? 0 : overdue + 1;
  if (in_phase) site = here;
  return in_phase;
}

static Word note(Kind kind, long birth) {
  Word place = site_here();
  if (note_site(kind, place, iterations, kind == RUN ? iterations - noted_at : 1, birth)) {
    // It may begin a phase, which needs checkpoints of its own.
    newest_site_at = iterations;
    site = 0;
    if (due_at != LONG_MAX) due_at = 0;
  }
  noted_at = iterations;
  return place;
}

static void wait_while_held(void) {
  long jobs_seen = job_number;
  for (held_threads++; is_holding;) {
    if (jobs_seen == job_number) {
      pthread_cond_wait(&changed, &lock);
      continue;
    }
    jobs_seen = job_number;
    pthread_mutex_unlock(&lock);
    job();
    pthread_mutex_lock(&lock);
    jobs_left--;
    pthread_cond_broadcast(&changed);
  }
  held_threads--;
}

// Only one place ticks, so that an iteration is a turn of the loop.
void tick_other(void) {
  if (in_flight || is_inside || ++others <= most_others) return;
  attach();
  Word here = site_here() + 1;
  if (other_site && here != other_site && others <= others_at_tick + most_others) return;
  other_site = here;
  others_at_tick = others;
  tick(OTHER, 0);
}

void tick(Kind kind, long birth) {
  attach();
  if (kind != OTHER) {
    long least = 4 * others < MOST_OTHERS ? 4 * others : MOST_OTHERS;
    if (kind == RUN && least < MANY_OTHERS) least = MANY_OTHERS;
    if (least > most_others) most_others = least;
    others = other_site = 0;
  }
  if (is_inside || tick_in_python(kind)) return;
  is_inside = true;
  int cancellation;  // a thread that was cancelled while it waits would keep the lock
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  pthread_mutex_lock(&lock);
  int64_t now = now_ns();
  if (latest_ns && now - latest_ns > longest_gap_ns) longest_gap_ns = now - latest_ns;
  has_threads |= iterations && !pthread_equal(latest_thread, pthread_self());
  latest_ns = now;
  latest_thread = pthread_self();
  iterations++;
  bool is_looked_at = kind != RUN || is_holding || now >= due_ns || iterations >= due_at ||
                      iterations < newest_site_at + MOST_CALLS_IN_A_LOOP || iterations % STRIDE == 0;
  Word place = is_looked_at ? note(kind, birth) : 0;
  bool is_late = now >= due_ns, was_settled = has_settled || !settles;
  bool must_settle = !is_holding && !was_settled && (is_late || iterations + 1 >= due_at);
  if (!is_holding && was_settled && (is_late || iterations >= due_at) && is_in_phase(kind, place)) {
    is_holding = true;
    say_held();
  }
  has_settled = must_settle;
  wait_while_held();
  pthread_mutex_unlock(&lock);
  if (must_settle) runtime->settle();
  pthread_setcancelstate(cancellation, NULL);
  is_inside = false;
}

void report_sites(void) {
  pthread_mutex_lock(&lock);
  report("\"iterations\":%ld,", iterations);
  list_sites();
  pthread_mutex_unlock(&lock);
}

// A negative limit is none.
void resume(long steps, long milliseconds, bool cleans_up) {
  pthread_mutex_lock(&lock);
  latest_ns = now_ns();
  due_at = steps < 0 ? LONG_MAX : iterations + steps;
  due_ns = milliseconds < 0 ? INT64_MAX : latest_ns + milliseconds * MILLISECOND;
  settles = cleans_up && runtime && runtime->settle;
  has_settled = true;  // by the checkpoint's own collection
  is_holding = false;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
}

static void rest(void) { nanosleep(&(struct timespec){0, MILLISECOND / 2}, NULL); }

// Waits for the calls under way, though not for ever: one of them may be waiting for a thread that is held.
void hold(void) {
  pthread_mutex_lock(&lock);
  is_holding = true;
  int64_t deadline = now_ns() + LEAST_PATIENCE + 3 * longest_gap_ns;
  int quiet_rests = has_threads ? 4 : 0;  // for the threads that are between two calls
  pthread_mutex_unlock(&lock);
  for (int quiet = 0; (in_flight > 0 || quiet < quiet_rests) && now_ns() < deadline; rest())
    quiet = in_flight > 0 ? 0 : quiet + 1;
}

void run_on_held_threads(void (*wanted)(void)) {
  pthread_mutex_lock(&lock);
  job = wanted;
  jobs_left = held_threads;
  job_number++;
  pthread_cond_broadcast(&changed);
  while (jobs_left) pthread_cond_wait(&changed, &lock);
  pthread_mutex_unlock(&lock);
}

// In the child of a fork, where the other threads are gone.
void reset_gate(void) {
  pthread_mutex_init(&lock, NULL);
  pthread_cond_init(&changed, NULL);
  in_flight = iterations = overdue = held_threads = jobs_left = 0;
  due_at = LONG_MAX;
  due_ns = INT64_MAX;
  site = noted_at = 0;
  newest_site_at = 1;
  reset_sites();
  is_holding = settles = has_threads = false;
}
