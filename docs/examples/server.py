"""server.py MODEL PORT [BYTES]: three worker processes serve a model, and keep BYTES of each request."""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnxruntime as ort

kept: list[bytes] = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        session.run(None, {"x": np.ones((1, 128), np.float32)})
        if len(sys.argv) > 3:
            kept.append(os.urandom(int(sys.argv[3])))
        self.send_response(204)
        self.end_headers()


server = HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
if os.fork():
    os.fork()
session = ort.InferenceSession(sys.argv[1])
server.serve_forever()
