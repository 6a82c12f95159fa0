"""Every ordinary way of saving a table gives the labels of its clean twin."""

import gzip
import unicodedata

import openpyxl
import pandas as pd
import pytest

from leaflight.data.layouts import limits
from leaflight.data.layouts.text import decoded
from leaflight.errors import LeaflightError
from leaflight.spreadsheet import write_csv
from tests.layouts.datasets_on_disk import follow, labels_by_id, make, meaning, read

LABELS = {"a.jpg": "blé", "b.jpg": "golden retriever", "é.jpg": "œillet", "d.jpg": "blé"}
FRAME = pd.DataFrame({"image": list(LABELS), "label": list(LABELS.values())})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
BODY = CLEAN.partition("\n")[2]


def each_row(form, header="image,label"):
    return f"{header}\n" + "".join(form.format(*row, stem=row[0][0]) + "\n" for row in LABELS.items())


FORMS = {
    "semicolon": CLEAN.replace(",", ";"),
    "tab": CLEAN.replace(",", "\t"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "title": "Image labels\n\n" + CLEAN,
    "padded title": "Survey, spring,\nExported by,Ana\n,\n" + CLEAN,
    "title above unusual headers": "Erhebung 2021;\n" + each_row("{};{}", "Datei;Art"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,\n"),
    "unnamed index": FRAME.to_csv(),
    "index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "spaces": each_row('  {} , "{}" ', " image , label "),
    "header case": each_row("{},{}", "IMAGE,Label"),
    "no header": BODY,
    "header repeated": CLEAN + CLEAN,
    "repeated rows": CLEAN + BODY,
    "totals": CLEAN + "Total,4\n",
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "label first": each_row("{1},{0}", "label,image"),
    "no extension": each_row("{stem},{1}"),
    "upper-case extension": CLEAN.replace(".jpg", ".JPG"),
    "converted images": CLEAN.replace(".jpg", ".tif"),
    "backslashes": each_row(".\\images\\{},{}"),
    "paths of another machine": each_row("C:\\Users\\ana\\photos\\{},{}"),
    "date and site": each_row("{},2021-03-04,{},north {stem}", "image,date,label,site"),
    "date and site, unusual label": each_row("{},2021-03-04,{},{stem}", "image,taken,Art,site"),
    "numbers too": FRAME.assign(label_id=[0, 1, 2, 0])[["image", "label_id", "label"]].to_csv(index=False),
    "indicators too": FRAME.join(pd.get_dummies(FRAME.label)).to_csv(index=False),
}


@pytest.fixture
def root(tmp_path):
    return make(tmp_path / "data", *(f"images/{name}" for name in LABELS))


@pytest.fixture
def clean(tmp_path):
    layout = read(make(tmp_path / "clean", *(f"images/{name}" for name in LABELS), train=CLEAN))
    assert labels_by_id(layout) == LABELS
    return meaning(layout)


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(root, clean, form):
    assert meaning(read(make(root, train=FORMS[form]))) == clean


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("labels.xlsx", lambda path: FRAME.to_excel(path, startrow=2, startcol=1)),
        ("labels.parquet", FRAME.to_parquet),
        ("indexed.parquet", FRAME.set_index("image").to_parquet),
        ("labels.csv.gz", lambda path: path.write_bytes(gzip.compress(CLEAN.encode()))),
        ("labels.TSV", lambda path: FRAME.to_csv(path, sep="\t")),
    ],
)
def test_file_kinds_given_as_the_folder_or_the_table(root, clean, name, save):
    save(root / name)
    assert meaning(read(root)) == meaning(read(root / name)) == clean


def test_a_dataframe(root, clean, monkeypatch):
    assert meaning(read(FRAME, image_folder=str(root))) == clean
    assert meaning(read(FRAME.assign(image=[root / "images" / name for name in LABELS]))) == clean
    monkeypatch.chdir(root)
    assert meaning(read(FRAME.assign(image="images/" + FRAME.image))) == clean


def test_a_table_away_from_its_images(root, clean):
    table = make(root / "annotations", train=CLEAN) / "train.csv"
    assert meaning(read(root)) == meaning(read(table, image_folder="../images")) == clean
    with pytest.raises(LeaflightError, match=r"No column of train\.csv names image files.*--data\.image_folder"):
        read(table)


def test_sheets(root, clean):
    with pd.ExcelWriter(root / "book.xlsx") as book:
        pd.DataFrame({"about": ["a survey"]}).to_excel(book, sheet_name="Notes")
        FRAME.assign(label=["x", "y", "x", "y"]).to_excel(book, sheet_name="Ana")
        FRAME.to_excel(book, sheet_name="Ben")
    with pytest.raises(LeaflightError, match=r"book\.xlsx#Ana, book\.xlsx#Ben.*--data\.table"):
        read(root)
    assert meaning(read(root, table="book.xlsx#Ben")) == clean


