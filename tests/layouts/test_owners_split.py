"""However a data set's owner wrote down the split, its held-out images are not trained on."""

import pickle

import numpy as np
import pytest
from scipy.io import savemat

from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import by_stem, follow, make, read, write
from tests.layouts.leaves import (
    EXPECTED,
    FLAT,
    IN_FOLDERS,
    KINDS,
    LABEL,
    PART,
    PARTS,
    STEMS,
    TABLE,
    WITHOUT_VAL,
    lines,
    lists,
)


def column(header, values, separator=","):
    return [header, *(f"{stem}.jpg{separator}{values[PART[stem]]}" for stem in STEMS)]


SPLITS = {
    "names": lists("{}.txt", "{stem}.jpg"),
    "stems in a folder": lists("ImageSets/Main/{}.txt", "{stem}"),
    "_list": lists("{}_list.txt", "{stem}.jpg"),
    "joined words": lists("splits/{}list01.txt", "{stem}.jpg"),
    "comments and Windows": {
        name: "# made in 2020\r\n" + "\r\n".join(each) for name, each in lists("{}.txt", "{stem}").items()
    },
    "with trainval": lists("{}.txt", "{stem}") | {"trainval.txt": STEMS[:18]},
    "only the held-out lists": {"valid.txt": PARTS["val"], "holdout.txt": PARTS["test"]},
    "tables of ids": lists("{}.csv", "{stem}", ["id"]),
    "one JSON": {"split.json": {part: lines("{stem}.jpg", stems) for part, stems in PARTS.items()}},
    "a JSON each": {f"{part}.json": lines("{stem}.jpg", stems) for part, stems in PARTS.items()},
    "JSON from image to part": {"splits.json": {f"{stem}.jpg": part for stem, part in PART.items()}},
    "words in a list": {"assignment.txt": lines("{stem}.jpg {part}")},
    "numbers in a list": {"Eval/list_eval_partition.txt": column("", {"train": 0, "val": 1, "test": 2}, " ")},
    "numbers from 1": {"sets.csv": column("file,set", {"train": 1, "val": 2, "test": 3})},
    "any column of a file so named": {"partition.csv": column("file,value", {"train": 0, "val": 1, "test": 2})},
    "flags": {"sets.csv": column("file,is_val,is_test", {"train": "0,0", "val": "1,0", "test": "0,1"})},
    "by patient": {
        "patients.csv": ["patient_id,split", *(f"P{row},{PART[STEMS[3 * row]]}" for row in range(8))],
        "scans.csv": ["image,patient_id", *(f"{stem},P{row // 3}" for row, stem in enumerate(STEMS))],
    },
}


@pytest.mark.parametrize("form", SPLITS)
@pytest.mark.parametrize("labels", ["folders", "table"])
def test_a_split_beside_any_labels(tmp_path, form, labels):
    root = make(tmp_path, *IN_FOLDERS) if labels == "folders" else write(make(tmp_path, *FLAT), {"labels.csv": TABLE})
    write(root, SPLITS[form])
    assert by_stem(read(root)) == by_stem(read(root, layout=labels)) == EXPECTED
    if labels == "table":
        assert by_stem(read(root / "labels.csv")) == EXPECTED


LABELLED_LISTS = {
    "names": lists("{}.txt", "images/{stem}.jpg {kind}"),
    "tabs": lists("meta/{}.txt", "{stem}\t{kind}"),
    "commas": lists("{}.txt", "{stem}.jpg,{kind}"),
    "label first": lists("{}.txt", "{kind} {stem}.jpg"),
    "a header": lists("{}.txt", "{stem}.jpg {kind}", ["file class"]),
    "MXNet": lists("{}.lst", "{row}\t{kind}\t{stem}.jpg"),
    "numbers and classes.txt": lists("{}.txt", "{stem}.jpg {code}") | {"classes.txt": list(KINDS)},
    "numbers and JSON names": lists("{}_labels.txt", "{stem} {code}")
    | {"class_map.json": {"ash": 0, "elm": 1, "oak": 2}},
    "JSON by class": {
        f"{part}.json": {kind: [stem for stem in stems if LABEL[stem] == kind] for kind in KINDS}
        for part, stems in PARTS.items()
    },
    "JSON rows by part": {
        "split.json": {part: [[f"{s}.jpg", LABEL[s]] for s in stems] for part, stems in PARTS.items()}
    },
    "another header for test": lists("{}.csv", "{stem},{kind}", ["id,label"])
    | {"test.csv": ["file,species", *lines("{stem},{kind}", PARTS["test"])]},
}


