"""Files that hold their images: tars, Parquet, NumPy arrays and pixels in one cell."""

import io
import json
import pickle
import tarfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leaflight.data.cache import clear_cache
from leaflight.data.layouts import limits, read_unlabelled
from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import JPEG, by_stem, labels_by_id, photo, read, write


def tarred(path, members, **odd):
    with tarfile.open(path, "w:gz" if path.suffix != ".tar" else "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        if odd:
            member = tarfile.TarInfo("dog/c.jpg")
            member.type, member.linkname = odd["kind"], odd["target"]
            archive.addfile(member)
    return path


def test_a_tar_reads_like_its_folder_and_can_be_cleared(tmp_path, archive_cache):
    path = tarred(
        tmp_path / "pets.tgz", {"./cat/a.jpg": JPEG, "dog/b.jpg": JPEG}, kind=tarfile.LNKTYPE, target="dog/b.jpg"
    )
    assert labels_by_id(read(path)) == {"cat/a.jpg": "cat", "dog/b.jpg": "dog", "dog/c.jpg": "dog"}
    read_unlabelled(path).sources[0].unlink()
    assert [source.read_bytes() for source in read(path).train.sources] == [JPEG] * 3
    clear_cache()
    assert not list(archive_cache.glob("*/"))


def test_shards_with_a_class_and_a_record_for_each_image(tmp_path):
    for shard, keys in (("train-000", "ab"), ("train-001", "cd"), ("val-000", "ef")):
        files = {"jpg": JPEG, "json": json.dumps({"site": keys}).encode()}
        members = {f"{key}.{kind}": content for key in keys for kind, content in files.items()}
        tarred(tmp_path / f"pets-{shard}.tar", members | {f"{key}.cls": b"%d" % (ord(key) % 2) for key in keys})
    layout = read(tmp_path)
    assert by_stem(layout) == {"train": {"a": "1", "b": "0", "c": "1", "d": "0"}, "val": {"e": "1", "f": "0"}}
    assert layout.val.columns["site"].tolist() == ["ef"] * 2


def test_tars_keep_the_guards_of_zips(tmp_path, archive_cache, monkeypatch):
    with pytest.raises(LeaflightError, match="points outside"):
        read(tarred(tmp_path / "up.tar", {"../a.jpg": JPEG}))
    with pytest.raises(LeaflightError, match=r"holds the link dog/c\.jpg"):
        read(tarred(tmp_path / "link.tar", {"cat/a.jpg": JPEG}, kind=tarfile.SYMTYPE, target="../cat/a.jpg"))
    whole = tarred(tmp_path / "cut.tar.gz", {f"cat/{seed}.png": photo(seed) for seed in range(9)})
    with pytest.raises(LeaflightError, match="downloaded completely"):
        read(write(tmp_path, {"cut.tar.gz": whole.read_bytes()[:-900]}) / "cut.tar.gz")
    monkeypatch.setattr(limits, "ZIP_ALLOWANCE", 0)
    with pytest.raises(LeaflightError, match="unpacks to 5,000,000 bytes"):
        read(tarred(tmp_path / "big.tar.gz", {"cat/a.bmp": bytes(5_000_000)}))
    assert not list(archive_cache.glob("*"))


def write_shard(path, seeds, labels):
    features = {"image": {"_type": "Image"}, "kind": {"names": ["sick", "healthy"], "_type": "ClassLabel"}}
    table = pa.table(
        {
            "image": [{"bytes": photo(seed), "path": f"p{seed}.png"} for seed in seeds],
            "kind": labels,
            "plot": list("ab"),
        }
    )
    path.parent.mkdir(exist_ok=True)
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), path)


def test_parquet_shards_with_the_names_of_their_classes(tmp_path):
    write_shard(tmp_path / "data/train-00000-of-00002-9f3a.parquet", [0, 1], [0, 0])
    write_shard(tmp_path / "data/train-00001-of-00002-77c1.parquet", [2, 3], [1, 0])
    write_shard(tmp_path / "data/validation-00000-of-00001.parquet", [4, 5], [1, 1])
    write_shard(tmp_path / "data/test-00000-of-00001.parquet", [6, 7], [-1, -1])
    layout = read(tmp_path)
    assert layout.labels.classes == ("sick", "healthy")
    assert labels_by_id(layout) == {"p0.png": "sick", "p1.png": "sick", "p2.png": "healthy", "p3.png": "sick"}
    assert [source.read_bytes() for source in layout.train.sources] == [photo(seed) for seed in range(4)]
    assert (len(layout.val), layout.test.targets, layout.train.columns["plot"].tolist()) == (2, None, list("abab"))
    assert read_unlabelled(tmp_path).ids == ["p6.png", "p7.png"]
    assert read_unlabelled(tmp_path / "data/train-00001-of-00002-77c1.parquet").ids == ["p2.png", "p3.png"]


