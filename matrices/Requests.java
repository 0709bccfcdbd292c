import ai.onnxruntime.*;
import java.nio.FloatBuffer;
import java.util.Map;

/** Serves requests for ever from one session, each with a new tensor and new session options. */
class Requests {
  static void serve(boolean closesOptions) throws OrtException {
    OrtEnvironment env = OrtEnvironment.getEnvironment();
    OrtSession.SessionOptions first = new OrtSession.SessionOptions();
    first.setIntraOpNumThreads(1);
    OrtSession session = env.createSession("image.onnx", first);
    long[] shape = {1, 3, 224, 224};
    while (true) {
      OrtSession.SessionOptions options = new OrtSession.SessionOptions();
      try (OnnxTensor image = OnnxTensor.createTensor(env, FloatBuffer.allocate(3 * 224 * 224), shape);
          OrtSession.Result result = session.run(Map.of("x", image))) {
        result.get(0).getValue();
      }
      if (closesOptions) options.close();
    }
  }
}
