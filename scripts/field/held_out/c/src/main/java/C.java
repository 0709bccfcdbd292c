// Embeds token ids with Deep Java Library.
import ai.djl.ndarray.*;
import ai.djl.repository.zoo.Criteria;
import java.nio.file.Path;
import java.util.Random;

public class C {
  public static void main(String[] args) throws Exception {
    var criteria = Criteria.builder().setTypes(NDList.class, NDList.class).optEngine("OnnxRuntime")
        .optModelPath(Path.of("../../models/minilm/onnx/model_quantized.onnx")).build();
    var random = new Random(0);
    try (var model = criteria.loadModel(); var predictor = model.newPredictor()) {
      while (true) {
        int length = 4 + random.nextInt(12);
        try (NDManager request = model.getNDManager().newSubManager()) {
          NDManager owner = args.length > 0 ? model.getNDManager() : request; // the planted leak
          NDArray ids = request.create(new long[][] {random.longs(length, 1000, 20000).toArray()});
          NDArray mask = owner.create(new long[][] {random.longs(length, 1, 2).toArray()});
          NDArray types = request.create(new long[1][length]);
          ids.setName("input_ids");
          mask.setName("attention_mask");
          types.setName("token_type_ids");
          predictor.predict(new NDList(ids, mask, types)).head().toFloatArray();
        }
      }
    }
  }
}
