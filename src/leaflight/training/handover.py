"""Bring a value back from a process that Lightning has spawned, which returns only weights and metrics."""

import os
import pickle
import shutil
import tempfile
import uuid
import weakref
from pathlib import Path
from typing import Any


class Handover:
    """Holds a value. One that a child process puts in reaches the parent through a private temporary folder."""

    def __init__(self) -> None:
        self._value: Any = None
        self._parent = os.getpid()
        self._file = Path(tempfile.gettempdir(), f"leaflight-{uuid.uuid4().hex}", "value")
        weakref.finalize(self, shutil.rmtree, self._file.parent, ignore_errors=True)

    def put(self, value: Any, *, is_first_child: bool) -> None:
        self._value = value
        if is_first_child and os.getpid() != self._parent:
            self._file.parent.mkdir(mode=0o700)
            self._file.write_bytes(pickle.dumps(value))

    def get(self) -> Any:
        if self._value is None and self._file.is_file():
            self._value = pickle.loads(self._file.read_bytes())
            shutil.rmtree(self._file.parent)
        return self._value
