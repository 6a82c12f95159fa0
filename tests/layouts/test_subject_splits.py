"""A split that lists subjects, clips or folders holds for each of their images."""

import pytest

from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import by_stem, follow, make, read, write

KIND = {number: ("ill", "well")[number % 2] for number in range(11, 21)}
PART = {number: "train" if number < 17 else "test" for number in KIND}
SHOTS = [(number, f"{'abcdefghij'[number - 11]}{shot}") for number in KIND for shot in "xyz"]


def spelt(form, part=None):
    return [form.format(n=n, kind=KIND[n], part=PART[n]) for n in KIND if part in (None, PART[n])]


def each_part(name, form):
    return {name.format(part): spelt(form, part) for part in ("train", "test")}


def images(form):
    return [form.format(n=n, kind=KIND[n], stem=stem) for n, stem in SHOTS]


def numbers(part):
    return [n for n in KIND if PART[n] == part]


def found(layout):
    return {part: {stem[-2:]: kind for stem, kind in rows.items()} for part, rows in by_stem(layout).items()}


EXPECTED = {part: {stem: KIND[n] for n, stem in SHOTS if PART[n] == part} for part in ("train", "test")}
NESTED, STARTS, FLAT = "all/{kind}/clip_{n}/{stem}.jpg", "{kind}/clip_{n}_{stem}.jpg", "images/{stem}.jpg"
TABLE = {"labels.csv": ["image,location,owner,label", *images("{stem}.jpg,{n},o{n},{kind}")]}
SPLITS = {
    "folder paths": (NESTED, each_part("{}.txt", "{kind}/clip_{n}")),
    "videos with classes": (NESTED, each_part("{}list01.txt", "{kind}/clip_{n}.avi 1")),
    "only the held out": (NESTED, {"test_clips.txt": spelt("clip_{n}", "test")}),
    "a column": (NESTED, {"splits.csv": ["clip,split", *spelt("clip_{n},{part}")]}),
    "tables without headers": (NESTED, each_part("{}.csv", "clip_{n}")),
    "starts of names": (STARTS, {"splits.json": {part: spelt("clip_{n}", part) for part in ("train", "test")}}),
    "starts beside labels": (STARTS, {"splits.csv": ["clip,label,split", *spelt("clip_{n},{kind},{part}")]}),
    "values of a column": (FLAT, TABLE | each_part("{}_owners.txt", "o{n}")),
    "nested numbers": (FLAT, TABLE | {"Splits.json": {"splits": {part: numbers(part) for part in ("train", "test")}}}),
    "pairs": (
        "{kind}/0{n}_099/{stem}.jpg",
        {f"splits/{part}.json": [[f"0{n}", f"0{n + 1}"] for n in numbers(part)[::2]] for part in ("train", "test")},
    ),
    "labelled folders": ("all/study{n}/{stem}.jpg", each_part("{}_studies.csv", "set/all/study{n}/,{kind}")),
}


@pytest.mark.parametrize("case", SPLITS)
def test_a_split_by_subjects_is_followed(tmp_path, case):
    form, files = SPLITS[case]
    assert found(read(write(make(tmp_path, *images(form)), files))) == EXPECTED


def test_clips_may_be_numbered_as_their_frames_are(tmp_path):
    make(tmp_path, *(f"{KIND[n]}/{n}/{frame}.jpg" for n in KIND for frame in range(10, 22)))
    layout = read(write(tmp_path, each_part("{}.txt", "{n}")))
    assert {int(source.parent.name) for source in layout.test.sources} == set(numbers("test"))


def test_one_of_several_splits_by_subjects_can_be_chosen(tmp_path):
    clips = spelt("clip_{n}")
    folds = [{"train": clips[:6], "test": clips[6:]}, {"train": clips[4:], "test": clips[:4]}]
    write(make(tmp_path, *images(NESTED)), {"splits.json": folds})
    with pytest.raises(LeaflightError, match="several splits") as refusal:
        read(tmp_path)
    assert found(read(tmp_path, table=follow(refusal, "table"))) == EXPECTED


@pytest.mark.parametrize(
    "files",
    [
        {"test.txt": ["nobody1", "nobody2"]},
        {"splits.json": {"train": ["nobody1"], "test": ["nobody2"]}},
        {"splits.yaml": "test: [clip_11]"},
        {"test.txt": ["well"]},
        {"test_scores.csv": ["epoch,loss", *spelt("{n},0.{n}")]},
    ],
    ids=str,
)
def test_a_file_that_lists_no_subjects_is_only_named(tmp_path, files):
    layout = read(write(make(tmp_path, *images("{kind}/{n}/{stem}.jpg")), files))
    assert len(layout.train) == len(SHOTS)
    assert next(iter(files)) in " ".join(layout.notes)
