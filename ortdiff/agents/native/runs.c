// Wraps each way to run a session: counts the Run, its new outputs and the shapes of its inputs.
#include "probe.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { SHAPE_SLOTS = 1 << 19, MOST_AXES = 16, STEPS_A_DOUBLING = 8, FIRST_RUNS = 32, NEVER = 0xFF };

// For each hash of a Run's shapes, when it was last seen. It counts as ../python/shapes.py does.
static atomic_uchar shapes_seen_at[SHAPE_SLOTS];
static atomic_long filled_slots, returned_shapes, runs, failed_runs, succeeded_at;
static char latest_error[400];
static THREAD_LOCAL uint64_t bound_shapes;
static bool trims;
static const char *arenas_to_shrink;

static uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ (value + 0x632BE59BD9B4E019)) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 29;
}

static uint64_t with_shape(uint64_t hash, void *value) {
  int is_tensor = 0, has_value = 0;
  void *shape = NULL;
  size_t count = 0;
  int64_t sizes[MOST_AXES];
  if (!value || !succeeded(ORT(HasValue, value, &has_value)) || !has_value ||
      !succeeded(ORT(IsTensor, value, &is_tensor)) || !is_tensor ||
      !succeeded(ORT(GetTensorTypeAndShape, value, &shape)))
    return hash;
  if (succeeded(ORT(GetDimensionsCount, shape, &count)) && count <= MOST_AXES &&
      succeeded(ORT(GetDimensions, shape, sizes, count)))
    for (size_t i = 0; i < count; i++) hash = mixed(hash, sizes[i]);
  ORT(ReleaseTensorTypeAndShapeInfo, shape);
  return mixed(hash, count);
}

static void note_shapes(void *session, uint64_t hash, void **inputs, size_t count) {
  hash = mixed(hash, session_number(session));
  for (size_t i = 0; inputs && i < count; i++) hash = with_shape(hash, inputs[i]);
  int now = STEPS_A_DOUBLING * log2(1 + (double)runs / FIRST_RUNS);
  int before = atomic_exchange(&shapes_seen_at[hash % SHAPE_SLOTS], now);
  filled_slots += before == NEVER;
  returned_shapes += now - before > 1;
  ortdiff_new_shape(before == NEVER);
}

static void ask_to_shrink(void *options) {
  succeeded(ORT(AddRunConfigEntry, options, "memory.enable_memory_arena_shrinkage", arenas_to_shrink));
}

// Setting the entry again would log a warning, and is not safe while another thread runs with these options.
static void *shrinking(void *given) {
  static _Atomic(void *) own;
  if (given || !arenas_to_shrink || !may_shrink_arena()) return given;
  void *options = own;
  if (!options && succeeded(ORT(CreateRunOptions, &options))) {
    ask_to_shrink(options);
    own = options;
  }
  return options;
}

static Status on_CreateRunOptions(void **options) {
  Status status = ORT(CreateRunOptions, options);
  if (status) return status;
  handle_made(OrtRunOptions, *options, "CreateRunOptions");
  if (arenas_to_shrink && (may_shrink_arena() || !has_sessions())) ask_to_shrink(*options);
  tick_other();
  return NULL;
}

static void note_outcome(Status status) {
  long number = ++runs;
  failed_runs += status != NULL;
  if (status)
    strncpy(latest_error, (const char *)ORT(GetErrorMessage, status), sizeof latest_error - 1);
  else
    succeeded_at = number;
}

static Status ended(void *session, Status status) {
  ortdiff_new_shape(false);
  note_outcome(status);
  if (trims) trim_heap();
  call_ended();
  tick(RUN, birth_of(session));
  return status;
}

static Status on_Run(void *session, void *options, Word input_names, void **inputs, size_t input_count,
                     Word output_names, size_t output_count, void **outputs) {
  size_t count = outputs ? output_count : 0;
  bool is_new[count + 1];
  for (size_t i = 0; i < count; i++) is_new[i] = !outputs[i];
  call_began();
  note_shapes(session, 0, inputs, input_count);
  Status status = ORT(Run, session, shrinking(options), input_names, inputs, input_count, output_names,
                      output_count, outputs);
  for (size_t i = 0; i < count; i++)
    if (is_new[i]) handle_made(OrtValue, outputs[i], "Run");
  return ended(session, status);
}

static Status on_BindInput(void *binding, const char *name, void *value) {
  bound_shapes = with_shape(bound_shapes, value);
  return ORT(BindInput, binding, name, value);
}

static Status on_RunWithBinding(void *session, void *options, void *binding) {
  call_began();
  note_shapes(session, bound_shapes, NULL, 0);
  bound_shapes = 0;
  return ended(session, ORT(RunWithBinding, session, shrinking(options), binding));
}

typedef void (*Callback)(void *data, void **outputs, size_t count, Status status);
typedef struct {
  Callback callback;
  void *data;
  bool is_new[];
} Pending;

static void on_finished(void *data, void **outputs, size_t count, Status status) {
  Pending *pending = data, copy = *pending;
  for (size_t i = 0; outputs && i < count; i++)
    if (pending->is_new[i]) handle_made(OrtValue, outputs[i], "RunAsync");
  free(pending);
  note_outcome(status);
  call_ended();
  copy.callback(copy.data, outputs, count, status);
}

// It is counted before it starts: holding one of ORT's own threads would keep the other Runs from ending.
static Status on_RunAsync(void *session, void *options, Word input_names, void **inputs, size_t input_count,
                          Word output_names, size_t output_count, void **outputs, Callback callback,
                          void *data) {
  tick(RUN, birth_of(session));
  Pending *pending = callback && outputs ? malloc(sizeof *pending + output_count) : NULL;
  if (pending) {
    pending->callback = callback;
    pending->data = data;
    for (size_t i = 0; i < output_count; i++) pending->is_new[i] = !outputs[i];
    call_began();
  }
  note_shapes(session, 0, inputs, input_count);
  Status status = ORT(RunAsync, session, shrinking(options), input_names, inputs, input_count, output_names,
                      output_count, outputs, pending ? on_finished : callback, pending ? pending : data);
  ortdiff_new_shape(false);
  if (status && pending) {
    free(pending);
    note_outcome(status);
    call_ended();
  }
  return status;
}

void wrap_runs(void) {
  memset((void *)shapes_seen_at, NEVER, sizeof shapes_seen_at);  // now, so that it is resident from the start
  trims = configured("trim_after_step");
  arenas_to_shrink = configured("arenas_to_shrink");
  wrap(CreateRunOptions, on_CreateRunOptions);
  wrap(Run, on_Run);
  wrap(BindInput, on_BindInput);
  wrap(RunWithBinding, on_RunWithBinding);
  wrap(RunAsync, on_RunAsync);
}

// Linear counting.
void report_shapes(void) {
  long filled = filled_slots < SHAPE_SLOTS ? filled_slots : SHAPE_SLOTS - 1;
  report("\"shapes_returned\":%ld,", (long)returned_shapes);
  report("\"shapes\":%ld,", lround(-SHAPE_SLOTS * log(1 - (double)filled / SHAPE_SLOTS)));
}

void reset_runs(void) { runs = failed_runs = succeeded_at = 0; }

void report_runs(void) {
  report("\"runs\":%ld,\"failed_runs\":%ld,", (long)runs, (long)failed_runs);
  if (succeeded_at >= runs / 2 && 2 * failed_runs <= runs) return;
  report("\"caught_error\":[");
  report_text(latest_error);
  report(",\"\",false,null,null],");
}
