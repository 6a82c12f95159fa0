"""The file of measurements that `suite.py` adds to, and their means over seeds."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from suite_plan import Job


@dataclass(frozen=True)
class Mean:
    """The figures of one job over its finished seeds: its scores, `error` and `seconds`."""

    figures: dict[str, float]
    seeds: int
    hardware: frozenset[str]

    def __getitem__(self, name: str) -> float:
        return self.figures[name]


class Results:
    """A JSON object on each line. No line is ever changed, and the last one for a job counts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Job, dict[str, Any]] = {}
        for text in path.read_text().splitlines() if path.exists() else []:
            self._take(json.loads(text))

    def _take(self, line: dict[str, Any]) -> None:
        job = Job(*(line[field] for field in Job._fields))
        self.lines[job] = line
        if line["outcome"] == "withdrawn":
            del self.lines[job]

    def add(self, job: Job, **found: Any) -> None:
        line = {**job._asdict(), **found}
        with self.path.open("a") as file:
            file.write(json.dumps(line) + "\n")
        self._take(line)

    def has(self, job: Job) -> bool:
        return job in self.lines and self.lines[job]["outcome"] != "failed"

    def seeds(self, job: Job, outcome: str = "done") -> list[dict[str, Any]]:
        """The lines of all the job's seeds that ended so."""
        return [line for key, line in self.lines.items() if key._replace(seed=0) == job and line["outcome"] == outcome]

    def mean(self, job: Job) -> Mean | None:
        """For the frozen features, when the job names no network, that of the one with the least error."""
        if job.contender == "frozen" and not job.options:
            means = [self.mean(job._replace(options=network)) for network in ("dinov2", "convnext")]
            return min(filter(None, means), key=lambda mean: mean["error"], default=None)
        if not (lines := self.seeds(job)):
            return None
        figures = {name: fmean(line["scores"][name] for line in lines) for name in lines[0]["scores"]}
        if "accuracy" in figures:
            figures["error"] = 1 - figures["accuracy"]
        figures["seconds"] = fmean(line["seconds"] for line in lines)
        return Mean(figures, len(lines), frozenset(line["hardware"] for line in lines))

    def sets(self, chosen: list[str] | None) -> dict[str, dict[str, Any]]:
        """A line of each set of class folders, which has `photos`, `train_images` and `test_images`."""
        found = {job.set: line for job, line in self.lines.items() if "photos" in line}
        return {name: found[name] for name in sorted(found) if not chosen or name in chosen}