def test_a_given_encoding(root, clean):
    make(root, train=CLEAN.encode("utf-16-le"))
    with pytest.raises(LeaflightError, match=r"--data\.encoding"):
        read(root)
    assert meaning(read(root, encoding="utf-16-le")) == clean


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_ids_and_labels_stay_text(tmp_path, suffix):
    expected = {"007": "NA", "7": "N/A", "1e5": "None", "NA": "007", "None": "1e5", "nan": "7"}
    frame = pd.DataFrame({"id": list(expected), "label": list(expected.values())})
    make(tmp_path, *(f"{name}.jpg" for name in expected))
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(tmp_path / f"train.{suffix}", index=False)
    layout = read(tmp_path)
    assert labels_by_id(layout) == expected
    assert [source.stem for source in layout.train.sources] == list(expected)


def test_numbers_in_a_sheet_have_no_decimal_point(tmp_path):
    pd.DataFrame({"id": [1, 2], "label": [10, 9]}).to_excel(make(tmp_path, "1.jpg", "2.jpg") / "t.xlsx")
    layout = read(tmp_path)
    assert (labels_by_id(layout), layout.labels.classes) == ({"1": "10", "2": "9"}, ("9", "10"))


def test_a_csv_that_leaflight_wrote_reads_back_unchanged(tmp_path):
    expected = {"=a.jpg": "+ve", "-b.jpg": "-ve", "@c.jpg": "-1"}
    write_csv(pd.DataFrame(expected.items(), columns=["id", "label"]), make(tmp_path, *expected) / "train.csv")
    assert labels_by_id(read(tmp_path)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "train.csv is empty"),
        ("image,label\n", "no rows below its header"),
        (CLEAN.replace("golden retriever", "scab,rust"), "more cells than its header has names in row 3"),
        (CLEAN.replace("golden", '"golden'), "row 3 of train.csv: a quote is not closed"),
        (CLEAN.replace("œillet", '"œillet'), "row 4 of train.csv: a quote is not closed"),
    ],
)
def test_broken_tables(root, content, message):
    with pytest.raises(LeaflightError, match=message):
        read(make(root, train=content))


@pytest.mark.parametrize("name", ["train.xlsx", "train.parquet", "train.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(root, name):
    (root / name).write_text(CLEAN, encoding="utf-8")
    with pytest.raises(LeaflightError, match=f"Cannot read {name}"):
        read(root)


@pytest.mark.parametrize(("limit", "value"), [("TABLE_BYTES", 1000), ("TABLE_ROWS", 100), ("TABLE_CELLS", 100)])
def test_limits_hold_for_what_a_table_unpacks_to(root, monkeypatch, limit, value):
    (root / "train.csv.gz").write_bytes(gzip.compress((CLEAN + BODY * 100).encode()))
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(LeaflightError, match=f"{value:,}"):
        read(root)


def test_a_sheet_with_one_far_cell_is_refused_before_it_is_read(root, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["AB40"] = "image", "x"
    book.save(root / "train.xlsx")
    monkeypatch.setattr(limits, "TABLE_CELLS", 28 * 40 - 1)
    with pytest.raises(LeaflightError, match="too large"):
        read(root)


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [
        ("cp1251", ["здоровый", "больной"]),
        ("gbk", ["白菜", "萝卜"]),
        ("shift_jis", ["すずめ", "カラス"]),
        ("cp1252", ["pêche", "pomme"]),
        ("cp1252", ["Rübe", "Kohl"]),
        ("cp1252", ["piña", "mango"]),
        ("utf-8", ["pêche", "白菜"]),
        ("utf-8-sig", ["Größe", "pomme"]),
        ("utf-16", ["Größe", "süß"]),
        ("utf-16", ["здоровый", "pomme"]),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 30_000])
def test_encodings_are_told_apart_however_late_the_evidence(encoding, classes, plain_rows):
    text = "image,label\r\n" + "a.jpg,plain\r\n" * plain_rows + "".join(f"b.jpg,{name}\r\n" for name in classes)
    assert decoded(text.encode(encoding)).removeprefix("\ufeff") == text


def test_columns_aligned_with_spaces(tmp_path):
    rows = [f"images/c{number}.png  {number % 3 / 3:<20} {('mono', 'poly')[number % 2]}" for number in range(6)]
    make(tmp_path, *(row.split()[0] for row in rows), labels="\n".join(rows))
    with pytest.raises(LeaflightError, match="'column 2' or 'column 3'") as refusal:
        read(tmp_path)
    layout = read(tmp_path, label_columns=follow(refusal, "label_columns"))
    assert list(labels_by_id(layout).values()) == [row.split()[1] for row in rows]
