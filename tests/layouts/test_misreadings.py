"""Data that has a plausible wrong reading gets the right one, or a stop whose advice works."""

import json

import pyarrow as pa
import pyarrow.parquet
import pytest
from scipy.io import savemat

from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import by_stem, follow, labels_by_id, make, mask, photo, read, write

KINDS = ("ash", "elm", "oak")
LABEL = {f"leaf{letter}": KINDS[place % 3] for place, letter in enumerate("abcdefghijkl")}
PART = {stem: ("train", "train", "val", "test")[place // 3] for place, stem in enumerate(LABEL)}
EXPECTED = {part: {stem: LABEL[stem] for stem in LABEL if PART[stem] == part} for part in ("train", "val", "test")}
ORDER = {"train": KINDS, "val": KINDS[::-1], "test": ("elm", "oak", "ash")}
CODE = {stem: ORDER[PART[stem]].index(kind) for stem, kind in LABEL.items()}
FLAT = [f"images/{stem}.jpg" for stem in LABEL]


@pytest.mark.parametrize(
    ("image", "labels", "classes"),
    [
        ("{part}/{stem}.jpg", "{part}/labels.txt", "{part}/classes.txt"),
        ("images/{stem}.jpg", "{part}.txt", "{part}_classes.txt"),
        ("{part}/images/{stem}.jpg", "{part}/labels/{stem}.txt", "{part}/labels/classes.txt"),
        ("images/{part}/{stem}.jpg", "labels/{part}/{stem}.txt", "labels/{part}/classes.txt"),
    ],
)
def test_each_part_takes_the_names_in_its_own_list(tmp_path, image, labels, classes):
    files = {classes.format(part=part): list(order) for part, order in ORDER.items()}
    for stem, part in PART.items():
        make(tmp_path, image.format(part=part, stem=stem))
        line = f"{CODE[stem]} 0.5 0.5 0.2 0.2" if "stem" in labels else f"{stem}.jpg {CODE[stem]}"
        files.setdefault(labels.format(part=part, stem=stem), []).append(line)
    assert by_stem(read(write(tmp_path, files))) == EXPECTED


def test_each_parquet_file_names_its_own_classes(tmp_path):
    for part, stems in EXPECTED.items():
        features = {"label": {"_type": "ClassLabel", "names": ORDER[part]}}
        rows = [{"image": {"bytes": photo(0), "path": f"{stem}.png"}, "label": CODE[stem]} for stem in stems]
        table = pa.Table.from_pylist(rows, metadata={"huggingface": json.dumps({"info": {"features": features}})})
        pyarrow.parquet.write_table(table, tmp_path / f"{part}.parquet")
    assert by_stem(read(tmp_path)) == EXPECTED


@pytest.mark.parametrize("name", ["{}_lesion.png", "{}-máscara 2.png", "outline_{}.png"])
@pytest.mark.parametrize("content", [mask, photo])
def test_pixels_tell_a_mask_whatever_its_affix(tmp_path, name, content):
    for seed, (stem, kind) in enumerate(LABEL.items()):
        write(tmp_path, {f"{kind}/{stem}.png": photo(seed), f"{kind}/{name.format(stem)}": content(seed + 50)})
    assert len(read(tmp_path).train) == len(LABEL) * (1 if content is mask else 2)


@pytest.mark.parametrize(("column", "denied"), [("Confidence", 1), ("present", 2), ("seen", 2)])
def test_a_row_may_deny_its_label(tmp_path, column, denied):
    rows = [f"image,label,{column}"]
    for stem, kind in LABEL.items():
        rows += [*[f"{stem},{other},0" for other in KINDS if other != kind][:denied], f"{stem},{kind},1"]
    write(make(tmp_path, *FLAT), {"labels.csv": rows})
    assert labels_by_id(read(tmp_path)) == LABEL


def test_every_label_for_every_image_is_refused(tmp_path):
    rows = [f"{stem},{kind},{'so' if kind == LABEL[stem] else 'not so'}" for stem in LABEL for kind in KINDS]
    with pytest.raises(LeaflightError, match="a column called present"):
        read(write(make(tmp_path, *FLAT), {"labels.csv": ["image,label,verdict", *rows]}))


def with_split_column(root, column, values):
    word = dict(zip(EXPECTED, values.split(), strict=True))
    rows = [f"{stem},{kind},{word[PART[stem]]}" for stem, kind in LABEL.items()]
    return write(make(root, *FLAT), {"labels.csv": [f"image,label,{column}", *rows]})


@pytest.mark.parametrize(
    ("column", "values"),
    [("split", "tr va te"), ("conjunto", "entrenamiento validación prueba"), ("划分", "训练集 验证集 测试集")],
)
def test_the_words_of_a_split_column(tmp_path, column, values):
    assert by_stem(read(with_split_column(tmp_path, column, values))) == EXPECTED


@pytest.mark.parametrize("column", ["split", "subset", "partición"])
def test_a_split_column_that_is_not_understood_stops(tmp_path, column):
    with pytest.raises(LeaflightError, match="should say train, val or test"):
        read(with_split_column(tmp_path, column, "A B C"))


@pytest.mark.parametrize(
    "folders", ["treino validação teste", "training validation evaluation", "train eval test", "train val hold-out"]
)
def test_the_words_of_split_folders(tmp_path, folders):
    folder = dict(zip(EXPECTED, folders.split(), strict=True))
    make(tmp_path, *(f"{folder[PART[stem]]}/{kind}/{stem}.jpg" for stem, kind in LABEL.items()))
    assert by_stem(read(tmp_path)) == EXPECTED


CVAT = "".join(f'<image name="{stem}.jpg"><tag label="{kind}"/></image>' for stem, kind in LABEL.items())
EXPORTS = {
    "annotations.xml": f"<annotations>{CVAT}</annotations>",
    "labels.json": {"classes": KINDS, "labels": {stem: KINDS.index(kind) for stem, kind in LABEL.items()}},
    "output.manifest": [
        {"source-ref": f"s3://bucket/{stem}.jpg", "job": KINDS.index(kind), "job-metadata": {"class-name": kind}}
        for stem, kind in LABEL.items()
    ],
}
AT_SITES = [f"{('north', 'south')[place % 2]}/{stem}.jpg" for place, stem in enumerate(LABEL)]


@pytest.mark.parametrize("name", EXPORTS)
def test_a_tools_export_wins_over_folders_of_sites(tmp_path, name):
    assert by_stem(read(write(make(tmp_path, *AT_SITES), {name: EXPORTS[name]}))) == {"train": LABEL}


def test_unread_annotations_are_not_passed_over_for_folders(tmp_path):
    write(make(tmp_path, *AT_SITES), {"annotations.xml": f"<items>{CVAT}</items>"})
    with pytest.raises(LeaflightError, match="seems to hold labels") as refusal:
        read(tmp_path)
    assert read(tmp_path, layout=follow(refusal, "layout")).labels.classes == ("north", "south")


def test_subjects_are_classes_only_if_confirmed(tmp_path):
    make(tmp_path, *(f"patient_00{place % 2}/{stem}.jpg" for place, stem in enumerate(LABEL)))
    with pytest.raises(LeaflightError, match="named as subjects") as refusal:
        read(tmp_path)
    assert read(tmp_path, layout=follow(refusal, "layout")).labels.classes == ("patient_000", "patient_001")


def test_labels_by_position_are_named_and_a_table_replaces_them(tmp_path):
    savemat(make(tmp_path, *FLAT) / "imagelabels.mat", {"labels": [KINDS.index(kind) + 1 for kind in LABEL.values()]})
    with pytest.raises(LeaflightError, match=r"imagelabels\.mat names no images.*Write a CSV"):
        read(tmp_path)
    write(tmp_path, {"mine.csv": ["file,label", *(f"{stem},{kind}" for stem, kind in LABEL.items())]})
    assert labels_by_id(read(tmp_path)) == LABEL


def test_an_empty_list_is_named(tmp_path):
    with pytest.raises(LeaflightError, match=r"train\.txt is empty"):
        read(write(make(tmp_path, *FLAT), {"train.txt": ""}))


def test_a_row_may_label_the_images_of_several_columns(tmp_path):
    eyes = {f"{stem}_{side}.jpg": kind for stem, kind in LABEL.items() for side in ("left", "right")}
    rows = [
        f"{'MF'[place % 2]},{stem}_left.jpg,{stem}_right.jpg,{','.join(str(int(each == kind)) for each in KINDS)}"
        for place, (stem, kind) in enumerate(LABEL.items())
    ]
    write(make(tmp_path, *eyes), {"data.csv": ["Patient Sex,Left Eye,Right Eye,ash,elm,oak", *rows]})
    with pytest.raises(LeaflightError, match="Several columns") as refusal:
        read(tmp_path)
    assert labels_by_id(read(tmp_path, id_column=follow(refusal, "id_column"))) == eyes


def test_other_columns_are_kept_and_named_when_the_labels_are_chosen(tmp_path):
    layout = read(with_split_column(tmp_path, "ward", "A B C"), label_columns=["label"])
    assert list(layout.train.columns) == ["ward"]
    assert "Columns of labels.csv that are not read as labels: 'ward'." in layout.notes


def test_a_file_whose_keys_are_parts_of_file_names_is_named(tmp_path):
    make(tmp_path, *(f"{kind}/{stem}___Lab {place}.jpg" for place, (stem, kind) in enumerate(LABEL.items())))
    write(tmp_path, {"leaf-map.json": {f"lab {place}": [f"leaf:{place // 2}"] for place in range(len(LABEL))}})
    assert "leaf-map.json" in " ".join(read(tmp_path).notes)
