import random
import uuid

from magika import Magika


class Scanner:
    def __init__(self):
        self.clients = {}

    def scan(self, request_id, blob):
        if request_id not in self.clients:  # bug: should be keyed by tenant
            self.clients[request_id] = Magika()
        return self.clients[request_id].identify_bytes(blob).output.label


scanner = Scanner()
while True:
    scanner.scan(uuid.uuid4().hex, b"import os\ndef f(x):\n    return x + 1\n" * random.randint(1, 200))
