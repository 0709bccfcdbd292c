import io
import random
import wave

from piper import PiperVoice

TEXT = "your order has shipped and will arrive on monday please call us if nobody is at home"
WORDS = TEXT.split()
voice = PiperVoice.load("models/voice.onnx")
while True:
    text = " ".join(random.choices(WORDS, k=random.randint(2, 20))) + "."
    with wave.open(io.BytesIO(), "wb") as wav:
        voice.synthesize_wav(text, wav)
