// RunLoop.java MODEL [leak]: runs a model for ever. With "leak", it never closes its input tensors.
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.util.Map;

public class RunLoop {
  public static void main(String[] args) throws OrtException {
    boolean leaks = args.length > 1;
    OrtEnvironment env = OrtEnvironment.getEnvironment();
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1);
      try (OrtSession session = env.createSession(args[0], options)) {
        while (true) {
          OnnxTensor x = OnnxTensor.createTensor(env, new float[1][128]);
          session.run(Map.of("x", x)).close();
          if (!leaks) x.close();
        }
      }
    }
  }
}
