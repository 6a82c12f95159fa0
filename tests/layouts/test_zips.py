import shutil
from types import SimpleNamespace

import pytest

from leaflight.data.layouts import limits
from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import JPEG, make, meaning, read, zipped

TRAIN = dict.fromkeys(["cat.0.jpg", "cat.1.jpg", "dog.0.jpg", "dog.1.jpg"], JPEG)
FILES = {f"train/{name}": JPEG for name in TRAIN} | {"test/1.jpg": JPEG}
SAMPLE = "id,label\n1,0.5\n"
NESTED = {
    "train.zip": zipped({f"train/{name}": JPEG for name in TRAIN}),
    "test1.zip": zipped({"test1/1.jpg": JPEG}),
    "sampleSubmission.csv.zip": zipped({"sampleSubmission.csv": SAMPLE}),
}
FORMS = {
    "plain": FILES | {"sample_submission.csv": SAMPLE},
    "wrapped": {f"pets/{name}": content for name, content in (FILES | {"sample_submission.csv": SAMPLE}).items()}
    | {"__MACOSX/pets/train/._cat.0.jpg": b""},
    "backslashes": {name.replace("/", "\\"): JPEG for name in FILES} | {"sample_submission.csv": SAMPLE},
    "nested": NESTED,
    "nested without folders": NESTED | {"train.zip": zipped(TRAIN), "test1.zip": zipped({"1.jpg": JPEG})},
}


def write_zip(folder, members):
    (folder / "data.zip").write_bytes(zipped(members))
    return folder / "data.zip"


@pytest.fixture
def clean(tmp_path):
    return meaning(read(make(tmp_path / "clean", *FILES, sample_submission=SAMPLE)))


@pytest.mark.parametrize("form", FORMS)
def test_a_zip_reads_like_its_folder(tmp_path, clean, form):
    layout = read(write_zip(tmp_path, FORMS[form]))
    assert meaning(layout) == clean
    assert layout.test.ids == ["1"]


def test_a_folder_of_zips_is_read_without_writing_in_it(tmp_path, clean):
    root = make(tmp_path / "data")
    for name, content in NESTED.items():
        (root / name).write_bytes(content)
    assert meaning(read(root)) == clean
    assert sorted(path.name for path in root.rglob("*")) == sorted(NESTED)


def test_zips_beside_unpacked_data_stay_closed(tmp_path, clean, archive_cache):
    root = make(tmp_path / "data", *FILES)
    (root / "train.zip").write_bytes(NESTED["train.zip"])
    (root / "backup.zip").write_bytes(zipped(TRAIN))
    assert meaning(read(root)) == clean
    assert not archive_cache.exists()


def test_utf8_names_without_the_flag(tmp_path):
    (tmp_path / "mac.zip").write_bytes(zipped({"blXX/a.jpg": JPEG, "orge/b.jpg": JPEG}).replace(b"XX", "é".encode()))
    assert read(tmp_path / "mac.zip").labels.classes == ("blé", "orge")


def test_unpacking_is_reused_but_a_changed_zip_or_damaged_copy_is_not(tmp_path):
    first = read(write_zip(tmp_path, FILES)).train.sources[0]
    first.write_bytes(b"kept")
    assert read(tmp_path / "data.zip").train.sources[0].read_bytes() == b"kept"
    first.unlink()
    assert read(tmp_path / "data.zip").train.sources[0].read_bytes() == JPEG
    assert read(write_zip(tmp_path, FILES | {"train/cat.0.jpg": b"new"})).train.sources[0].read_bytes() == b"new"


def test_a_damaged_zip_leaves_nothing_behind(tmp_path, archive_cache):
    content = zipped(FILES)
    (tmp_path / "cut.zip").write_bytes(content[:-30])
    with pytest.raises(LeaflightError, match="downloaded completely"):
        read(tmp_path / "cut.zip")
    last = content.index(b"test/1.jpg") + len("test/1.jpg")
    (tmp_path / "bad.zip").write_bytes(content[:last] + b"\xff\xff" + content[last + 2 :])
    with pytest.raises(LeaflightError, match="Cannot unpack"):
        read(tmp_path / "bad.zip")
    assert list(archive_cache.iterdir()) == []


def test_a_name_that_leaves_the_zip_is_refused(tmp_path):
    with pytest.raises(LeaflightError, match="points outside"):
        read(write_zip(tmp_path, FILES | {"../up.jpg": JPEG}))


def test_inner_zips_share_the_limit_on_expansion(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ZIP_ALLOWANCE", 1_500_000)
    inner = {f"{name}.zip": zipped({f"{name}/1.bmp": bytes(1_000_000)}) for name in ("cat", "dog")}
    with pytest.raises(LeaflightError, match=r"dog\.zip unpacks to 1,000,000 bytes"):
        read(write_zip(tmp_path, inner))


def test_deep_nesting_is_refused(tmp_path):
    content = zipped(FILES)
    for name in ("a.zip", "a.zip"):
        content = zipped({name: content})
    with pytest.raises(LeaflightError, match="nested more than 3 deep"):
        read(write_zip(tmp_path, {"c.zip": content}))


def test_free_space_is_checked_first(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(LeaflightError, match="LEAFLIGHT_CACHE"):
        read(write_zip(tmp_path, FILES))


def test_names_in_the_old_code_page_of_zips(tmp_path):
    (tmp_path / "dos.zip").write_bytes(zipped({"blX/a.jpg": JPEG, "orge/b.jpg": JPEG}).replace(b"blX", b"bl\x82"))
    assert read(tmp_path / "dos.zip").labels.classes == ("blé", "orge")
