import java.io.BufferedWriter;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.*;
import org.netbeans.lib.profiler.heap.*;

/**
 * Writes the objects of a heap dump as lines of "ID SIZE REFERENCE...", with NetBeans' reader of dumps.
 * A reference is an ID, or CLASS.FIELD=ID. Object 0 is the root. No value of any field is written.
 */
public class HeapGraph {
  public static void main(String[] arguments) throws Exception {
    Heap heap = HeapFactory.createHeap(new File(arguments[0]));
    Map<Instance, List<Instance>> ofThreads = threadLocals(heap);
    try (BufferedWriter out = Files.newBufferedWriter(Paths.get(arguments[1]))) {
      out.write("0 0");
      for (Object each : heap.getAllClasses()) {
        for (Object value : ((JavaClass) each).getStaticFieldValues()) write(out, (FieldValue) value);
      }
      for (Object root : heap.getGCRoots()) write(out, frameOf((GCRoot) root), ((GCRoot) root).getInstance());
      for (Object each : (Iterable<?>) heap::getAllInstancesIterator) {
        Instance object = (Instance) each;
        out.write("\n" + object.getInstanceId() + " " + object.getSize());
        for (Instance value : ofThreads.getOrDefault(object, Collections.emptyList())) write(out, "", value);
        if (object instanceof ObjectArrayInstance) {
          for (Object item : ((ObjectArrayInstance) object).getValues()) write(out, "", (Instance) item);
        } else {
          for (Object value : object.getFieldValues()) write(out, (FieldValue) value);
        }
      }
    }
  }

  /** The values of each ThreadLocal. Only their threads refer to them, and those have no name in the code. */
  static Map<Instance, List<Instance>> threadLocals(Heap heap) {
    Map<Instance, List<Instance>> values = new HashMap<>();
    JavaClass entries = heap.getJavaClassByName("java.lang.ThreadLocal$ThreadLocalMap$Entry");
    for (Object each : entries == null ? Collections.emptyList() : entries.getInstances()) {
      Instance entry = (Instance) each, local = (Instance) entry.getValueOfField("referent");
      values.computeIfAbsent(local, key -> new ArrayList<>()).add((Instance) entry.getValueOfField("value"));
    }
    return values;
  }

  /** A dump has no names for local variables, so their method stands in. */
  static String frameOf(GCRoot root) {
    if (!(root instanceof JavaFrameGCRoot)) return "";
    JavaFrameGCRoot local = (JavaFrameGCRoot) root;
    StackTraceElement[] stack = local.getThreadGCRoot().getStackTrace();
    int depth = local.getFrameNumber();
    boolean isKnown = stack != null && depth >= 0 && depth < stack.length;
    return isKnown ? stack[depth].getClassName() + "." + stack[depth].getMethodName() + "()=" : "";
  }

  static void write(BufferedWriter out, FieldValue value) throws Exception {
    if (!(value instanceof ObjectFieldValue)) return;
    String name = value.getField().getDeclaringClass().getName() + "." + value.getField().getName();
    if (name.contains("<") || name.equals("java.lang.ref.Reference.referent")) return;
    write(out, name.startsWith("java.") ? "" : name + "=", ((ObjectFieldValue) value).getInstance());
  }

  static void write(BufferedWriter out, String label, Instance target) throws Exception {
    if (target != null) out.write(" " + label + target.getInstanceId());
  }
}
