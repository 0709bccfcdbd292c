import random

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

TextEmbedding.add_custom_model(
    model="Xenova/all-MiniLM-L6-v2",
    pooling=PoolingType.MEAN,
    normalization=True,
    dim=384,
    sources=ModelSource(hf="Xenova/all-MiniLM-L6-v2"),
    model_file="onnx/model_quantized.onnx",
)
model = TextEmbedding("Xenova/all-MiniLM-L6-v2", specific_model_path="models/minilm", local_files_only=True)
TEXT = "the quick brown fox jumps over a lazy dog while memory grows in production"
WORDS = TEXT.split()
for _ in range(100_000):
    docs = [" ".join(random.choices(WORDS, k=random.randint(3, 100))) for _ in range(random.randint(1, 8))]
    vectors = list(model.embed(docs))
