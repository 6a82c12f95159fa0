"""No score rests on an image that the model has seen, or on a relative of one without saying so."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from leaflight import ImageDataModule
from leaflight.errors import LeaflightError
from tests.textures import frames, texture, versions

QUICK = ["--trainer.max_epochs", 1, "--data.image_size", 24, "--model.backbone", "mlp"]


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def fill(folder, seeds, suffix="png", change=lambda image: image, **options):
    for seed in seeds:
        save(change(texture(seed, (96, 96))), folder / "ab"[seed % 2] / f"{seed}x.{suffix}", **options)
    return folder


def numbers(images):
    return {int(source.stem.partition("x")[0]) for source in images.manifest.sources}


def scores_of(cli, command, data, run):
    cli(command, data, "--ckpt_path", run, "--out", out := run.with_name(f"{command}.json"))
    return json.loads(out.read_text())


@pytest.mark.parametrize("size", [None, 24])
def test_scrambled_copies_stay_on_one_side(tmp_path, size):
    source_of = {}
    for seed in range(15):
        for image in versions(texture(seed)):
            path = tmp_path / "ab"[seed % 2] / f"{np.random.default_rng(len(source_of)).integers(2**62):x}.jpg"
            save(image, path, quality=85)
            source_of[path] = seed
    parts = ImageDataModule(tmp_path, image_size=size, test_share=0.2).parts
    sides = [{source_of[path] for path in each.manifest.sources} for each in (parts.train, parts.val, parts.test)]
    assert sum(map(len, sides)) == 15 and "15 of copies or frames, with 90 images" in parts.lines[0]


def test_a_class_that_is_one_clip_is_split_and_marked(tmp_path):
    for number, frame in enumerate(frames(100, 20)):
        save(frame, tmp_path / "clip" / f"{number}x.png")
    parts = ImageDataModule(fill(tmp_path, range(40))).parts
    is_clip = np.array([name.startswith("clip") for name in parts.val.manifest.ids])
    assert is_clip.sum() == 4 and np.array_equal(parts.groups["val"].trained, is_clip)


def test_the_test_share_does_not_depend_on_the_rest_of_the_split(photos):
    plain = ImageDataModule(photos, test_share=0.25)
    others = [plain.for_fold(1, 3), plain.for_fold(0, 5), ImageDataModule(photos, test_share=0.25, val_share=0.4)]
    assert all(each.parts.test.manifest.ids == plain.parts.test.manifest.ids for each in others)
    folds = [plain.for_fold(fold, 3).parts.val.manifest.ids for fold in range(3)]
    every = [*plain.parts.test.manifest.ids, *(name for fold in folds for name in fold)]
    assert len(every) == len(set(every)) == 60


def test_training_copies_of_given_images_are_left_out(tmp_path, cli):
    data = tmp_path / "data"
    fill(data / "train", range(30))
    fill(data / "val", [0, 1, 40, 41], change=ImageOps.mirror)
    fill(data / "test", [2, 3, 50, 51], "jpg", lambda image: versions(image)[4])
    parts = ImageDataModule(data).parts
    assert numbers(parts.train) == set(range(4, 30)) and len(parts.val) == len(parts.test) == 4
    cli("fit", data, "--out", tmp_path / "run", *QUICK)
    assert pd.read_csv(tmp_path / "run" / "skipped.csv")["reason"].str.contains("a copy of").sum() == 4
    assert scores_of(cli, "test", data, tmp_path / "run")["images"] == 4
    assert len(ImageDataModule(data, group_duplicates=False).parts.train) == 30


def test_a_validation_set_that_is_the_training_set_is_refused(tmp_path):
    shutil.copytree(fill(tmp_path / "train", range(10)), tmp_path / "val")
    with pytest.raises(LeaflightError, match="once 10 copies of held-out images are left out"):
        ImageDataModule(tmp_path).setup()


@pytest.fixture(scope="module")
def run(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("seen")
    cli("fit", fill(folder / "data", range(40)), "--out", folder / "run", *QUICK)
    return folder / "run"


@pytest.mark.parametrize("change", [lambda image: image.resize((70, 70)), ImageOps.mirror])
@pytest.mark.parametrize("part", ["", "test"])
def test_images_that_were_saved_again_are_not_scored(run, cli, tmp_path, change, part):
    trained = sorted(numbers(ImageDataModule(run.with_name("data")).parts.train))
    fill(tmp_path / part, [*trained[:12], *range(100, 110)], "jpg", change, quality=70)
    if part:
        fill(tmp_path / "train", range(200, 204))
    assert scores_of(cli, "test", tmp_path, run)["images"] == 10


def test_fresh_images_that_look_like_the_training_images_are_scored(cli, tmp_path):
    random = np.random.default_rng(0)
    for folder in ("data", "fresh"):
        for number in range(40):
            scan = random.normal(np.linspace(60, 200, 24) * np.ones((24, 1)), 4)
            scan[tuple(slice(start, start + 4 * (number % 2)) for start in random.integers(0, 20, 2))] = 0
            save(Image.fromarray(scan.astype(np.uint8)), tmp_path / folder / "ab"[number % 2] / f"{number}.png")
    cli("fit", tmp_path / "data", "--out", tmp_path / "run", *QUICK)
    assert scores_of(cli, "test", tmp_path / "fresh", tmp_path / "run")["per_class"]["a"]["support"] == 20


def test_validate_finds_its_images_after_the_data_was_saved_again(run, cli, tmp_path):
    assert scores_of(cli, "validate", fill(tmp_path, range(40), "jpg", quality=80), run)["images"] == 8
    with pytest.raises(SystemExit, match="has seen every labelled image"):
        cli("test", tmp_path, "--ckpt_path", run)


def test_a_crop_beside_its_trained_original_is_not_scored(run, cli, tmp_path):
    data = shutil.copytree(run.with_name("data"), tmp_path / "data")
    trained = sorted(numbers(ImageDataModule(data).parts.train))
    fill(data, [*trained[:6], *range(100, 106)], "jpg", lambda image: versions(image)[4])
    assert scores_of(cli, "test", data, run)["images"] == 6


def patients(folder, count, patient, split=None):
    random, rows = np.random.default_rng(len(folder.name)), []
    for number in range(count):
        save(Image.fromarray(random.integers(0, 256, (24, 24, 3), dtype=np.uint8)), folder / f"i{number}x.png")
        rows.append({"image": f"i{number}x.png", "label": "ab"[number % 2], "patient_id": patient(number)})
    table = pd.DataFrame(rows)
    (table.assign(split=list(map(split, range(count)))) if split else table).to_csv(folder / "labels.csv", index=False)
    return folder


def test_a_given_split_that_mixes_patients_stands_and_says_so(tmp_path, cli):
    data = patients(tmp_path / "data", 80, lambda n: n // 8, lambda n: "val" if n >= 52 else "train")
    cli("fit", data, "--out", run := tmp_path / "run", *QUICK)
    for scores in (json.loads((run / "metrics.json").read_text()), scores_of(cli, "validate", data, run)):
        assert (scores["images"], scores["unseen_groups"]["images"]) == (28, 24)
    later = scores_of(cli, "test", patients(tmp_path / "next year", 40, lambda n: 5 + n // 4), run)
    assert (later["images"], later["unseen_groups"]["images"]) == (40, 32)


def test_scoring_reads_the_columns_and_names_that_fit_did(tmp_path, cli):
    data = patients(tmp_path / "data", 40, lambda n: n)
    table = pd.read_csv(data / "labels.csv").assign(grade=["x", "x", "y", "z"] * 10)
    table.to_csv(data / "labels.csv", index=False)
    options = ["--data.label_columns", "[grade]", "--data.label_map", '{"x": "a", "y": "b", "z": "b"}']
    cli("fit", data, "--out", run := tmp_path / "run", *options, *QUICK)
    fitted, later = json.loads((run / "metrics.json").read_text()), scores_of(cli, "validate", data, run)
    assert later["log_loss"] == pytest.approx(fitted["log_loss"], abs=1e-5)


@pytest.mark.parametrize("folds", [1, 3])
def test_a_run_keeps_the_split_that_it_began_with(photos, folds):
    first = ImageDataModule(photos, seed=1, test_share=0.2)
    begun = [first.for_fold(fold, folds).parts for fold in range(min(folds, 2))]
    other = ImageDataModule(photos, seed=2, test_share=0.2)
    other.keep_split([parts.provenance for parts in begun])
    for fold in range(folds):
        before, after = first.for_fold(fold, folds).parts, other.for_fold(fold, folds).parts
        assert all(getattr(before, n).manifest.ids == getattr(after, n).manifest.ids for n in ("train", "val", "test"))
