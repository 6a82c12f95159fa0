import numpy as np
import pandas as pd
import pytest

from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import labels_by_id, make, read

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 4, 4), dtype=np.uint8)
COLOUR = (np.arange(4)[:, None, None] * 3 + np.arange(4)[:, None] + [0, 100, 200] + np.zeros((3, 1, 1, 1))).astype("u1")
LABELS = ["10", "2", "NA"]


def pixel_frame(images=IMAGES):
    return pd.DataFrame(images.reshape(len(images), -1)).add_prefix("pixel")


def labelled(frame):
    return pd.concat([pd.DataFrame({"label": LABELS}), frame], axis=1)


FRAME = labelled(pixel_frame())
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
FORMS = {
    "clean": CLEAN,
    "index": FRAME.to_csv(),
    "no header": CLEAN.partition("\n")[2],
    "numbers as headers, label last": pd.DataFrame(IMAGES.reshape(3, -1)).assign(target=LABELS).to_csv(index=False),
    "sorted as text": FRAME.sort_index(axis=1).to_csv(index=False),
    "fractions": labelled(pixel_frame(IMAGES / 255)).to_csv(index=False),
    "decimal commas": labelled(pixel_frame(IMAGES / 255)).to_csv(index=False, sep=";", decimal=","),
    "title and empty rows": "Digits\n\n" + CLEAN.replace("\n", "\r\n\r\n" + "," * 16 + "\r\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
}


def assert_reads(layout, images=IMAGES):
    assert layout.train.sources.dtype == np.uint8
    np.testing.assert_array_equal(layout.train.sources, images)
    assert labels_by_id(layout) == dict(zip("123", LABELS, strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_pixel_table(tmp_path, form):
    assert_reads(read(make(tmp_path, train=FORMS[form])))


def test_typed_pixel_tables(tmp_path):
    FRAME.to_parquet(tmp_path / "digits.parquet")
    FRAME.to_excel(tmp_path / "digits.xlsx", index=False)
    for data in (FRAME, tmp_path / "digits.parquet", tmp_path / "digits.xlsx"):
        assert_reads(read(data))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_colour_rows_interleaved_or_by_plane(order):
    assert_reads(read(labelled(pixel_frame(COLOUR.transpose(order)))), COLOUR)


def test_a_shape_that_is_not_square_must_be_given():
    wide = COLOUR.reshape(3, 4, 12)[..., :5]
    with pytest.raises(LeaflightError, match=r"20 pixel values.*--data\.pixel_shape"):
        read(labelled(pixel_frame(wide)))
    assert_reads(read(labelled(pixel_frame(wide)), pixel_shape=[4, 5]), wide)


@pytest.mark.parametrize("data", ["", "train.csv"])
def test_the_test_table_follows_the_sample_submission(tmp_path, data):
    test = pixel_frame().assign(id=["a", "b", "c"]).to_csv(index=False)
    layout = read(make(tmp_path, train=CLEAN, test=test, sample_submission="id,label\nc,0\na,0\nb,0\n") / data)
    assert (layout.test.ids, layout.test.targets) == (["c", "a", "b"], None)
    np.testing.assert_array_equal(layout.test.sources, IMAGES[[2, 0, 1]])


def test_a_test_table_without_ids_takes_those_of_the_sample(tmp_path):
    make(tmp_path, train=CLEAN, test=pixel_frame().to_csv(index=False), sample_submission="id,label\n0,0\n1,0\n2,0\n")
    test = read(tmp_path).test
    assert test.ids == ["0", "1", "2"]
    np.testing.assert_array_equal(test.sources, IMAGES)
    with pytest.raises(LeaflightError, match="do not match the 3 rows"):
        read(make(tmp_path, sample_submission="id,label\n0,0\n"))


def test_a_split_column():
    assert labels_by_id(read(FRAME.assign(split=["train", "val", "train"])), "val") == {"2": "2"}


@pytest.mark.parametrize(("cell", "message"), [("", "row 3 of train.csv"), ("x", "Row #3"), ("300", "to 300")])
def test_a_bad_pixel(tmp_path, cell, message):
    frame = FRAME.astype(str)
    frame.loc[1, "pixel5"] = cell
    with pytest.raises(LeaflightError, match=message):
        read(make(tmp_path, train=frame.to_csv(index=False)))


def test_numbered_classes_beside_images_are_not_pixels(tmp_path):
    frame = pd.DataFrame(np.eye(16, dtype=int)).add_prefix("class_").assign(image=[f"{n}.jpg" for n in range(16)])
    assert labels_by_id(read(make(tmp_path, *frame.image, train=frame.to_csv(index=False))))["11.jpg"] == "class_11"
    paths = frame.assign(image=[str(tmp_path / name) for name in frame.image])
    assert read(paths).labels.classes[11] == "class_11"


@pytest.mark.parametrize(
    ("form", "images"),
    [
        (IMAGES, IMAGES),
        (IMAGES / 255, IMAGES),
        (IMAGES.astype(np.float32), IMAGES),
        (IMAGES.reshape(3, 16).astype(np.int64), IMAGES),
        (IMAGES[..., None], IMAGES),
        (IMAGES[:, None], IMAGES),
        (COLOUR, COLOUR),
        (COLOUR.transpose(0, 3, 1, 2), COLOUR),
        (np.zeros((3, 5, 5, 4)), np.full((3, 5, 5, 3), 255)),
    ],
)
def test_forms_of_an_array(form, images):
    assert_reads(read((form, LABELS)), images)


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (np.array([10.0, 2.0, 2.0]), {}, ["10", "2", "2"]),
        ([1, 0, 1], {"classes": ["cat", "dog"]}, ["dog", "cat", "dog"]),
        (np.eye(3), {}, ["0", "1", "2"]),
        ([[True, True], [True, False], [False, False]], {"classes": ["p", "q"]}, ["p|q", "p", ""]),
        ([["p"], ["p", "q"], ["q"]], {}, ["p", "p|q", "q"]),
        (pd.Series(list("pqp"), index=[7, 8, 9]), {}, list("pqp")),
    ],
)
def test_forms_of_an_arrays_labels(labels, options, expected):
    assert list(labels_by_id(read((IMAGES, labels), **options)).values()) == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((IMAGES, ["p", "q"]), "3 images, but 2 labels"),
        ((IMAGES * np.nan, LABELS), "Pixels must lie in"),
        ((IMAGES, ["p", None, "q"]), "missing in row 2"),
        (([IMAGES[0], IMAGES[1, :2]], ["p", "q"]), "same size"),
        (IMAGES, "pair"),
    ],
)
def test_bad_arrays(data, message):
    with pytest.raises(LeaflightError, match=message):
        read(data)
