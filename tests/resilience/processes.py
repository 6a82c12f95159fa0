"""Start the real program."""

import os
import socket
import subprocess
import sys
import time

# One thread each, so that several processes share a small machine without spinning.
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def start(*arguments, launcher=(), environment=None, **options):
    return subprocess.Popen(
        [sys.executable, *map(str, launcher), "-m", "leaflight", *map(str, arguments)],
        env={**os.environ, **ENVIRONMENT, **(environment or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def finish(process, code=0):
    """The process's output, once it has ended with this code; None accepts any failure."""
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    assert process.returncode == code if code is not None else process.returncode != 0, output
    return output


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