@pytest.mark.parametrize("form", LABELLED_LISTS)
@pytest.mark.parametrize("images", [FLAT, IN_FOLDERS])
def test_lists_with_labels(tmp_path, form, images):
    assert by_stem(read(write(make(tmp_path, *images), LABELLED_LISTS[form]))) == EXPECTED


def test_names_and_labels_with_spaces(tmp_path):
    expected = {"my photo 1": "Boeing 737", "my photo 2": "A320", "other 3": "De Havilland Dash 8"}
    write(
        make(tmp_path, *(f"{name}.jpg" for name in expected)),
        {"labels.txt": [f"{k}.jpg {v}" for k, v in expected.items()]},
    )
    assert by_stem(read(tmp_path)) == {"train": expected}


def test_breeds_in_file_names_with_lists_of_numbers_and_boxes(tmp_path):
    names = {stem: f"{kind}_{row}" for row, (stem, kind) in enumerate(LABEL.items())}
    rows = {
        stem: f"{name} {KINDS.index(LABEL[stem]) + 1} {1 + (LABEL[stem] == 'oak')} 1" for stem, name in names.items()
    }
    make(tmp_path, *(f"images/{name}.jpg" for name in names.values()), "images/ash_99.jpg")
    make(tmp_path, *(f"annotations/trimaps/{name}.png" for name in names.values()))
    box = "<annotation><object><name>{}</name></object></annotation>"
    write(tmp_path / "annotations", {
        "list.txt": ["#Image CLASS-ID SPECIES BREED ID", "#ID: 1:3 Class ids", *rows.values()],
        "trainval.txt": [rows[stem] for stem in STEMS[:18]],
        "test.txt": [rows[stem] for stem in STEMS[18:]],
        **{f"xmls/{names[stem]}.xml": box.format("big" if LABEL[stem] == "oak" else "small") for stem in STEMS[:18]},
    })  # fmt: skip
    layout = read(tmp_path)
    assert by_stem(layout) == {part: {names[s]: kind for s, kind in each.items()} for part, each in WITHOUT_VAL.items()}
    assert any(image == "images/ash_99.jpg" and "trainval.txt" in reason for image, reason in layout.skipped)


@pytest.mark.parametrize("in_folders", [True, False])
def test_lists_that_speak_of_images_by_number(tmp_path, in_folders):
    write(make(tmp_path, *(IN_FOLDERS if in_folders else FLAT)), {
        "images.txt": lines("{row} {kind}/{stem}.jpg" if in_folders else "{row} {stem}.jpg"),
        "image_class_labels.txt": [f"{row} {KINDS.index(LABEL[stem]) + 1}" for row, stem in enumerate(STEMS, 1)],
        "classes.txt": [f"{code} {kind}" for code, kind in enumerate(KINDS, 1)],
        "train_test_split.txt": [f"{row} {int(PART[stem] != 'test')}" for row, stem in enumerate(STEMS, 1)],
        "bounding_boxes.txt": lines("{row} 1.0 {code}.0 30.0 4{code}.0"),
    })  # fmt: skip
    assert by_stem(read(tmp_path)) == WITHOUT_VAL


