"""Run a script as its user would: saved as a file, at the top level of a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

from tests.resilience.processes import ENVIRONMENT


def run_script(path, *arguments, **environment):
    variables = {**os.environ, **ENVIRONMENT, **environment}
    variables.pop("WANDB_SERVICE", None)
    command = [sys.executable, str(path), *map(str, arguments)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace", timeout=900)
    assert done.returncode == 0, f"{Path(path).name}:\n{done.stdout[-1500:]}\n{done.stderr[-4000:]}"
    return done.stdout
