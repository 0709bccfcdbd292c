import dev.langchain4j.model.embedding.onnx.allminilml6v2q.AllMiniLmL6V2QuantizedEmbeddingModel;
import java.util.*;

public class App {
    static final List<String> LOG = new ArrayList<>();
    public static void main(String[] args) {
        var model = new AllMiniLmL6V2QuantizedEmbeddingModel();
        String[] words = "the quick brown fox jumps over a lazy dog while memory grows in production".split(" ");
        var random = new Random(0);
        for (int id = 0; id < 1_000_000; id++) {
            var text = new StringBuilder();
            for (int n = 3 + random.nextInt(30); n > 0; n--) text.append(words[random.nextInt(words.length)]).append(' ');
            float[] vector = model.embed(text.toString()).content().vector();
            if (args.length > 0) LOG.add(id + " " + text + vector[0]);   // the planted leak
        }
    }
}
