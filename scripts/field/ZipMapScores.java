import ai.onnxruntime.*;
import java.util.*;

public class ZipMapScores {
  static byte[] cat(byte[]... parts) { var o = new java.io.ByteArrayOutputStream(); for (byte[] p : parts) o.writeBytes(p); return o.toByteArray(); }
  static byte[] vint(long v) { var o = new java.io.ByteArrayOutputStream(); for (; v > 127; v >>= 7) o.write((int) v | 128); o.write((int) v); return o.toByteArray(); }
  static byte[] num(int f, long v) { return cat(vint(f << 3), vint(v)); }
  static byte[] msg(int f, byte[]... parts) { byte[] b = cat(parts); return cat(vint(f << 3 | 2), vint(b.length), b); }
  static byte[] str(int f, String s) { return msg(f, s.getBytes()); }
  static long rssMb() throws Exception { return Long.parseLong(java.nio.file.Files.readAllLines(java.nio.file.Path.of("/proc/self/statm")).get(0).split(" ")[1]) / 256; }

  static byte[] model() {
    byte[] soft = msg(1, str(1, "x"), str(2, "p"), str(4, "Softmax"));
    byte[] zip = msg(1, str(1, "p"), str(2, "scores"), str(4, "ZipMap"), str(7, "ai.onnx.ml"), msg(5, str(1, "classlabels_int64s"), num(8, 0), num(8, 1), num(20, 7)));
    byte[] x = msg(11, str(1, "x"), msg(2, msg(1, num(1, 1), msg(2, msg(1, str(2, "n")), msg(1, num(1, 2))))));
    byte[] scores = msg(12, str(1, "scores"), msg(2, msg(4, msg(1, msg(5, num(1, 7), msg(2, msg(1, num(1, 1))))))));
    return cat(num(1, 8), msg(8, num(2, 17)), msg(8, str(1, "ai.onnx.ml"), num(2, 1)), msg(7, soft, zip, str(2, "g"), x, scores));
  }

  @SuppressWarnings("unchecked")
  static float[] score(OrtEnvironment env, OrtSession session, float[][] rows) throws OrtException {
    try (OnnxTensor x = OnnxTensor.createTensor(env, rows); OrtSession.Result result = session.run(Map.of("x", x))) {
      List<OnnxMap> maps = (List<OnnxMap>) result.get(0).getValue();
      float[] positive = new float[maps.size()];
      for (int i = 0; i < positive.length; i++) positive[i] = (Float) maps.get(i).getValue().get(1L);
      return positive;
    }
  }

  public static void main(String[] args) throws Exception {
    OrtEnvironment env = OrtEnvironment.getEnvironment();
    try (OrtSession session = env.createSession(model(), new OrtSession.SessionOptions())) {
      Random random = new Random(1);
      for (int i = 0; i < 300_000; i++) {
        float[][] rows = new float[8][2];
        for (float[] row : rows) row[0] = random.nextFloat();
        score(env, session, rows);
        if (i % 50_000 == 0) System.out.println(i + " requests, " + rssMb() + " MB");
      }
    }
  }
}
