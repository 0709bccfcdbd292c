import random

import cv2
import numpy as np
from rapidocr_onnxruntime import RapidOCR


def page(i):
    h, w = random.randint(200, 700), random.randint(400, 1000)
    img = np.full((h, w, 3), 255, np.uint8)
    for y in range(50, min(h - 20, 200), 70):
        cv2.putText(
            img,
            f"Invoice {i} total {random.randint(1, 10 ** random.randint(1, 6))}",
            (10, y),
            cv2.FONT_HERSHEY_SIMPLEX,
            1,
            (0, 0, 0),
            2,
        )
    return img


random.seed(1)
engine = RapidOCR()
for i in range(5000):
    result, _ = engine(page(i))
    print(i, [text for _, text, _ in result or []])
