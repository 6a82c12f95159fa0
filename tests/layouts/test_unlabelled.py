import numpy as np
import pandas as pd
import pytest

from leaflight.data.layouts import LayoutOptions, read_unlabelled
from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import JPEG, make, zipped

NATURAL = ["2.jpg", "10.jpg", "a/b/1.png", "train/x.cr2"]


def test_a_folder_or_a_zip_gives_every_image_in_natural_order(tmp_path):
    root = make(tmp_path / "data", *NATURAL, "._2.jpg", labels="id,label\n2,cat\n")
    (tmp_path / "data.zip").write_bytes(zipped(dict.fromkeys(NATURAL, JPEG)))
    assert read_unlabelled(root).ids == read_unlabelled(tmp_path / "data.zip").ids == NATURAL
    assert read_unlabelled(root).sources == [root / name for name in NATURAL]


def test_one_image_or_a_list(tmp_path):
    make(tmp_path, "photo")
    assert read_unlabelled(tmp_path / "photo").ids == ["photo"]
    files = [tmp_path / "photo", tmp_path / "gone.jpg"]
    assert read_unlabelled(files).sources == files


@pytest.mark.parametrize("content", ["id\n007\n2\n1\n", "007\n2\n1\n", "label;id\n;007\nx;2\ny;1\n"])
def test_a_table_of_ids(tmp_path, content):
    manifest = read_unlabelled(make(tmp_path, "train/1.jpg", "test/1.jpg", "test/007.jpg", test=content) / "test.csv")
    assert (manifest.ids, manifest.targets) == (["007", "2", "1"], None)
    assert [path.exists() and path.parent.name for path in manifest.sources] == ["test", False, "test"]


def test_a_dataframe_of_ids(tmp_path):
    options = LayoutOptions(image_folder=str(make(tmp_path, "a.jpg", "b.jpg")))
    assert read_unlabelled(pd.DataFrame({"file": ["b"]}), options).sources == [tmp_path / "b.jpg"]


def test_pixels(tmp_path):
    images = np.arange(32, dtype=np.uint8).reshape(2, 4, 4)
    frame = pd.DataFrame(images.reshape(2, 16)).add_prefix("pixel")
    make(tmp_path, train=(frame + 1).assign(label=[0, 1]).to_csv(index=False), test=frame.to_csv(index=False))
    for data in (tmp_path, tmp_path / "test.csv", frame, images, list(images)):
        manifest = read_unlabelled(data)
        assert manifest.ids == ["1", "2"]
        np.testing.assert_array_equal(manifest.sources, images)


def test_nothing_to_predict(tmp_path):
    for data, message in ((tmp_path, "Found no images"), (tmp_path / "gone", "does not exist"), ([], "no images")):
        with pytest.raises(LeaflightError, match=message):
            read_unlabelled(data)
