import json
import random
import sys
import urllib.request

TEXT = "the quick brown fox jumps over a lazy dog while memory grows in production"
WORDS = TEXT.split()
for _ in range(20):
    texts = [" ".join(random.choices(WORDS, k=random.randint(3, 60))) for _ in range(random.randint(1, 4))]
    urllib.request.urlopen(
        urllib.request.Request(
            f"http://127.0.0.1:{sys.argv[1]}/embed",
            json.dumps({"texts": texts}).encode(),
            {"content-type": "application/json"},
        )
    ).read()
