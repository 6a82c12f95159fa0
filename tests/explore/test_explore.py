import base64
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import timm
from bs4 import BeautifulSoup
from PIL import Image, ImageFilter

import leaflight
from leaflight import ImageDataModule
from leaflight.spreadsheet import read_csv
from tests import fake_data
from tests.browser import open_in_browser

NAMES = ["$\\bad{$", "<img src=x>葉", "_=1"]
SIDE = 72


def photo(number, seed):
    """Blotches that no other photo has, under the tint of a class."""
    random = np.random.default_rng(seed)
    blotches = Image.fromarray(random.integers(0, 150, (12, 12), np.uint8)).resize((SIDE, SIDE), Image.NEAREST)
    return Image.fromarray(np.asarray(blotches)[..., None] + (fake_data.COLOURS[number] // 2).astype(np.uint8))


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory, cli):
    """A set with one fault of each kind, and the folder that exploring it wrote."""
    root = tmp_path_factory.mktemp("faulty")
    data, train = root / "data", root / "data" / "train"
    for folder in ("a", "b", "c"):
        (train / folder).mkdir(parents=True)
    (data / "test").mkdir()
    for seed in range(45):
        photo(seed % 3, seed).save(train / "abc"[seed % 3] / f"{seed}.png")
    photo(0, 100).save(train / "b" / "mislabelled.png")
    shutil.copy(train / "c" / "2.png", train / "a" / "conflict.png")
    photo(1, 1).resize((48, 48)).save(train / "b" / "shrunken.jpg", quality=90)
    shutil.copy(train / "a" / "3.png", data / "test" / "leak.png")
    photo(0, 101).filter(ImageFilter.GaussianBlur(4)).save(data / "test" / "blurry.png")
    photo(0, 102).point(lambda level: level // 7).save(data / "test" / "dark.png")
    Image.new("RGB", (SIDE, SIDE), "grey").save(data / "test" / "blank.png")
    for number in range(3):  # More than training would bear.
        (train / "a" / f"broken{number}.png").write_bytes(b"not an image")
    before = contents(data)
    renamed = [f"--data.label_map.{old}={new}" for old, new in zip("abc", NAMES, strict=True)]
    cli("explore", data, "--out", root / "out", "--model.pretrained=false", f"--data.image_size={SIDE}", *renamed)
    assert contents(data) == before
    return root / "out"


def test_the_tables_name_each_fault(faulty):
    duplicates, suspects = read_csv(faulty / "duplicates.csv"), read_csv(faulty / "suspects.csv")
    assert list(duplicates) == ["group", "id", "label"]
    assert duplicates.groupby("group")["id"].agg(set).tolist() == [
        {"train/a/conflict.png", "train/c/2.png"},
        {"train/a/3.png", "test/leak.png"},
        {"train/b/1.png", "train/b/shrunken.jpg"},
    ]
    assert list(suspects) == ["id", "label", "suggested", "score"]
    assert suspects["score"].astype(float).is_monotonic_decreasing
    assert set(map(tuple, suspects.iloc[:2, :3].to_numpy())) == {
        ("train/b/mislabelled.png", NAMES[1], NAMES[0]),
        ("train/a/conflict.png", NAMES[0], NAMES[2]),
    }
    flaws = read_csv(faulty / "flawed.csv").set_index("id")["flaw"].drop("train/b/shrunken.jpg", errors="ignore")
    assert flaws.to_dict() == {f"test/{flaw}.png": flaw for flaw in ("blank", "blurry", "dark")}
    assert read_csv(faulty / "skipped.csv")["id"].tolist() == [f"train/a/broken{number}.png" for number in range(3)]


def test_a_browser_shows_the_report_with_names_as_text(faulty):
    page = BeautifulSoup(open_in_browser(faulty / "report.html"), "html.parser")
    headings = [" ".join(heading.text.split()) for heading in page.select("h3")]
    assert headings[:3] == ["1. Exact copies, conflicting labels", "2. Exact copies, leak", "3. Near copies"]
    assert {"before", "grabcut", "edges", "rectangle"} <= set(headings)
    assert "as --model.pretrained is false" in page.text
    assert all(name in page.text for name in NAMES)
    assert all(image["src"].startswith("data:image/") for image in page.select("img"))
    for figure in (page.select("img.figure")[0], page.select("img.figure")[-1]):
        drawing = ElementTree.fromstring(base64.b64decode(figure["src"].partition(",")[2]))
        assert set(NAMES) <= set(drawing.itertext())


def test_features_come_from_the_named_backbone_once_for_each_image(tmp_path, monkeypatch):
    create, seen = timm.create_model, []

    def offline(name, pretrained, **options):
        assert pretrained
        network = create(name, **options)
        network.register_forward_hook(lambda module, inputs, output: seen.append(len(output)))
        return network

    monkeypatch.setattr(timm, "create_model", offline)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "skipped.csv").write_text("from an earlier report")
    found = leaflight.explore(fake_data.plant_2021(tmp_path / "data"), tmp_path / "out", backbone="test_convnext")
    assert sum(seen[1:]) == 64  # The first call measures the width.
    assert list(found.projections) == ["pixels", "features"]
    assert found.against == "healthy"
    assert found.counts.tolist() == [16, 16, 8, 8, 16, 16]
    assert found.combinations["complex|rust"] == 8
    assert found.sizes.to_dict() == {(16, 16): 72}
    assert {"combinations", "pca_features"} <= set(found.figures)
    assert "features from test_convnext" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "out" / "skipped.csv").exists()


