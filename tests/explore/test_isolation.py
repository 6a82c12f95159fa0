import cv2
import numpy as np
import pytest
from PIL import Image

import leaflight
from leaflight.data.imageset import ImageSet
from leaflight.data.isolation import METHODS, crop_rectangle, edge_mask, grabcut_mask
from leaflight.data.manifest import Manifest
from leaflight.data.preprocessing import Preprocessing


def leaf_in_foliage(seed=0, height=160, width=240):
    """A sharp green ellipse, off centre, before blurred greens that are as bright. Also its mask."""
    random = np.random.default_rng(seed)
    foliage = cv2.resize(random.normal((90, 140, 60), (12, 35, 12), (5, 7, 3)), (width, height), None, 0, 0, 2)
    leaf = np.array([60, 140, 95]) + random.normal(0, 12, (height, width, 1))
    mask = np.zeros((height, width), np.uint8)
    cv2.ellipse(mask, (width * 9 // 20, height // 2), (width // 3, height // 4), 20, 0, 360, 1, -1)
    return np.where(mask[..., None], leaf, foliage).clip(0, 255).astype(np.uint8), mask > 0


def overlap(found, truth):
    found = cv2.resize(found, truth.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
    return (found & truth).sum() / (found | truth).sum()


@pytest.mark.parametrize("seed", range(3))
def test_grabcut_finds_a_green_leaf_among_green_leaves(seed):
    pixels, mask = leaf_in_foliage(seed)
    assert overlap(grabcut_mask(pixels), mask) > 0.9


def test_edges_find_a_subject_on_a_plain_ground():
    pixels, mask = leaf_in_foliage()
    pixels[~mask] = 250
    assert overlap(edge_mask(pixels), mask) > 0.9


@pytest.mark.parametrize(("angle", "ground", "subject"), [(25, 10, 200), (-25, 250, 60), (0, 10, 200)])
def test_the_rectangle_is_cut_out_and_turned_upright(angle, ground, subject):
    pixels = np.full((600, 800, 3), ground, np.uint8)
    cv2.fillPoly(pixels, [cv2.boxPoints(((350, 320), (400, 160), angle)).astype(np.int32)], (subject,) * 3)
    cropped = crop_rectangle(pixels, (255, 0, 0))
    assert cropped.shape[:2] == pytest.approx((160, 400), abs=6)
    assert (cropped[5:-5, 5:-5] == subject).all()


def test_the_background_takes_the_chosen_colour_and_the_subject_keeps_its_own():
    pixels, _ = leaf_in_foliage()
    plain, isolated = Preprocessing(96)(pixels), Preprocessing(96, background="black", isolate="grabcut")(pixels)
    assert not isolated[:8].any()
    assert np.array_equal(isolated[42:54, 38:50], plain[42:54, 38:50])


@pytest.mark.parametrize("method", METHODS)
def test_odd_images_are_not_refused(method):
    random = np.random.default_rng(0)
    for shape in [(1, 1, 3), (16, 16), (16, 500, 3), (3, 900, 3), (40, 40, 4)]:
        assert Preprocessing(8, isolate=method)(random.integers(0, 256, shape, np.uint8)).shape == (8, 8, 3)
    assert (Preprocessing(8, isolate=method)(np.full((50, 50), 90, np.uint8)) == 90).all()


def test_an_unknown_method_lists_the_choices():
    with pytest.raises(leaflight.LeaflightError, match="grabcut, edges, rectangle, not 'magic'"):
        Preprocessing(isolate="magic")


def test_each_method_has_its_own_cache_and_threads_give_the_same_pixels(tmp_path):
    paths = [tmp_path / f"{seed}.png" for seed in range(4)]
    for seed, path in enumerate(paths):
        Image.fromarray(leaf_in_foliage(seed)[0]).save(path)
    seen = set()
    for method in (None, *METHODS):
        preprocessing = Preprocessing(48, isolate=method)
        cached = ImageSet.load(Manifest(list("abcd"), paths), preprocessing).pixels(range(4))
        assert np.array_equal(cached, [preprocessing(path) for path in paths])
        seen.add(cached.tobytes())
    assert len(seen) == 4


def test_a_checkpoint_isolates_what_it_predicts(tmp_path, cli):
    for seed in range(10):
        (folder := tmp_path / "data" / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(leaf_in_foliage(seed, 40, 60)[0]).save(folder / f"{seed}.png")
    options = ["--data.isolate", "grabcut", "--data.image_size", 16, "--trainer.max_epochs", 1]
    cli("fit", tmp_path / "data", "--out", tmp_path / "run", "--data.group_duplicates=false", *options)
    assert leaflight.load(tmp_path / "run").preprocessing == Preprocessing(16, isolate="grabcut")
