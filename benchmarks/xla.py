"""Fit, validate and predict on a simulated XLA device with augmentation on. Start it with `.ci/xla`.

It fails if compilation goes on after the first epoch, if a step reads a number back, or if the CPU disagrees.
"""

import os
import sys
import tempfile
from collections import Counter
from typing import Any

import numpy as np
import torch
from lightning import Callback, Fabric, Trainer
from lightning.fabric.accelerators import XLAAccelerator
from sklearn.datasets import load_digits

import leaflight
from leaflight import ImageClassifier, ImageDataModule, RunFolder


def counters() -> Counter[str]:
    """Compilations, transfers from the device, and each operation that fell back to the CPU."""
    from torch_xla.debug import metrics

    found = Counter(
        {name: metrics.counter_value(name) for name in metrics.counter_names() if name.startswith("aten::")}
    )
    for name in ("CompileTime", "TransferFromDeviceTime"):
        found[name] = (metrics.metric_data(name) or [0])[0]
    return found


class StepWatcher(Callback):
    """What happens between the end of one training step and the end of the next, augmentation included."""

    def __init__(self) -> None:
        self.epochs: list[Counter[str]] = []

    def on_train_epoch_start(self, *_: Any) -> None:
        self.epochs.append(Counter())
        self.before = counters()

    def on_train_batch_end(self, *_: Any) -> None:
        now = counters()
        self.epochs[-1] += now - self.before
        self.before = now


def main() -> None:
    if os.environ.get("PJRT_DEVICE") != "CPU" or not os.environ.get("TPU_SKIP_MDS_QUERY"):
        sys.exit("Start this with .ci/xla, which sets up the simulated device.")
    XLAAccelerator.auto_device_count = staticmethod(lambda: 1)
    digits = load_digits()
    pixels, labels = (digits.images[:401] * 15).astype(np.uint8), digits.target[:401]
    data = ImageDataModule(pixels, labels, augment="photo", mirror=False)
    model, watcher = ImageClassifier(data.task, data.classes), StepWatcher()
    with tempfile.TemporaryDirectory() as out:
        trainer = Trainer(
            accelerator="tpu",
            devices=1,
            max_epochs=10,
            callbacks=[watcher, RunFolder(out)],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(model, datamodule=data)
        accuracy = trainer.validate(model, datamodule=data, verbose=False)[0]["val_accuracy"]
        on_device = torch.cat([batch.cpu() for batch in trainer.predict(model, data.val_dataloader())]).numpy()
        on_cpu = leaflight.load(out, fabric=Fabric(accelerator="cpu")).predict_set(data.parts.val).probabilities

    steps = trainer.num_training_batches
    for epoch, counts in enumerate(watcher.epochs, start=1):
        print(f"Epoch {epoch}, {steps} steps: {counts['CompileTime']} compilations, ", end="")
        print(f"{counts['TransferFromDeviceTime']} transfers from the device")
    fallbacks = {name: count for name, count in sum(watcher.epochs, Counter()).items() if name.startswith("aten::")}
    difference = float(np.abs(on_device - on_cpu).max())
    print(f"Fell back to the CPU within training steps: {fallbacks or 'nothing'}")
    print(f"Fell back anywhere: {sorted(name for name in counters() if name.startswith('aten::')) or 'nothing'}")
    print(f"Validation accuracy {accuracy:.3f}; largest difference from the CPU's probabilities {difference:.1e}")
    late = sum(watcher.epochs[1:], Counter())
    # One more compilation comes near the end, when the rate is so small that a factor in AdamW becomes exactly 1.
    sys.exit(bool(late["CompileTime"] > 1 or late["TransferFromDeviceTime"] or difference > 1e-3 or accuracy < 0.8))


if __name__ == "__main__":
    main()
