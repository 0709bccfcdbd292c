"""A script as it might be pasted in a bug report: strings_loop.py MODEL"""

import os
import sys

import numpy as np
import onnxruntime as ort

session = ort.InferenceSession(sys.argv[1])
while True:
    session.run(None, {"x": np.array([os.urandom(20).hex() for _ in range(32)], dtype=object)})