def test_a_pixel_table_needs_no_download(tmp_path):
    found = leaflight.explore(fake_data.digits(tmp_path))
    assert found.backbone is None and found.isolation is None
    assert found.table["part"].value_counts().to_dict() == {"train": 120, "test": 10}
    assert found.projections["pixels"].agreement > 0.8
    assert found.duplicates.empty and found.flawed.empty and len(found.suspects) < 6
    assert "weak model" not in repr(found)
    samples = found.samples["7"]
    assert set(found.table["label"][samples.rows]) == {"7"}
    assert 0 < np.abs(samples.augmented - found.images.pixels(samples.rows).astype(int)).mean() < 60


def test_a_chosen_isolation_is_shown_for_every_training_image(tmp_path):
    data = fake_data.dogs_vs_cats(tmp_path, size=24)
    found = leaflight.explore(ImageDataModule(data, isolate="edges", augment="none"), backbone="small_cnn")
    plain = ImageDataModule(data).pool.main.pixels(range(40))
    assert np.array_equal(found.images.pixels(range(40)), plain)
    assert found.isolation.images.preprocessing.isolate == "edges"
    assert len(found.projections["isolated"].scores) == 40
    assert found.samples["cat"].augmented is None
    assert "small_cnn has no published weights" in repr(found)


def test_two_hundred_classes_of_which_some_have_one_image(tmp_path):
    random = np.random.default_rng(0)
    classes = np.append(np.repeat(np.arange(197), 3), [197, 198, 199])
    pixels = random.integers(0, 230, (200, 8, 8))[classes] + random.integers(0, 26, (len(classes), 8, 8))
    data = ImageDataModule(pixels.astype(np.uint8), classes, group_duplicates=False)
    found = leaflight.explore(data, tmp_path)
    assert len(found.counts) == len(found.samples) == 200
    assert not {"197", "198", "199"} & set(found.suspects["label"])
    assert "too few images" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_labels_that_cannot_be_learnt_come_with_a_caution():
    noise = np.random.default_rng(0).integers(0, 256, (60, 8, 8), np.uint8)
    assert "weak model" in repr(leaflight.explore(ImageDataModule(noise, np.arange(60) % 3)))


def test_two_identical_images_are_a_conflict_and_not_a_crash():
    found = leaflight.explore(ImageDataModule(np.zeros((2, 8, 8), np.uint8), ["a", "b"]))
    assert found.duplicates[["exact", "conflict", "leak"]].to_numpy().tolist() == [[True, True, False]] * 2
    assert found.flawed["flaw"].tolist() == ["blank"] * 2
    assert found.suspects.empty and "pca_pixels" in found.figures


def test_mistakes_get_a_message_and_nothing_is_written(photos, tmp_path, cli):
    (tmp_path / "run.json").write_text("{}")
    pd.DataFrame({"id": ["a.png", "b.png"], "label": ["x", "y"]}).to_csv(tmp_path / "labels.csv", index=False)
    for name in ("a.png", "b.png"):
        (tmp_path / name).write_bytes(b"junk")
    out = photos.with_name("never_written")
    for arguments, message in [
        ([photos, "--out", photos / "report"], "inside the data"),
        ([photos, "--out", tmp_path], "holds a run"),
        ([photos, "--out", tmp_path / "run.json"], "is a file"),
        ([photos, "--out", out, "--against", "pink"], "no class 'pink'.*blue, green, red"),
        ([tmp_path / "labels.csv", "--out", out, "--data.image_size", 8], r"a\.png \(unsupported format"),
    ]:
        with pytest.raises(SystemExit, match=message):
            cli("explore", *arguments)
    assert not out.exists() and not (photos / "report").exists()