def test_findings_beside_a_table_of_boxes(tmp_path):
    make(tmp_path, *(f"images_00{row % 2}/images/{stem}.png" for row, stem in enumerate(STEMS)))
    write(tmp_path, {
        "Data_Entry.csv": ["Image Index,Finding Labels,Follow-up #,Patient ID,", *lines("{stem}.png,{kind},0,{row},")],
        "BBox_List.csv": ["Image Index,Finding Label,Bbox [x,y,w,h],,,", *lines("{stem}.png,ash,1,2,3,4", STEMS[:14])],
        "train_val_list.txt": lines("{stem}.png", STEMS[:18]),
        "test_list.txt": lines("{stem}.png", STEMS[18:]),
    })  # fmt: skip
    assert by_stem(read(tmp_path)) == WITHOUT_VAL


def test_attributes_below_a_count_with_identities(tmp_path):
    signs = [f"{stem}.jpg {' '.join(' 1' if kind == LABEL[stem] else '-1' for kind in KINDS)}" for stem in STEMS]
    write(make(tmp_path, *FLAT), SPLITS["numbers in a list"] | {
        "Anno/list_attr.txt": ["24", " ".join(KINDS) + " ", *signs],
        "Anno/list_bbox.txt": ["24", "image_id x_1 y_1 width height", *lines("{stem}.jpg   9{code}  7{code} 226 313")],
        "Anno/identity_Faces.txt": [f"{stem}.jpg {row // 3}" for row, stem in enumerate(STEMS)],
    })  # fmt: skip
    layout = read(tmp_path)
    assert by_stem(layout) == EXPECTED
    assert layout.val.columns["identity_id"].tolist() == ["5"] * 3


@pytest.mark.parametrize("form", ["{kind}/{stem}.jpg", "{kind}/{stem}.jpg {code}"])
def test_several_splits_must_be_chosen_between(tmp_path, form):
    other = {
        "train2.txt": lines(form, STEMS[9:]),
        "val2.txt": lines(form, STEMS[:3]),
        "test2.txt": lines(form, STEMS[3:9]),
    }
    write(make(tmp_path, *IN_FOLDERS) / "labels", lists("{}1.txt", form) | other)
    with pytest.raises(LeaflightError, match=r"several splits: labels/train1\.txt, labels/train2\.txt") as refusal:
        read(tmp_path)
    layout = read(tmp_path, table=follow(refusal, "table"))
    assert by_stem(layout) == EXPECTED
    assert list(by_stem(read(tmp_path, table="train2.txt"))["test"]) == STEMS[3:9]


def test_the_held_out_tables_of_the_chosen_fold_or_kind_of_label(tmp_path):
    write(make(tmp_path, *FLAT), lists("images_variant_{}.txt", "{stem} {kind}") | lists("images_{}.txt", "{stem}"))
    write(tmp_path, lists("images_family_{}.txt", "{stem} family {code}"))
    with pytest.raises(LeaflightError, match=r"images_family_train\.txt, images_variant_train\.txt.*--data\.table"):
        read(tmp_path)
    assert by_stem(read(tmp_path, table="images_variant_train.txt")) == EXPECTED


def test_a_held_out_list_that_is_named_is_the_labelled_set(tmp_path):
    write(make(tmp_path, *IN_FOLDERS), SPLITS["names"])
    assert (
        by_stem(read(tmp_path / "test.txt")) == by_stem(read(tmp_path, table="test.txt")) == {"train": EXPECTED["test"]}
    )


def test_halves_that_could_be_either_part(tmp_path):
    halves = [f"{stem},{row % 2}" for row, stem in enumerate(STEMS)]
    with pytest.raises(LeaflightError, match=r"which half is for training.*is_train"):
        read(write(make(tmp_path, *IN_FOLDERS), {"parts.csv": ["id,split", *halves]}))
    assert list(by_stem(read(write(tmp_path, {"parts.csv": ["id,is_train", *halves]})))["test"]) == STEMS[::2]


def test_folds_are_not_a_split(tmp_path):
    rows = ["id,split", *(f"{stem},{row % 3}" for row, stem in enumerate(STEMS))]
    assert by_stem(read(write(make(tmp_path, *IN_FOLDERS), {"folds.csv": rows}))) == {"train": LABEL}


