"""benchmarks/suite.py: its verdicts on a file of made-up measurements, and what it measures again."""

import json
import subprocess
import sys
from pathlib import Path

from PIL import Image

SUITE = Path(__file__).parents[1] / "benchmarks/suite.py"


def line(contender: str, name: str, accuracy: float, seconds: float, **changes: object) -> dict[str, object]:
    job = {"contender": contender, "set": name, "options": "", "shots": 0, "device": "cpu", "command": "fit", "seed": 0}
    about = {"photos": name != "cifar", "train_images": 1000, "test_images": 1000, "hardware": "one", "commit": "abc"}
    return {**job, **about, "outcome": "done", "scores": {"accuracy": accuracy}, "seconds": seconds, **changes}


def suite(work: Path, lines: list[dict[str, object]], *options: object) -> dict[str, list[str]]:
    """The verdict and the cells of each row, by its first cell."""
    with (work / "results.jsonl").open("a") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in lines)
    printed = subprocess.check_output([sys.executable, SUITE, work, *map(str, options)], text=True)
    rows = [[cell.strip() for cell in text.split("|")[1:-1]] for text in printed.splitlines() if text.startswith("|")]
    return {row[0]: row[2:] for row in rows}


def test_verdicts_follow_from_the_file(tmp_path: Path) -> None:
    lines = [
        line("release", "cifar", 0.6, 20),
        line("release", "bolts", 0.8, 100),
        line("this", "cifar", 0.1, 70),
        line("this", "cifar", 0.9, 70),  # The later line counts.
        line("this", "bolts", 0.85, 50),
        line("this", "bolts", 0.91, 70, seed=1),
        line("this", "bolts", 0.7, 10, shots=5),
        line("this", "cifar", 0.7, 10, shots=5),
        line("frozen", "bolts", 0.7, 10, shots=5, options="dinov2"),
        line("frozen", "cifar", 0.6, 10, shots=5, options="dinov2"),
        line("frozen", "cifar", 0.8, 10, shots=5, options="convnext"),
        line("this", "bolts", 0, 4, options="--time 30s", outcome="refused", message="--time is too short."),
        line("this", "bolts", 0.9, 65, options="--time 1m"),
        line("this", "bolts", 0.8, 120, options="--time 2m"),
        line("this", "cifar", 0.9, 67, options="--time 1m"),
        line("this", "bolts", 0, 4, command="predict"),
        line("release", "bolts", 0, 5, command="predict", hardware="another"),
    ]
    rows = suite(tmp_path, lines, "--report")
    assert rows["Error (bolts, cifar), over the release's"] == ["met", "0.387 (1 to 2)", "1.000 (1)", "", ""]
    assert rows["Time on photos (bolts), over the release's"][:2] == ["**missed**", "0.600 (2)"]
    assert rows["Tiny images: cifar"][0] == "met"
    assert rows["Tiny images: cifar, time"][0] == "**missed**"
    assert rows["5 images a class: error over the frozen features'"][0] == "**missed** on cifar"
    assert rows["`--time` on bolts: each run's time over its budget"][0] == "met"
    assert rows["`--time` on cifar: each run's time over its budget"][0] == "**missed**"
    assert rows["`--time` on bolts: error"][0] == "**missed**"
    assert rows["One image predicted: bolts"][0].startswith("not comparable")
    assert rows["GPU: leaves"][0] == "not measured"
    with Image.open(tmp_path / "error-against-time.png") as picture:
        assert picture.format == "PNG"


def test_only_what_is_missing_is_measured(tmp_path: Path) -> None:
    for part in ("train", "test"):
        for name, shade in (("007", 20), ("NA", 220)):
            (folder := tmp_path / "sets/shades" / part / name).mkdir(parents=True)
            for number in range(12):
                Image.new("L", (8, 8), shade + number).save(folder / f"{number}.png")
    kept = line("release", "shades", 0.5, 1000)
    options = ["--suite", tmp_path / "sets", "--only", "sets", "--contenders", "this", "release", "--seeds", 1]
    # A failure is tried again, and the release is not, so this needs no git history.
    failed = line("this", "shades", 0, 1, outcome="failed", message="No room.")
    suite(tmp_path, [kept, failed], *options, "--commit", "def")
    first, _, added = map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())
    assert first == kept
    assert (added["contender"], added["commit"], added["outcome"], added["photos"]) == ("this", "def", "done", False)