def test_parquet_with_bare_bytes(tmp_path):
    pd.DataFrame({"jpg": [photo(0), photo(1)], "cls": ["a", "b"]}).to_parquet(tmp_path / "all.parquet")
    layout = read(tmp_path / "all.parquet")
    assert (labels_by_id(layout), layout.train.sources[1].read_bytes()) == ({"1": "a", "2": "b"}, photo(1))


IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 8), dtype=np.uint8)
TARGETS = np.array([0, 1, 1, 0, 1, 0])
ARRAYS = {"x_train": IMAGES[:4], "y_train": TARGETS[:4], "x_test": IMAGES[4:], "y_test": TARGETS[4:]}
SAVES = {
    "Keras": lambda root: np.savez(root / "set.npz", **ARRAYS),
    "MedMNIST": lambda root: np.savez_compressed(
        root / "set.npz",
        train_images=IMAGES[:4],
        train_labels=TARGETS[:4, None],
        test_images=IMAGES[4:],
        test_labels=TARGETS[4:, None],
    ),
    "one-hot": lambda root: np.savez(
        root / "set.npz", **ARRAYS | {"y_train": np.eye(2)[TARGETS[:4]], "y_test": np.eye(2)[TARGETS[4:]]}
    ),
    "a file for each array": lambda root: [np.save(root / f"{name}.npy", array) for name, array in ARRAYS.items()],
    "an archive for each array": lambda root: [
        np.savez(root / f"k-{name}.npz", array) for name, array in ARRAYS.items()
    ],
    "a file for each part": lambda root: [
        np.savez(root / f"{p}.npz", ARRAYS[f"x_{p}"], ARRAYS[f"y_{p}"]) for p in ("train", "test")
    ],
}


@pytest.mark.parametrize("form", SAVES)
def test_forms_of_numpy_files(tmp_path, form):
    SAVES[form](tmp_path)
    layout = read(tmp_path)
    np.testing.assert_array_equal(np.concatenate([layout.train.sources, layout.test.sources]), IMAGES)
    np.testing.assert_array_equal(np.concatenate([layout.train.targets, layout.test.targets]).argmax(axis=1), TARGETS)
    np.testing.assert_array_equal(read_unlabelled(tmp_path).sources, IMAGES[4:])


def test_further_arrays_are_class_names_and_columns(tmp_path):
    np.savez(tmp_path / "a.npz", images=IMAGES, labels=TARGETS, class_names=["no", "yes"], patient_id=np.arange(6) // 2)
    layout = read(tmp_path / "a.npz")
    assert list(labels_by_id(layout).values())[:2] == ["no", "yes"]
    assert layout.train.columns["patient_id"].tolist() == list("001122")


@pytest.mark.parametrize("name", ["data_batch_1", "train.pkl", "objects.npz"])
def test_nothing_is_unpickled(tmp_path, name):
    if name.endswith("npz"):
        np.savez(tmp_path / name, images=IMAGES, labels=TARGETS.astype(object))
    else:
        write(tmp_path, {name: pickle.dumps(ARRAYS)})
    for data in (tmp_path, tmp_path / name):
        with pytest.raises(LeaflightError, match=r"pickle.*ImageDataModule\(images, labels\)"):
            read(data)


@pytest.mark.parametrize("cell", [lambda row: " ".join(map(str, row)), str])
def test_pixels_in_one_cell(tmp_path, cell):
    usage = ["Training"] * 4 + ["PublicTest", "PrivateTest"]
    frame = pd.DataFrame(
        {"emotion": TARGETS, " pixels": [cell(image.ravel().tolist()) for image in IMAGES], "Usage": usage}
    )
    layout = read(write(tmp_path, {"faces.csv": frame.to_csv(index=False)}))
    for manifest, rows in ((layout.train, IMAGES[:4]), (layout.val, IMAGES[4:5]), (layout.test, IMAGES[5:])):
        np.testing.assert_array_equal(manifest.sources, rows)
    np.testing.assert_array_equal(read_unlabelled(frame[[" pixels"]]).sources, IMAGES)
    frame.loc[2, " pixels"] = frame[" pixels"][2] + " 7"
    with pytest.raises(LeaflightError):
        read(frame)


def test_numpy_files_that_are_not_the_data(tmp_path):
    np.save(tmp_path / "mean.npy", IMAGES[0])
    frame = pd.DataFrame(IMAGES.reshape(6, -1)).add_prefix("pixel").assign(label=TARGETS)
    assert len(read(write(tmp_path, {"train.csv": frame.to_csv(index=False), "cut.npz": b"PK"})).train) == 6
    np.savez(tmp_path / "short.npz", images=IMAGES, labels=TARGETS[:5])
    with pytest.raises(LeaflightError, match=r"6 images, but 5 labels \(short\.npz\)"):
        read(tmp_path / "short.npz")
