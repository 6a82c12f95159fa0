"""Kill a run at random moments, and check that each one resumes to the uninterrupted run's result.

    python benchmarks/kills.py DATA [--kills 30] [further options for leaflight fit]

A run's time is mostly imports and training, so the kills take turns among its phases, each at a random moment of it.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import LEAFLIGHT

# Each phase starts when a file like this appears.
PHASES = {
    "caching": "cache/pixels",
    "training": "run/config.yaml",
    "saving": "run/.*.ckpt.*.partial",
    "scoring": "run/history.csv",
    "reporting": "run/validation.csv",
}
RESULTS = ("validation.csv", "metrics.json", "history.csv", "submission.csv", "report.html")


def start(folder: Path, arguments: list[str], *more: str) -> subprocess.Popen[bytes]:
    command = [*LEAFLIGHT, "fit", *arguments, "--out", str(folder / "run"), *more]
    environment = {**os.environ, "LEAFLIGHT_CACHE": str(folder / "cache")}
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)


def wait_for(phase: str, folder: Path, process: subprocess.Popen[bytes], epochs: int) -> float:
    """The moment at which a phase starts. Scoring follows the last epoch's line in the history."""
    while process.poll() is None:
        found = next(folder.glob(PHASES[phase]), None)
        if found and (phase != "scoring" or len(found.read_text().splitlines()) > epochs):
            break
        time.sleep(0.001)
    return time.perf_counter()


def results(folder: Path) -> list[bytes]:
    return [path.read_bytes() for name in RESULTS if (path := folder / "run" / name).exists()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options, arguments = parser.parse_known_args()
    arguments += ["--trainer.max_epochs", str(options.epochs), "--trainer.accelerator", "cpu"]
    with tempfile.TemporaryDirectory() as scratch:
        process = start(folder := Path(scratch), arguments)
        starts = {phase: wait_for(phase, folder, process, options.epochs) for phase in PHASES}
        while process.poll() is None and not (folder / "run/report.html").exists():
            time.sleep(0.001)
        end = time.perf_counter()
        if process.wait():
            sys.exit("The uninterrupted run failed.")
        expected = results(folder)
    lengths = {
        "caching": starts["training"] - starts["caching"],
        "training": starts["scoring"] - starts["training"],
        "saving": 0.01,
        "scoring": starts["reporting"] - starts["scoring"],
        "reporting": end - starts["reporting"],
    }
    chance, failures = random.Random(options.seed), 0
    for number in range(options.kills):
        phase = list(PHASES)[number % len(PHASES)]
        delay = chance.uniform(0, lengths[phase])
        with tempfile.TemporaryDirectory() as scratch:
            process = start(folder := Path(scratch), arguments)
            wait_for(phase, folder, process, options.epochs)
            time.sleep(delay)
            process.kill()
            killed = process.wait() != 0
            resumed = start(folder, arguments, "--ckpt_path", str(folder / "run")).wait() == 0
            same = killed and resumed and results(folder) == expected
        failures += not same
        outcome = "same result" if same else f"FAILED (killed: {killed}, resumed: {resumed})"
        print(f"{number + 1:>3}  {delay:6.3f} s into {phase:<10} {outcome}", flush=True)
    print(f"{options.kills - failures} of {options.kills} resumed to the same files, byte for byte.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
