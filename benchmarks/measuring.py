"""Run a command as a user would, and measure the whole process."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LEAFLIGHT = [sys.executable, "-m", "leaflight"]


def run_cold(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one leaflight command with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        command = [*LEAFLIGHT, *map(str, arguments)]
        process = subprocess.Popen(command, env={**os.environ, "LEAFLIGHT_CACHE": cache}, stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"This failed: {' '.join(command)}")
        return time.perf_counter() - started, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def hardware() -> str:
    import torch

    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = names[0].split(":")[1].strip() if names else platform.processor()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{processor}, {os.cpu_count()} cores, {gpu}, torch {torch.__version__}"