def test_a_log_does_not_name_numbered_images(tmp_path):
    make(tmp_path, *(f"{KINDS[number % 2]}/{number}.jpg" for number in range(12)))
    layout = read(
        write(
            tmp_path,
            {"val_metrics.csv": ["epoch,loss", "1,0.5", "2,0.4", "3,0.4"], "README.txt": ["Version", "1", "of", "it"]},
        )
    )
    assert (len(layout.train), layout.val) == (12, None)


def test_a_file_that_names_images_is_never_passed_over_in_silence(tmp_path):
    names = lines("{stem}.jpg", STEMS[:4])
    notes = " ".join(read(write(make(tmp_path, *IN_FOLDERS), {"blurry.txt": names, "notes.md": names})).notes)
    assert "blurry.txt" in notes
    assert "notes.md" in notes
    with pytest.raises(LeaflightError, match=r"test_files\.pkl names images and seems to hold a split") as refusal:
        read(write(tmp_path, {"test_files.pkl": pickle.dumps(names)}))
    assert by_stem(read(tmp_path, layout=follow(refusal, "layout"))) == {"train": LABEL}


@pytest.mark.parametrize("options", [{}, {"group_column": "Tree"}, {"layout": "folders"}])
def test_side_tables_give_columns_to_class_folders(tmp_path, options):
    trees = [
        "file,tree" if options else "file,tree_id",
        *(f"{stem},T{row % 4}" for row, stem in enumerate(STEMS) if row),
    ]
    files = {"trees.csv": trees, "sites.jsonl": [{"image": "leafa.jpg", "gps": {"site": "n"}}]}
    train = read(write(make(tmp_path, *IN_FOLDERS), files), **options).train
    assert train.ids[:2] == ["images/ash/leafa.jpg", "images/ash/leafd.jpg"]
    assert train.columns.filter(like="tree").iloc[:2, 0].tolist() == ["", "T3"]
    assert train.columns["gps.site"].tolist() == ["n"] + [""] * 23


def test_matlab_lists(tmp_path):
    make(tmp_path, *IN_FOLDERS)
    for part, stems in PARTS.items():
        files = np.array(lines("{kind}/{stem}.jpg", stems), dtype=object)[:, None]
        codes = np.array(lines("{code}", stems), dtype=float)[:, None] + 1
        savemat(tmp_path / f"{part}_list.mat", {"file_list": files, "labels": codes}, do_compression=True)
    assert by_stem(read(tmp_path)) == EXPECTED


def test_a_folder_that_a_held_out_table_labels_is_not_a_class(tmp_path):
    make(tmp_path, *(f"{'later' if PART[stem] == 'test' else kind}/{stem}.jpg" for stem, kind in LABEL.items()))
    layout = read(write(tmp_path, {"test.csv": ["file,label", *lines("{stem},{kind}", PARTS["test"])]}))
    assert (by_stem(layout), layout.labels.classes) == (WITHOUT_VAL, KINDS)


def test_labels_that_all_have_two_words(tmp_path):
    files = {"train.txt": ["a Boeing 737", "b Boeing 747", "c A320"], "val.txt": ["d Boeing 747", "e Boeing 737"]}
    layout = read(write(make(tmp_path, *(f"{name}.jpg" for name in "abcde")), files))
    assert by_stem(layout)["val"] == {"d": "Boeing 747", "e": "Boeing 737"}
    layout = read(write(tmp_path, {"train.txt": ["a great dane", "b shih tzu"], "val.txt": ["c shih tzu"]}))
    assert layout.labels.classes == ("great dane", "shih tzu")


@pytest.mark.parametrize("layout", ["auto", "folders"])
def test_a_split_that_cannot_be_read_stops_the_run(tmp_path, layout):
    files = {"labels.csv": TABLE, "parts.csv": column("id,split", {"train": "train", "val": "vaal", "test": "test"})}
    with pytest.raises(LeaflightError, match=r"'split' of parts\.csv.*'vaal'"):
        read(write(make(tmp_path, *IN_FOLDERS), files), layout=layout)


