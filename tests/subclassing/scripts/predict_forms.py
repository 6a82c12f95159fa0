import io

import numpy as np
from common import FILES, LABELS, fit
from PIL import Image

import leaflight

fit(leaflight.ImageClassifier(**LABELS), "run", epochs=2)
predictor = leaflight.load("run")


def probabilities(images):
    return predictor.predict(images).filter(like="prob_").to_numpy()


path = FILES[0]
with path.open("rb") as file:
    for form in (
        path.read_bytes(),
        [path.read_bytes()],
        bytearray(path.read_bytes()),
        io.BytesIO(path.read_bytes()),
        file,
    ):
        np.testing.assert_array_equal(probabilities(form), probabilities(path))
for size in ((300, 300), (256, 256), (40, 16), (16, 16)):
    grey = Image.open(path).convert("L").resize(size)
    for form in (np.array(grey), np.array(grey)[..., None], [np.array(grey)]):
        np.testing.assert_array_equal(probabilities(form), probabilities(grey))
assert len(probabilities(np.zeros((5, 16 * 16), np.uint8))) == len(probabilities(np.zeros((5, 16, 16), np.uint8))) == 5
assert predictor.predict([b"", b"no image"])["error"].str.split().str[0].tolist() == ["empty", "unsupported"]
