"""The Digit Recognizer notebook's recipe in NumPy: 784-100-10, Adam at 0.001, batches of 128, 500 epochs."""

from pathlib import Path

import numpy as np
import pandas as pd
from jsonargparse import auto_cli

TRAIN_ROWS, HIDDEN, BATCH, EPOCHS, RATE, L2 = 38_000, 100, 128, 500, 1e-3, 1e-3


def forward(pixels: np.ndarray, weights: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    hidden = 1 / (1 + np.exp(-(pixels @ weights[0] + weights[1])))
    logits = hidden @ weights[2] + weights[3]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def main(digits: Path, out: Path) -> None:
    """Train on DIGITS/train.csv, and write the submission for its test.csv."""
    random, table = np.random.default_rng(0), pd.read_csv(digits / "train.csv").to_numpy()[:TRAIN_ROWS]
    mean = table[:, 1:].mean(axis=0)
    pixels, targets = (table[:, 1:] - mean) / 255, np.eye(10)[table[:, 0]]
    weights = []
    for inputs, outputs in ((pixels.shape[1], HIDDEN), (HIDDEN, 10)):
        weights += [random.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros(outputs)]
    moments = [(np.zeros_like(weight), np.zeros_like(weight)) for weight in weights]
    step = 0
    for _ in range(EPOCHS):
        for rows in np.array_split(random.permutation(len(pixels)), len(pixels) // BATCH):
            step, batch = step + 1, pixels[rows]
            hidden, probabilities = forward(batch, weights)
            error = probabilities - targets[rows]
            back = error @ weights[2].T * hidden * (1 - hidden)
            sums = (batch.T @ back + L2 * weights[0], back.sum(0), hidden.T @ error + L2 * weights[2], error.sum(0))
            for weight, total, (first, second) in zip(weights, sums, moments, strict=True):
                gradient = total / len(rows)
                first += 0.1 * (gradient - first)
                second += 0.001 * (gradient**2 - second)
                weight -= RATE / (1 - 0.9**step) * first / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
    labels = forward((pd.read_csv(digits / "test.csv").to_numpy() - mean) / 255, weights)[1].argmax(axis=1)
    pd.DataFrame({"ImageId": np.arange(len(labels)) + 1, "Label": labels}).to_csv(out, index=False)


if __name__ == "__main__":
    auto_cli(main, as_positional=False)
