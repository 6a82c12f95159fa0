import csv

import pandas as pd
import pytest

from leaflight.errors import LeaflightError
from leaflight.spreadsheet import read_csv, write_csv

FORMULAS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "\r=1"]
PLAIN = ["-1", "+2.5", "-1e-05", "007", "NA", "", "a=b", "'quoted", "naïve, too"]


def cells_as_saved(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_stay_text_and_the_rest_is_untouched(tmp_path):
    write_csv(pd.DataFrame({"=id": FORMULAS + PLAIN, "score": -0.5}), tmp_path / "out.csv")
    header, *rows = cells_as_saved(tmp_path / "out.csv")
    assert header == ["'=id", "score"]
    assert rows == [[f"'{name}", "-0.5"] for name in FORMULAS] + [[name, "-0.5"] for name in PLAIN]


def test_names_come_back_unchanged_and_the_frame_is_not_altered(tmp_path):
    names = [*FORMULAS, *PLAIN, "'=1", "''=1", "'-1", "a\r=1", "two\nlines"]
    frame = pd.DataFrame({"@id": names, "fold": 1})
    write_csv(frame, tmp_path / "out.csv")
    assert read_csv(tmp_path / "out.csv").to_dict("list") == {"@id": names, "fold": ["1"] * len(names)}
    assert frame["@id"].tolist() == names


def test_a_table_without_rows_keeps_its_header(tmp_path):
    write_csv(pd.DataFrame(columns=["id", "reason"]), tmp_path / "out.csv")
    assert list(read_csv(tmp_path / "out.csv").columns) == ["id", "reason"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(LeaflightError, match=r"gone\.csv"):
        read_csv(tmp_path / "gone.csv")
