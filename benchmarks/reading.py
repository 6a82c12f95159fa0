"""Time and peak memory of reading layouts, and of refusing input that is past a limit. Linux only.

    python benchmarks/reading.py [--sizes 20000 200000]

Each case runs in a process of its own, under a cap on memory and CPU time. The images are empty files, as the readers
decode none.
"""

import argparse
import gzip
import io
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from leaflight.data.layouts import limits, read_layout
from leaflight.errors import LeaflightError

MEMORY_CAP_BYTES = 2 * limits.GIB
CPU_CAP_SECONDS = 60
CLASSES = 100
MEBIBYTE = 2**20


def measure(data: str) -> None:
    """Read one data set in this process, and print its cells of the results table."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP_SECONDS, CPU_CAP_SECONDS))
    start = time.process_time()
    try:
        layout = read_layout(data)
        outcome = f"{len(layout.train):,} images, {len(layout.labels.classes)} classes"
    except LeaflightError as error:
        outcome = f"refused: {str(error).replace(str(Path(data).parent) + os.sep, '')[:90]}"
    seconds = time.process_time() - start
    # Unlike getrusage, this does not count what the parent process held.
    peak_kib = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    print(f"{seconds:.1f} | {peak_kib / 1024:.0f} | {outcome}")


def report(case: str, data: Path) -> bool:
    """Print a row of the results table. False if the case crashed or hit a cap."""
    environment = os.environ | {"LEAFLIGHT_CACHE": str(data.parent / "cache")}
    command = [sys.executable, __file__, "--measure", str(data)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    result = done.stdout.strip() or f"| | FAILED ({done.returncode}): {done.stderr.strip()[-120:]!r}"
    print(f"| {case} | {result} |", flush=True)
    return done.returncode == 0


def add_class_folders(root: Path, count: int) -> None:
    for label in range(CLASSES):
        (root / f"class_{label}").mkdir(parents=True)
    for number in range(count):
        (root / f"class_{number % CLASSES}" / f"photo_{number}.jpg").touch()


def add_table(root: Path, count: int) -> None:
    rows = (f"photo_{number},tag_{number % CLASSES} tag_{number % 7}\n" for number in range(count))
    (root / "train.csv").write_text("image,labels\n" + "".join(rows))


def add_split_lists(root: Path, count: int) -> None:
    (root / "train.csv").unlink()
    for part, numbers in (("train", range(count // 5, count)), ("test", range(count // 5))):
        (root / f"{part}.txt").write_text("".join(f"class_{n % CLASSES}/photo_{n} {n % CLASSES}\n" for n in numbers))


def add_label_files(root: Path, count: int) -> None:
    for number in range(count):
        (root / f"class_{number % CLASSES}" / f"photo_{number}.cls").write_text(f"{number % 7}\n")


def expanding_zip(path: Path, mebibytes: int = 1300) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("cat/1.bmp", "w") as member:
        for _ in range(mebibytes):
            member.write(bytes(MEBIBYTE))


def expanding_tar(path: Path, mebibytes: int = 1300) -> None:
    member = tarfile.TarInfo("cat/1.bmp")
    member.size = mebibytes * MEBIBYTE
    path.write_bytes(gzip.compress(member.tobuf()) + gzip.compress(bytes(MEBIBYTE)) * (mebibytes + 1))


def nested_zips(path: Path) -> None:
    content = b""
    for name in ("1.jpg", *["inner.zip"] * limits.ZIP_DEPTH):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(name, content)
        content = buffer.getvalue()
    path.write_bytes(content)


def expanding_table(path: Path) -> None:
    path.write_bytes(gzip.compress(b"0" * MEBIBYTE) * (4 * limits.TABLE_BYTES // MEBIBYTE))


def far_cell(path: Path) -> None:
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"image": ["a.jpg"]}).to_excel(book, index=False)
        book.sheets["Sheet1"]["XFD1048576"] = "x"


def many_cells(path: Path) -> None:
    header = ",".join(f"note {chr(0x4E00 + column)}" for column in range(99))
    path.write_text(f"image,{header}\n" + "a.jpg,1\n" * (limits.TABLE_CELLS // 100 + 1), encoding="utf-8")


def many_classes(path: Path) -> None:
    for number in range(limits.CLASSES + 1):
        (path / str(number)).mkdir(parents=True)
        (path / str(number) / "1.jpg").touch()


PAST_LIMITS: dict[str, Callable[[Path], object]] = {
    "expanding.zip": expanding_zip,
    "expanding.tar.gz": expanding_tar,
    "nested.zip": nested_zips,
    "expanding.csv.gz": expanding_table,
    "long_line.csv": lambda path: path.write_bytes(b"," * 100 * MEBIBYTE),
    "rows.csv": lambda path: path.write_text("image,label\n" + "a.jpg,x\n" * (limits.TABLE_ROWS + 1)),
    "rows.parquet": lambda path: pd.DataFrame({"image": 1}, index=range(limits.TABLE_ROWS + 1)).to_parquet(path),
    "columns.csv": lambda path: path.write_text("a," * limits.TABLE_COLUMNS + "a\n"),
    "cells.csv": many_cells,
    "far_cell.xlsx": far_cell,
    "classes": many_classes,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="*", default=[20_000, 200_000], help="numbers of images")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure)
        return 0
    print("| Case | CPU seconds | Peak MiB | Outcome |\n|---|---|---|---|")
    passed = []
    for count in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            add_class_folders(root := Path(scratch, "data"), count)
            passed.append(report("class folders", root))
            add_table(root, count)
            passed.append(report("table", root))
            add_split_lists(root, count)
            passed.append(report("class folders and split lists", root))
            for part in ("train", "test"):
                (root / f"{part}.txt").unlink()
            add_label_files(root, count)
            passed.append(report("a label file for each image", root))
    for name, write in PAST_LIMITS.items():
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "a.jpg").touch()
            write(Path(scratch, name))
            passed.append(report(name, Path(scratch, name)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
