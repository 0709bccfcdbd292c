// Adds the column's providers to a session that lacks them, and notes those that the program adds itself.
#include "probe.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static char in_use[8][32];  // ORT's names, less "ExecutionProvider"
static atomic_size_t in_use_count;
static atomic_bool has_policy;
static char refusal[1000];  // more than the parent shows, which cuts it between words

static void note(const char *name) {
  char brief[sizeof *in_use];
  const char *suffix = strstr(name, "ExecutionProvider");
  snprintf(brief, sizeof brief, "%.*s", suffix ? (int)(suffix - name) : (int)sizeof brief - 1, name);
  if (!strcmp(brief, "CPU")) return;
  for (size_t i = 0; i < COUNT(in_use); i++)
    if (!strcasecmp(in_use[i], brief)) return;
  size_t next = in_use_count++;
  if (next < COUNT(in_use)) strcpy(in_use[next], brief);
}

#define PROVIDER_CALL(slot, name)                                   \
  static Status on_##slot(Word a, Word b, Word c, Word d, Word e) { \
    Status status = ORT(slot, a, b, c, d, e);                       \
    if (!status) note(name);                                        \
    return status;                                                  \
  }
PROVIDER_CALLS(PROVIDER_CALL)

static Status on_AppendDevices(Word options, Word env, void **devices, size_t count, Word keys, Word values,
                               Word option_count) {
  Status status = ORT(AppendDevices, options, env, devices, count, keys, values, option_count);
  if (!status && count) note((const char *)ORT(EpDevice_EpName, *devices));
  return status;
}

// ORT then chooses among the devices of the environment, and does not tell which.
void note_policy(void *env) {
  void **devices = NULL;
  size_t count = 0;
  if (!has_policy || !succeeded(ORT(GetEpDevices, env, &devices, &count))) return;
  for (size_t i = 0; i < count; i++) note((const char *)ORT(EpDevice_EpName, devices[i]));
}

static Status on_policy(Word options, Word policy) {
  has_policy = true;
  return ORT(SetEpSelectionPolicy, options, policy);
}

static Status on_delegate(Word options, Word delegate, Word state) {
  has_policy = true;
  return ORT(SetEpSelectionPolicyDelegate, options, delegate, state);
}

void wrap_providers(void) {
  wrap(AppendDevices, on_AppendDevices);
  wrap(SetEpSelectionPolicy, on_policy);
  wrap(SetEpSelectionPolicyDelegate, on_delegate);
#define WRAP_PROVIDER_CALL(slot, name) wrap(slot, on_##slot);
  PROVIDER_CALLS(WRAP_PROVIDER_CALL)
}

static Status add_with_own_options(void *options, const int slots[4], const char **keys, const char **values,
                                   size_t count) {
  void *own = NULL;
  Status status = ORT(slots[0], &own);
  if (!status) status = ORT(slots[1], own, keys, values, count);
  if (!status) status = ORT(slots[2], options, own);
  if (own) ORT(slots[3], own);
  return status;
}

static Status add(void *options, const char *name) {
  static const int cuda[] = {CreateCUDAProviderOptions, UpdateCUDAProviderOptions, AppendCUDA_V2,
                             ReleaseCUDAProviderOptions};
  static const int tensorrt[] = {CreateTensorRTProviderOptions, UpdateTensorRTProviderOptions,
                                 AppendTensorRT_V2, ReleaseTensorRTProviderOptions};
  char prefix[80];
  Pair pairs[32];
  const char *keys[COUNT(pairs)], *values[COUNT(pairs)];
  snprintf(prefix, sizeof prefix, "option.%s.", name);
  size_t count = configured_under(prefix, pairs, COUNT(pairs));
  for (size_t i = 0; i < count; i++) {
    keys[i] = pairs[i].key;
    values[i] = pairs[i].value;
  }
  if (!strcmp(name, "CUDA")) return add_with_own_options(options, cuda, keys, values, count);
  if (!strcmp(name, "Tensorrt")) return add_with_own_options(options, tensorrt, keys, values, count);
  if (!strcmp(name, "OpenVINO") && original[AppendOpenVINO_V2])
    return ORT(AppendOpenVINO_V2, options, keys, values, count);
  return ORT(AppendProviderByName, options, strcmp(name, "WebGpu") ? name : "WebGPU", keys, values, count);
}

void add_providers(void *options) {
  Pair wanted[4];
  size_t count = configured_under("session.provider", wanted, COUNT(wanted));
  for (size_t i = 0; i < count; i++) {
    Status status = add(options, wanted[i].value);
    if (status) snprintf(refusal, sizeof refusal, "%s", (const char *)ORT(GetErrorMessage, status));
    if (succeeded(status)) note(wanted[i].value);
  }
}

void report_providers(void) {
  report("\"providers\":[");
  for (size_t i = 0; i < COUNT(in_use) && *in_use[i]; i++) {
    char name[64];
    snprintf(name, sizeof name, "%.31sExecutionProvider", in_use[i]);
    report_text(name);
    report(",");
  }
  report("\"CPUExecutionProvider\"],");
  if (!*refusal) return;
  report("\"provider_error\":");
  report_text(refusal);
  report(",");
}
