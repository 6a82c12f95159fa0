"""Tables label the held-out images that folders do not."""

import pytest

from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import by_stem, make, read, write
from tests.layouts.leaves import EXPECTED, KINDS, LABEL, PART, PARTS, STEMS, lines, lists

HELD_OUT = {
    "tables": {f"{part}.csv": ["Id,Class", *lines("{stem},{kind}", PARTS[part])] for part in ("val", "test")},
    "inside the folders": {
        f"{part}/annotations.txt": lines("{stem}.jpg\t{kind}\t0\t{row}\t44\t62", PARTS[part])
        for part in ("val", "test")
    }
    | {
        f"train/{kind}/{kind}_boxes.txt": lines("{stem}.jpg\t0\t{code}\t9\t{row}", STEMS[code:15:3])
        for code, kind in enumerate(KINDS)
    },
    "labels with boxes": {
        f"LOC_{part}_solution.csv": [
            "ImageId,PredictionString",
            *lines("{stem},{kind} 1 2 3 4 {kind} 5 6 7 8 ", stems[:6]),
        ]
        for part, stems in PARTS.items()
    },
    "numbers as in train.txt": lists("meta/{}.txt", "{stem}.jpg {code}"),
    "numbers as in classes.txt": {f"{part}.txt": lines("{stem}.jpg {code}", PARTS[part]) for part in ("val", "test")}
    | {"classes.txt": list(KINDS)},
    "named for no part": {"GT.csv": ["file;label", *lines("{stem}.jpg;{kind}", STEMS[15:])]},
    "0/1 columns": {
        f"{part}.csv": [
            "id,ash,elm,oak",
            *(f"{s},{','.join(str(int(k == LABEL[s])) for k in KINDS)}" for s in PARTS[part]),
        ]
        for part in ("val", "test")
    },
}


@pytest.fixture
def flat_held_out(tmp_path):
    make(tmp_path, *(f"train/{LABEL[stem]}/{stem}.jpg" for stem in PARTS["train"]))
    return make(tmp_path, *(f"{PART[stem]}/images/{stem}.jpg" for stem in STEMS[15:]))


@pytest.mark.parametrize("form", HELD_OUT)
def test_held_out_labels_beside_class_folders(flat_held_out, form):
    assert by_stem(read(write(flat_held_out, HELD_OUT[form]))) == EXPECTED


def test_held_out_labels_that_are_not_the_classes(flat_held_out):
    write(
        flat_held_out, {f"{part}.csv": ["id,label", *lines("{stem},{code}", PARTS[part])] for part in ("val", "test")}
    )
    with pytest.raises(LeaflightError, match=r"\(0, 1, 2\) are not the training classes.*--data\.label_map"):
        read(flat_held_out)
    assert by_stem(read(flat_held_out, label_map=dict(enumerate(KINDS)))) == EXPECTED


def test_a_table_in_each_class_folder_and_numbers_without_their_zeros(tmp_path):
    for code in range(3):
        make(tmp_path, f"Training/0{code}/a.ppm", f"Training/0{code}/b.ppm", f"Test/t{code}.ppm")
        write(
            tmp_path,
            {f"Training/0{code}/GT-0{code}.csv": ["Filename;Width;ClassId", f"a.ppm;{code};{code}", f"b.ppm;9;{code}"]},
        )
    layout = read(
        write(tmp_path, {"GT-final_test.csv": ["Filename;Width;ClassId", "t0.ppm;5;2", "t1.ppm;5;0", "t2.ppm;5;1"]})
    )
    assert layout.labels.classes == ("00", "01", "02")
    assert by_stem(layout)["test"] == {"t0": "02", "t1": "00", "t2": "01"}
    assert layout.train.columns["Width"].tolist() == ["0", "9", "1", "9", "2", "9"]
