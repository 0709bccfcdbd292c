// Forces a collection in a JVM, reads the Java heap, and names Java's frames.
#include "probe.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

// Positions in the function tables of JavaVM, JNIEnv and jvmtiEnv.
enum { GET_ENV = 6, ATTACH_AS_DAEMON = 7 };
enum {
  FIND_CLASS = 6,
  EXCEPTION_CLEAR = 17,
  GET_METHOD = 33,
  CALL_LONG = 52,
  GET_STATIC_METHOD = 113,
  CALL_STATIC_OBJECT = 114,
  CALL_STATIC_BOOLEAN = 117
};
enum {
  DEALLOCATE = 46,
  CLASS_SIGNATURE = 47,
  METHOD_NAME = 63,
  METHOD_CLASS = 64,
  STACK_TRACE = 103,
  FORCE_GC = 107
};
enum { JVMTI_VERSION = 0x30010000, MOST_FRAMES = 16 };

typedef Entry **Interface;
#define INVOKE(interface, index, ...) CALL((*(interface))[index], interface, __VA_ARGS__)
// The functions that call a Java method are variadic.
#define CALL_JAVA(index, target, method) \
  ((Word (*)(Interface, void *, void *, ...))(void *)(*jni)[index])(jni, target, method)

static Interface vm, jni, jvmti;
static void *runtime_object, *total_memory, *free_memory, *reference_class, *wait_for_references;

static void *looked_up(void *found) {
  INVOKE(jni, EXCEPTION_CLEAR, 0);
  return found;
}

// Only the probe's own thread calls Java, so its local references last.
static bool attach_to_vm(void) {
  if (jni) return runtime_object && total_memory && free_memory;
  if ((int)(Word)INVOKE(vm, ATTACH_AS_DAEMON, &jni, NULL)) return false;
  void *class = looked_up(INVOKE(jni, FIND_CLASS, "java/lang/Runtime"));
  if (!class) return false;
  void *get = looked_up(INVOKE(jni, GET_STATIC_METHOD, class, "getRuntime", "()Ljava/lang/Runtime;"));
  runtime_object = get ? looked_up((void *)CALL_JAVA(CALL_STATIC_OBJECT, class, get)) : NULL;
  total_memory = looked_up(INVOKE(jni, GET_METHOD, class, "totalMemory", "()J"));
  free_memory = looked_up(INVOKE(jni, GET_METHOD, class, "freeMemory", "()J"));
  if ((reference_class = looked_up(INVOKE(jni, FIND_CLASS, "java/lang/ref/Reference"))))
    wait_for_references =
        looked_up(INVOKE(jni, GET_STATIC_METHOD, reference_class, "waitForReferenceProcessing", "()Z"));
  return attach_to_vm();
}

// Direct buffers are freed by another thread after a collection, and their wrappers by the next collection.
static bool collect(Heap *heap, int64_t *own_bytes) {
  *own_bytes = 0;  // HotSpot does not tell
  if (!attach_to_vm()) return false;
  INVOKE(jvmti, FORCE_GC, 0);
  while (wait_for_references && (uint8_t)CALL_JAVA(CALL_STATIC_BOOLEAN, reference_class, wait_for_references))
    continue;
  INVOKE(jni, EXCEPTION_CLEAR, 0);
  INVOKE(jvmti, FORCE_GC, 0);
  int64_t unused = CALL_JAVA(CALL_LONG, runtime_object, free_memory);
  INVOKE(jni, EXCEPTION_CLEAR, 0);
  *heap = (Heap){(int64_t)CALL_JAVA(CALL_LONG, runtime_object, total_memory) - unused, unused};
  INVOKE(jni, EXCEPTION_CLEAR, 0);
  return true;
}

const Runtime *find_jvm(void) {
  static const Runtime jvm = {"java", collect, NULL};
  void *library = dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD);
  Entry created = library ? (Entry)dlsym(library, "JNI_GetCreatedJavaVMs") : NULL;
  int count = 0;
  dlerror();
  if (created) CALL(created, &vm, 1, &count);
  return count && !(int)(Word)INVOKE(vm, GET_ENV, &jvmti, JVMTI_VERSION) ? &jvm : NULL;
}

typedef struct {
  void *method;
  int64_t location;
} JavaFrame;

static size_t read_stack(JavaFrame *frames, size_t most) {
  int count = 0;
  return !jvmti || (int)(Word)INVOKE(jvmti, STACK_TRACE, NULL, 0, most, frames, &count) ? 0 : count;
}

size_t java_stack(void **methods, size_t most) {
  JavaFrame frames[MOST_FRAMES];
  size_t count = read_stack(frames, most < MOST_FRAMES ? most : MOST_FRAMES);
  for (size_t i = 0; i < count; i++) methods[i] = frames[i].method;
  return count;
}

Word java_site(void) {
  JavaFrame frames[MOST_FRAMES];
  Word hash = 0;
  for (size_t left = read_stack(frames, MOST_FRAMES); left--;) hash = hash * 31 + frames[left].location;
  return hash;
}

// As "Lcom/example/App;main".
void report_java_method(void *method) {
  void *class = NULL;
  char *name = NULL, *signature = NULL, text[400] = "";
  if (attach_to_vm() && !(int)(Word)INVOKE(jvmti, METHOD_NAME, method, &name, NULL, NULL) &&
      !(int)(Word)INVOKE(jvmti, METHOD_CLASS, method, &class) &&
      !(int)(Word)INVOKE(jvmti, CLASS_SIGNATURE, class, &signature, NULL))
    snprintf(text, sizeof text, "%s%s", signature, name);
  INVOKE(jvmti, DEALLOCATE, name);
  INVOKE(jvmti, DEALLOCATE, signature);
  report_text(text);
}
