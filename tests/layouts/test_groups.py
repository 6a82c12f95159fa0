import hashlib

import pytest

from leaflight.data.layouts import read_layout
from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import make, read


def partition(manifest):
    """The sets of file names that share a group."""
    found = {}
    for group, source in zip(manifest.groups or range(len(manifest)), manifest.sources, strict=True):
        found.setdefault(group, []).append(source)
    return sorted(map(len, found.values()))


def with_column(root, name, cell, count=60):
    rows = "".join(f"i{k}x.jpg,{'pq'[k // 5 % 2]},{cell(k)}\n" for k in range(count))
    return make(root, *(f"i{k}x.jpg" for k in range(count)), train=f"image,label,{name}\n{rows}")


@pytest.mark.parametrize(
    "name",
    [
        "patient_id",
        "Patient ID",
        "PatientID",
        "patientid",
        "subject",
        "lesion_id",
        "source_video",
        "StudyInstanceUID",
        "location",
        "camera_id",
        "tile_id",
    ],
)
def test_columns_that_name_groups(tmp_path, name):
    layout = read(with_column(tmp_path, name, lambda k: k // 5))
    assert partition(layout.train) == [5] * 12
    assert name in layout.grouping.description and not layout.grouping.is_named


@pytest.mark.parametrize("name", ["Patientennummer", "paciente", "患者编号", "номер пациента", "MRN"])
def test_patients_in_other_languages(tmp_path, name):
    assert partition(read(with_column(tmp_path, name, lambda k: k // 10)).train) == [10] * 6


@pytest.mark.parametrize(
    "cell", [lambda k: f"PX-{k // 5}", lambda k: 100 + k // 5, lambda k: "abcdefghijkl"[k // 5] * 3]
)
def test_a_column_of_any_name_that_gives_the_labels_away(tmp_path, cell):
    assert partition(read(with_column(tmp_path, "cow", cell)).train) == [5] * 12


@pytest.mark.parametrize("name", ["{0}.{1}{2}.{3}.jpg", "{0}{4:02}{1}{3}.jpg"])
def test_subjects_at_the_start_of_names(tmp_path, name):
    images = [(who, label, take) for who in range(10) for label in ("AN", "HA") for take in range(3)]
    names = [
        f"{label}/" + name.format("K" + "ABCDEFGHIJ"[who], label, take, number, who)
        for number, (who, label, take) in enumerate(images)
    ]
    assert partition(read(make(tmp_path, *names)).train) == [6] * 10


@pytest.mark.parametrize("copy", ["{}_flipped", "aug_{}", "{} - Copy", "{}_rot90", "a_original_{}.jpg_" + "0f-" * 12])
def test_copies_that_are_named_after_their_originals(tmp_path, copy):
    names = [f"{label}/{stem}.jpg" for label in "ab" for k in range(4) for stem in (k, copy.format(k))]
    assert partition(read(make(tmp_path, *names)).train) == [2] * 8


def test_a_disease_is_not_an_edit(tmp_path):
    names = [f"{label}/leaf_{label}_{k}.jpg" for label in ("black_rot", "rust", "scab") for k in range(8)]
    assert read(make(tmp_path, *names)).grouping is None


def test_hashes_are_not_groups(tmp_path):
    digests = (hashlib.sha256(str(k).encode()).hexdigest() for k in range(600))
    names = [f"{'ab'[k % 2]}/{each[:8]}-{each[8:12]}.jpg" for k, each in enumerate(digests)]
    assert read(make(tmp_path, *names)).grouping is None


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Patient Age", lambda k: 20 + k // 5),
        ("patient_sex", lambda k: "FM"[k % 2]),
        ("anatom_site", lambda k: k % 7),
        ("location", lambda k: ["arm", "back", "face", "foot", "hand", "neck"][k % 6]),
        ("annotator_id", lambda k: k % 12),
        ("exposure", lambda k: k % 12),
        ("width", lambda k: 100 + k % 12),
        ("patient_id", lambda k: k),
        ("patient_id", lambda k: "unknown"),
    ],
)
def test_columns_that_do_not(tmp_path, name, cell):
    assert read(with_column(tmp_path, name, cell), label_columns=["label"]).train.groups is None


@pytest.mark.parametrize("gap", ["", "NA", "-1", "Unknown"])
def test_images_of_no_known_group_have_nothing_in_common(tmp_path, gap):
    layout = read(with_column(tmp_path, "patient", lambda k: f"{k // 5}{'.0' * (k % 2)}" if k < 40 else gap))
    assert partition(layout.train) == [1] * 20 + [5] * 8


def test_a_patient_holds_its_lesions(tmp_path):
    layout = read(with_column(tmp_path, "lesion_id,patient_id", lambda k: f"{k // 2},{k // 10}"))
    assert partition(layout.train) == [10] * 6


def test_groups_that_are_the_classes_are_not_used(tmp_path):
    layout = read(with_column(tmp_path, "subject", lambda k: k // 5 % 2))
    assert layout.train.groups is None and "'subject' are too few" in " ".join(layout.notes)


@pytest.mark.parametrize(
    "name",
    [
        "{label}/subject{group}/{k}.jpg",
        "{label}/{word}/{k}.jpg",
        "{label}/{group:04}/{k}.jpg",
        "{label}/patient{group:03}/study1/view{k}.jpg",
        "{label}/person{group}_bacteria_{count}.jpg",
        "{label}/img{count}_sub-{group:02}.jpg",
        "{label}/P{group}_{k}.jpg",
        "{label}/{group:08}_{k:03}.jpg",
        "{label}/{label}-{group}041-{k}.jpg",
        "{label}/{word}_frame{k}.jpg",
        "{label}/{word}_jpg.rf.{count:032x}.jpg",
    ],
)
def test_groups_in_paths(tmp_path, name):
    names = [
        name.format(
            label=("cat", "dog")[n // 5 % 2], group=n // 5, word="ann" + "abcdefghijkl"[n // 5], k=n % 5, count=n
        )
        for n in range(60)
    ]
    assert partition(read(make(tmp_path, *names)).train) == [5] * 12


def test_tracks_that_count_from_the_start_in_each_class(tmp_path):
    names = [f"{label}/{track:03}_{k:03}.jpg" for label in "abc" for track in range(5) for k in range(4)]
    assert partition(read(make(tmp_path, *names)).train) == [4] * 15


def test_a_subject_in_several_classes_is_one_group(tmp_path):
    names = [f"{label}/subject{group}_{k}.jpg" for label in "ab" for group in range(4) for k in range(3)]
    assert partition(read(make(tmp_path, *names)).train) == [6] * 4


@pytest.mark.parametrize(
    "name",
    [
        "{label}/{k}.jpg",
        "{label}/{label}_{k}.jpg",
        "{label}.{k}.jpg",
        "{k:03}-{label}.jpg",
        "{label}/IMG_{k:04}.jpg",
        "{label}/n0{number}_{k}.jpg",
        "{label}/part_{shard}/{k}.jpg",
    ],
)
def test_ordinary_paths_have_no_groups(tmp_path, name):
    labels = ["ant" + letter for letter in "abcdefghijkl"]
    names = [name.format(label=each, number=n, k=k, shard=k % 7) for n, each in enumerate(labels) for k in range(14)]
    assert read(make(tmp_path, *names), layout="folders" if "/" in name else "auto").grouping is None


def test_a_named_column_is_used_however_few_its_groups(tmp_path):
    layout = read(with_column(tmp_path, "Farm", lambda k: ["north", "south"][k // 30]), group_column="farm")
    assert partition(layout.train) == [30, 30] and layout.grouping.is_named


def test_later_data_is_grouped_as_training_was_if_it_can_be(tmp_path):
    data = with_column(tmp_path / "first", "farm", lambda k: ["north", "south"][k // 30])
    trained = read(data, group_column="farm").spec
    assert partition(read_layout(data, trained=trained).train) == [30, 30]
    other = with_column(tmp_path / "other", "patient", lambda k: k // 5)
    assert partition(read_layout(other, trained=trained).train) == [5] * 12
    assert read_layout(other, trained=read(other, group_column="none").spec).train.groups is None


def test_inference_can_be_turned_off(tmp_path):
    assert read(with_column(tmp_path, "patient_id", lambda k: k // 5), group_column="none").train.groups is None


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("{}/{}q{}.jpg", r"q(\d)"), ("{0}/farm{2}/{1}.jpg", r"/(farm\d)/"), ("{0}/farm{2}/{1}.jpg", r"farm\d")],
)
def test_a_pattern(tmp_path, name, pattern):
    data = make(tmp_path, *(name.format("ab"[k % 2], k, k // 6) for k in range(12)))
    assert partition(read(data, group_pattern=pattern, layout="folders").train) == [6, 6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_column": "x"}, r"no column 'x' \(--data\.group_column\).*farm"),
        ({"group_pattern": "(zz)"}, "fits no image"),
        ({"group_pattern": "("}, "not a regular expression"),
    ],
)
def test_groups_that_cannot_be_had(tmp_path, options, message):
    with pytest.raises(LeaflightError, match=message):
        read(with_column(tmp_path, "farm", lambda k: k // 5), **options)


@pytest.mark.parametrize("part", ["val", "test"])
def test_a_given_split_may_mix_only_inferred_groups(tmp_path, part):
    data = with_column(tmp_path, "patient,split", lambda k: f"{k // 5},{part if k > 47 else 'train'}")
    with pytest.raises(LeaflightError, match=r"1 groups of the column 'patient' in both training and \w+: 9\."):
        read(data, group_column="patient")
    layout = read(data)
    assert len(getattr(layout, part)) == 12 and set(layout.train.groups) & set(getattr(layout, part).groups) == {"9"}
