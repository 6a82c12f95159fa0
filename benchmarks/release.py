"""The default `leaflight fit` of this checkout beside that of an earlier commit, in one run.

    python benchmarks/release.py DATA_FOLDER [--revision 4f40229] [--only plant2021 digits] [--out FOLDER]

DATA_FOLDER is as for quality.py. This checkout scores both sides' runs, and so also shows that it opens the older one.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from measuring import LEAFLIGHT, hardware, measure
from quality import scores

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--revision", default="4f40229")
    parser.add_argument("--only", nargs="+", default=["plant2021", "digits", "demo"])
    parser.add_argument("--out", type=Path, help="Where to keep the runs.")
    options = parser.parse_args()
    print(f"{hardware()}\n\n| Input | Version | Scores | Time | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        subprocess.run(["git", "archive", "-o", scratch / "release.zip", options.revision, "src"], cwd=ROOT, check=True)
        shutil.unpack_archive(scratch / "release.zip", scratch)
        versions = {options.revision: scratch / "src", "checkout": ROOT / "src"}
        for code in versions.values():
            measure(*LEAFLIGHT, "fit", "--help", source=code)  # Neither side pays for compiling its modules.
        for name in options.only:
            source = options.data / name
            if name == "digits":
                shutil.unpack_archive(options.data / "digit-recognizer.zip", source := scratch / "digits")
            for version, code in versions.items():
                run = (options.out or scratch) / f"{name}-{version}"
                command = ["demo"] if name == "demo" else ["fit", source]
                seconds, gigabytes, _ = measure(*LEAFLIGHT, *command, "--out", run, source=code)
                found = ", ".join(
                    f"{key} {value:.4f}" for key, value in scores(name, options.data, source, run).items()
                )
                print(f"| {name} | {version} | {found} | {seconds:.0f} s | {gigabytes:.1f} GB |", flush=True)


if __name__ == "__main__":
    main()
