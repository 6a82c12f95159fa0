import numpy as np
import pytest
from leaflight_repeat_factor import RepeatFactor
from lightning import Trainer

from leaflight import ImageClassifier, ImageDataModule, LeaflightError
from leaflight.contracts import check_sampler

# Label counts of 36, 16, 4 and 0. The last two rows have no label.
TARGETS = np.array([[1, 0, 0, 0]] * 32 + [[0, 1, 0, 0]] * 16 + [[1, 0, 1, 0]] * 4 + [[0, 0, 0, 0]] * 2, dtype=bool)
FACTORS = np.repeat([1, 1.5, 3, 1], [32, 16, 4, 2])


@pytest.mark.parametrize("options", [{}, {"threshold": 0.5, "power": 1}, {"power": 0}])
def test_keeps_the_contract(options):
    check_sampler("repeat_factor", options)


def test_the_rarest_label_decides():
    np.testing.assert_allclose(RepeatFactor().factors(TARGETS), FACTORS)
    np.testing.assert_allclose(RepeatFactor(8 / 54, power=1).factors(TARGETS), np.repeat([1, 2, 1], [48, 4, 2]))


def test_each_epoch_rounds_the_factors_and_their_mean_is_the_factor():
    counts = np.array([np.bincount(RepeatFactor()(TARGETS, np.random.default_rng(seed))) for seed in range(500)])
    assert (np.abs(counts - FACTORS) < 1).all()
    assert (counts.sum(axis=1) == FACTORS.sum()).all()
    np.testing.assert_allclose(counts.mean(axis=0), FACTORS, atol=0.08)


@pytest.mark.parametrize("options", [{"threshold": 0}, {"threshold": 5}, {"power": 2}])
def test_bad_options_are_named(options):
    with pytest.raises(LeaflightError, match=next(iter(options))):
        RepeatFactor(**options)


def test_training_sees_the_rare_label_more_often():
    seen = []

    class Counting(ImageClassifier):
        def on_train_batch_start(self, batch, batch_idx):
            seen.append(batch[1].numpy())

    pixels = np.random.default_rng(0).integers(0, 256, (len(TARGETS), 8, 8, 3), dtype=np.uint8)
    labels = TARGETS[:, :3].astype(int)
    data = ImageDataModule(pixels, labels, sampler="repeat_factor", sampler_options={"power": 1}, batch_size=4)
    Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(Counting(data.task, data.classes), datamodule=data)
    assert np.concatenate(seen)[:, 2].sum() > 5 * data.parts.train.manifest.targets[:, 2].sum()
