"""Time every command on one data set, each as a whole process with a cold cache.

python benchmarks/commands.py DATA [options for the data, such as --data.image_size 32]
"""

import sys
import tempfile
from pathlib import Path

from measuring import hardware, run_cold


def main(data: str, *options: str) -> None:
    print(f"{hardware()}\n\n| Command | Time | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        commands = {
            "`explore`": ["explore", data, "--out", Path(scratch, "explore"), *options],
            "`baseline`": ["baseline", data, "--out", Path(scratch, "baseline"), *options],
            "`fit --folds 2`": ["fit", data, "--out", run, "--folds", 2, *options],
            # Resuming a finished run trains nothing, and writes its results again.
            "Its scores and report alone": ["fit", data, "--ckpt_path", run],
            "`export` of the ensemble": ["export", "--ckpt_path", run, "--out", Path(scratch, "model.onnx")],
        }
        for name, arguments in commands.items():
            seconds, gigabytes = run_cold(*arguments)
            print(f"| {name} | {seconds:.0f} s | {gigabytes:.1f} GB |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
