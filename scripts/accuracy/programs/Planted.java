// Planted KIND BYTES ENTRIES SLEEP_US: a silent, endless loop over dense.onnx, with one behaviour planted.
import ai.onnxruntime.*;
import java.nio.ByteBuffer;
import java.util.*;

public class Planted {
  static final OrtEnvironment ENV = OrtEnvironment.getEnvironment();
  static final Deque<Object> KEPT = new LinkedList<>();
  static Object garbage;

  static OrtSession open() throws OrtException {
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1);
      return ENV.createSession("dense.onnx", options);
    }
  }

  public static void main(String[] args) throws Exception {
    String kind = args[0];
    int bytes = Integer.parseInt(args[1]), entries = Integer.parseInt(args[2]), sleepUs = Integer.parseInt(args[3]);
    OrtSession shared = open();
    Random random = new Random(bytes);
    while (true) {
      OrtSession session = kind.equals("session_churn") ? open() : shared;
      OnnxTensor x = OnnxTensor.createTensor(ENV, new float[kind.equals("random_batches") ? 1 + random.nextInt(8) : 1][128]);
      OrtSession.Result y = session.run(Map.of("x", x));
      if (!kind.equals("unclosed_tensor")) x.close();
      if (!kind.equals("unclosed_result")) y.close();
      if (session != shared) session.close();
      switch (kind) {
        case "unclosed_options" -> new OrtSession.SessionOptions();
        case "objects", "cache" -> KEPT.add(new byte[bytes]);
        case "buffers" -> KEPT.add(ByteBuffer.allocateDirect(bytes));
        case "garbage" -> garbage = List.of(new byte[bytes], ByteBuffer.allocateDirect(bytes));
        default -> {}
      }
      if (kind.equals("cache") && KEPT.size() > entries) KEPT.remove();
      if (sleepUs > 0) Thread.sleep(sleepUs / 1000);
    }
  }
}
