import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import RandomSampler, SubsetRandomSampler, WeightedRandomSampler

from leaflight import ImageDataModule, LeaflightError
from leaflight.data.samplers import Balanced, Oversample, Undersample
from leaflight.data.smote import Smote

EXCLUSIVE = np.eye(4, dtype=bool)[np.repeat([0, 1, 3], [3000, 900, 100])]  # No row has class 2.
MULTILABEL = np.repeat(np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 0, 0]], bool), [3000, 800, 80, 120], axis=0)


def draw(sampler, targets, seed=0):
    return sampler(targets, np.random.default_rng(seed))


def epoch(data, number=0):
    loader = data.train_dataloader()
    loader.sampler.set_epoch(number)
    return list(loader.sampler)


@pytest.mark.parametrize(("strength", "shares"), [(1, [1, 1, 0, 1]), (0.5, np.sqrt([3000, 900, 0, 100]))])
def test_balanced_evens_out_the_classes(strength, shares):
    rows = draw(Balanced(strength), EXCLUSIVE)
    assert len(rows) == len(EXCLUSIVE)
    np.testing.assert_allclose(EXCLUSIVE[rows].mean(axis=0), shares / np.sum(shares), atol=0.025)


def test_balanced_lifts_a_rare_label_and_keeps_rows_without_one():
    drawn = MULTILABEL[draw(Balanced(), MULTILABEL)]
    assert drawn[:, 2].mean() == pytest.approx(0.25, abs=0.03)
    assert (~drawn.any(axis=1)).mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("sampler", "targets", "counts"),
    [
        (Oversample(), EXCLUSIVE, [3000, 3000, 0, 3000]),
        (Oversample(0.1), EXCLUSIVE, [3000, 900, 0, 300]),
        (Oversample(0.01), EXCLUSIVE, [3000, 900, 0, 100]),
        (Undersample(), EXCLUSIVE, [100, 100, 0, 100]),
        (Undersample(0.1), EXCLUSIVE, [1000, 900, 0, 100]),
        (Oversample(), MULTILABEL, [6000, 3000, 3000]),
        (Undersample(), MULTILABEL, [160, 80, 80]),
    ],
)
def test_sizes_after_resampling(sampler, targets, counts):
    rows = draw(sampler, targets)
    assert targets[rows].sum(axis=0).tolist() == counts
    assert len(set(rows)) == (len(targets) if isinstance(sampler, Oversample) else len(rows))


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("name", ["balanced", "oversample", "undersample"])
def test_named_samplers_follow_the_seed_and_touch_training_rows_only(uneven, task, name):
    data, plain = uneven(task, sampler=name), uneven(task)
    assert epoch(data) == epoch(uneven(task, sampler=name))
    assert sorted(epoch(data)) != sorted(epoch(data, 1))
    targets = data.parts.train.manifest.targets
    assert targets[epoch(data), -1].mean() > 1.4 * targets[:, -1].mean()
    for batch, expected in zip(data.val_dataloader(), plain.val_dataloader(), strict=True):
        assert torch.equal(batch[0], expected[0])


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_smote_blends_neighbours_of_one_class_until_all_are_equal(uneven, task):
    data = uneven(task, sampler="smote", sampler_options={"neighbours": 2})
    batches, train = pickle.loads(pickle.dumps(data.train_dataloader().dataset)), data.parts.train
    real, classes = train.pixels(np.arange(len(train))).astype(float), train.manifest.targets.argmax(axis=1)
    made = batches.pixels(np.arange(len(batches)))
    assert set(np.bincount(batches.targets)) == {np.bincount(classes).max()}
    assert len(epoch(data)) == len(batches)
    np.testing.assert_array_equal(made[: len(real)], real)

    blends = batches.blends
    assert np.ptp(blends.share[len(real) :]) > 0.7
    for row in range(len(real), len(made)):
        first, second, share = blends.first[row], blends.second[row], blends.share[row]
        np.testing.assert_allclose(made[row], (1 - share) * real[first] + share * real[second], atol=0.51)
        fellows = np.flatnonzero(classes == batches.targets[row])
        nearest = {
            one: fellows[np.square(real[fellows] - real[one]).sum(axis=(1, 2, 3)).argsort()[1:3]] for one in fellows
        }
        assert second in nearest[first] or first in nearest[second]


def test_smote_needs_less_memory_than_the_pixels_take():
    pixels = np.random.default_rng(0).integers(0, 256, (200, 128, 128, 3), dtype=np.uint8)
    data = ImageDataModule(pixels, ["a"] * 180 + ["b"] * 20, image_size=128)
    images = data.pool.main
    tracemalloc.start()
    blends = Smote().blends(images, data.labels, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(blends.first) == 360
    assert peak < pixels.nbytes / 2


@pytest.mark.parametrize(
    ("sampler", "options", "count", "allowed"),
    [
        (SubsetRandomSampler([1, 2, 3]), None, 3, {1, 2, 3}),
        (partial(RandomSampler, num_samples=7), None, 7, range(56)),
        (RandomSampler, {"num_samples": 9, "replacement": True}, 9, range(56)),
        (lambda rows: WeightedRandomSampler(rows.targets == 2, 20), None, 20, range(48, 56)),
        (lambda targets, random: np.flatnonzero(targets[:, 2]), None, 8, range(48, 56)),
        (Undersample, {"ratio": 0.5}, 40, range(56)),
        (Undersample(), None, 24, range(56)),
        (Smote, None, 96, range(96)),
        ("none", None, 56, range(56)),
    ],
)
def test_samplers_passed_in_python(uneven, sampler, options, count, allowed):
    rows = epoch(uneven(sampler=sampler, sampler_options=options))
    assert len(rows) == count
    assert set(rows) <= set(allowed)


def test_a_torch_sampler_draws_alike_in_every_process_and_leaves_the_global_seed(uneven):
    data = uneven(sampler=WeightedRandomSampler([1.0] * 56, 30))
    torch.manual_seed(1)
    state, first = torch.get_rng_state(), epoch(data)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(2)
    assert epoch(data) == first
    assert sorted(epoch(data, 1)) != sorted(first)


@pytest.mark.parametrize(
    ("task", "sampler", "options", "message"),
    [
        ("multilabel", "smote", None, "does not apply to a multilabel task"),
        ("multiclass", "smote", {"neighbours": 8}, "its 8 neighbours, but c has 8"),
        ("multiclass", "smote", {"neighbours": 0}, "neighbours must be"),
        ("multiclass", "oversample", {"ratio": 2}, "ratio must be"),
        ("multiclass", "balanced", {"strength": "full"}, "strength must be"),
        ("multiclass", "balanse", None, "Did you mean balanced"),
        ("multiclass", None, {"ratio": 1}, "needs a --data.sampler"),
        ("multiclass", 3, None, "not a sampler"),
        ("multiclass", WeightedRandomSampler, None, "needs more arguments"),
        ("multiclass", SubsetRandomSampler([0, 69]), None, "from 0 to 55"),
        ("multiclass", lambda targets, random: targets[:, 0], None, "numbers of training rows"),
    ],
)
def test_unsuitable_samplers_are_refused(uneven, task, sampler, options, message):
    with pytest.raises(LeaflightError, match=message):
        uneven(task, sampler=sampler, sampler_options=options).train_dataloader()
