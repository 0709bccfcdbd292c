"""Listens for wake words with openWakeWord, 80 ms of sound at a time."""

import sys

import numpy as np
from openwakeword import get_pretrained_model_paths
from openwakeword.model import Model

model = Model(wakeword_model_paths=[path for path in get_pretrained_model_paths() if "alexa" in path])
microphone = np.random.default_rng(0)
history = []
while True:
    scores = model.predict(microphone.integers(-1000, 1000, 1280, dtype=np.int16))
    if sys.argv[1:]:
        history.append(scores)  # the planted leak
