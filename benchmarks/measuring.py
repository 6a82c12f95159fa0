"""Run a command as a user would, and measure the whole process."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

LEAFLIGHT = [sys.executable, "-m", "leaflight"]


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


class Failed(SystemExit):
    """A command that exited with an error. Unless it is caught, it ends the benchmark with the command's output."""

    def __init__(self, command: str, measured: Measured) -> None:
        super().__init__(f"{measured.output}\nThis failed: {command}")
        self.measured = measured


def measure(
    *command: object, source: Path | None = None, variables: dict[str, str] | None = None, quiet: bool = False
) -> Measured:
    """The time, the peak memory and the output of one process, for which leaflight's cache is empty.

    With `source`, leaflight is imported from that folder. `variables` are added to the environment. With `quiet`, the
    standard error is not shown, and is part of the output.
    """
    paths = os.pathsep.join(map(str, filter(None, [source, Path(__file__).parent, os.environ.get("PYTHONPATH")])))
    words = list(map(str, command))
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        environment = {**os.environ, **(variables or {}), "LEAFLIGHT_CACHE": cache, "PYTHONPATH": paths}
        started = time.perf_counter()
        process = subprocess.Popen(words, env=environment, stdout=output, stderr=output if quiet else None)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        measured = Measured(seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), output.read())
    if status:
        raise Failed(" ".join(words), measured)
    return measured


def run_cold(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one leaflight command."""
    return measure(*LEAFLIGHT, *arguments)[:2]


def hardware() -> str:
    import torch

    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = names[0].split(":")[1].strip() if names else platform.processor()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{processor}, {os.cpu_count()} cores, {gpu}, torch {torch.__version__}"