def test_notes_on_a_few_images_do_not_replace_class_folders(tmp_path):
    files = {"images/ash/leafa.txt": "blurred", "images/elm/leafb.txt": "dark"}
    assert by_stem(read(write(make(tmp_path, *IN_FOLDERS), files))) == {"train": LABEL}


def test_lists_follow_the_chosen_version_of_the_images(tmp_path):
    make(tmp_path, *FLAT, *(name.replace("images", "small") for name in FLAT))
    write(tmp_path, LABELLED_LISTS["tabs"])
    with pytest.raises(LeaflightError, match=r"fits several files.*--data\.image_folder"):
        read(tmp_path)
    layout = read(tmp_path, image_folder="small")
    assert (by_stem(layout), layout.test.sources[0].parent.name) == (EXPECTED, "small")


def test_images_outside_the_parts_that_a_table_holds_out_are_not_called_left_out(tmp_path):
    make(tmp_path, *(f"later/{stem}.jpg" for stem in STEMS[18:]), *(f"train/{LABEL[s]}/{s}.jpg" for s in STEMS[:18]))
    layout = read(write(tmp_path, {"eval.csv": ["file,label", *lines("{stem},{kind}", PARTS["test"])]}))
    assert (by_stem(layout), layout.skipped, layout.notes) == (WITHOUT_VAL, [], ["The split follows eval.csv."])


def test_a_list_of_nearly_all_images_holds_none_out(tmp_path):
    layout = read(write(make(tmp_path, *IN_FOLDERS), {"valid_images.txt": STEMS[1:]}))
    assert by_stem(layout) == {"train": LABEL}
    assert "valid_images.txt" in layout.notes[0]


@pytest.mark.parametrize("header", ["train", "is_training_image", "in_train"])
def test_a_flag_for_training(tmp_path, header):
    rows = [f"{stem},{kind},{PART[stem] != 'test'}" for stem, kind in LABEL.items()]
    assert by_stem(read(write(make(tmp_path, *FLAT), {"all.csv": [f"id,label,{header}", *rows]}))) == WITHOUT_VAL


def test_beside_other_flags_train_is_a_class(tmp_path):
    root = write(make(tmp_path, "a.jpg", "b.jpg"), {"all.csv": ["id,bus,train", "a,1,0", "b,0,1"]})
    assert by_stem(read(root)) == {"train": {"a": "bus", "b": "train"}}


def test_numbers_in_json_name_numbered_files(tmp_path):
    make(tmp_path, *(f"{number}.jpg" for number in range(5)))
    files = {"labels.json": {"ash": [0, 3], "elm": [1, 2, 4]}, "split.json": {"train": [0, 1, 2], "test": [3, 4]}}
    expected = {"train": {"0": "ash", "1": "elm", "2": "elm"}, "test": {"3": "ash", "4": "elm"}}
    assert by_stem(read(write(tmp_path, files))) == expected


def test_a_solution_is_about_the_test_images_of_those_names(tmp_path):
    make(
        tmp_path, "train/ash/1.jpg", "train/elm/2.jpg", "test/1.jpg", "test/2.jpg", solution="id,label\n1,elm\n2,ash\n"
    )
    assert by_stem(read(tmp_path)) == {"train": {"1": "ash", "2": "elm"}, "test": {"1": "elm", "2": "ash"}}


def test_what_is_known_of_patients_does_not_rival_class_folders(tmp_path):
    rows = [
        "image,patient_id,age,sex",
        *(f"{s},P{row // 2},{row // 2},{'MF'[row // 2 % 2]}" for row, s in enumerate(STEMS)),
    ]
    assert by_stem(read(write(make(tmp_path, *IN_FOLDERS), {"metadata.csv": rows}))) == {"train": LABEL}
