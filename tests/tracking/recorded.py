"""Read back what W&B's client recorded offline."""

import json
import struct
from pathlib import Path

import pandas as pd
from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32 * 1024, 7
WHOLE, LAST = 1, 4


def recorded_runs(folder):
    """Every run under a folder, in the order in which they started."""
    runs = map(Recorded, Path(folder).glob("wandb/offline-run-*/*.wandb"))
    return sorted(runs, key=lambda run: run.started)


class Recorded:
    def __init__(self, path):
        self.files = path.parent / "files"
        self.config, self.history, self.models, self.exit_code = {}, [], [], None
        for record in records(path.read_bytes()):
            kind = record.WhichOneof("record_type")
            if kind == "run":
                run = record.run
                self.id, self.project, self.name = run.run_id, run.project, run.display_name
                self.resume = run.resume
                self.group, self.job_type, self.started = run.run_group, run.job_type, run.start_time.ToNanoseconds()
            elif kind == "config":
                self.config |= values(record.config.update)
            elif kind == "history":
                self.history.append(values(record.history.item))
            elif kind == "artifact" and record.artifact.type == "model":
                self.models.append({file.path: Path(file.local_path) for file in record.artifact.manifest.contents})
            elif kind == "exit":
                self.exit_code = record.exit.exit_code

    def series(self, key):
        return [row[key] for row in self.history if key in row]

    def table(self, key):
        table = json.loads((self.files / self.series(f"{key}.path")[-1]).read_text())
        return pd.DataFrame(table["data"], columns=table["columns"])


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def records(data):
    """The file is a LevelDB log: blocks of chunks, of which several may make one record."""
    position, pending = HEADER, b""
    while position + HEADER <= len(data):
        if (left := -position % BLOCK) < HEADER:
            position += left
        length, kind = struct.unpack_from("<HB", data, position + 4)
        pending += data[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (WHOLE, LAST):
            yield Record.FromString(pending)
            pending = b""
