"""The tables that `suite.py` prints: the targets with their verdicts, and the figures behind them."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from statistics import geometric_mean
from typing import Any, NamedTuple

from suite_plan import BUDGETS, CONTENDERS, FLOAT16, FLOAT32, GPU_BUDGET, KNOWN, SHOTS, VERSIONS, Job
from suite_results import Mean, Results

TINY_ACCURACY = {"cifar": 0.90, "fer": 0.58}
SAME_ERROR, OVER_BUDGET = 1.05, 1.1
NAMES = {"accuracy": "accuracy", "auc": "AUC", "f1_samples": "F1", "log_loss": "log loss"}
COLUMNS = ["This version", "Release", "Frozen features", "fastai"]
MISSING = "not measured"


class Row(NamedTuple):
    what: str
    target: str
    verdict: str
    cells: list[str]  # In the order of COLUMNS.


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def counted(text: str, seeds: Iterable[int]) -> str:
    least, most = min(counts := list(seeds)), max(counts)
    return f"{text} ({least})" if least == most else f"{text} ({least} to {most})"


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *(row + [""] * (len(header) - len(row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def no_worse(ours: Mean, theirs: Mean, strictly: bool = False) -> bool:
    beats = operator.gt if strictly else operator.ge
    return all(
        beats(theirs[name], ours[name])
        if name == "log_loss"
        else beats(ours[name], theirs[name])
        # Equal scores may differ in their last bits, as means of different numbers.
        or (not strictly and math.isclose(ours[name], theirs[name]))
        for name in NAMES
        if name in ours.figures
    )


def no_slower(ours: Mean, theirs: Mean) -> bool:
    return ours["seconds"] <= theirs["seconds"]


@dataclass(frozen=True)
class Table:
    results: Results
    sets: dict[str, dict[str, Any]]

    def named(self, photos: bool) -> list[str]:
        return [name for name, about in self.sets.items() if about["photos"] == photos]

    def cell(self, job: Job) -> str:
        parts = []
        if mean := self.results.mean(job):
            scores = [f"{shown} {mean[name]:.4f}" for name, shown in NAMES.items() if name in mean.figures]
            seconds = f"{mean['seconds']:.{2 if job.command == 'predict' else 0}f} s"
            parts.append(counted(", ".join([*scores, seconds]), [mean.seeds]))
        for outcome in ("refused", "failed"):
            if lines := self.results.seeds(job, outcome):
                parts.append(counted(f"{outcome} within {max(line['seconds'] for line in lines):.0f} s", [len(lines)]))
        return "; ".join(parts)

    def judge(self, jobs: list[Job], met: Callable[..., bool], timed: bool = False) -> str:
        """The verdict of `met` on the jobs' means. A failure of this version misses the target."""
        if any(self.results.seeds(job, "failed") for job in jobs if job.contender == "this"):
            return verdict(False)
        means = [self.results.mean(job) for job in jobs]
        if not means or not all(means):
            return MISSING
        if timed and len({name for mean in means for name in mean.hardware}) > 1:
            return "not comparable: timed on different hardware"
        return verdict(met(*means))

    def versus(self, what: str, target: str, job: Job, met: Callable[[Mean, Mean], bool], timed: bool) -> Row:
        jobs = [job._replace(contender=version) for version in VERSIONS]
        return Row(what, target, self.judge(jobs, met, timed), [self.cell(job) for job in jobs])

    def ratio(self, figure: str, jobs: list[Job], bases: list[Job]) -> tuple[float, str]:
        """The geometric mean of each job's figure over that of its base, and its cell. It takes every one of them."""
        pairs = [(self.results.mean(job), self.results.mean(base)) for job, base in zip(jobs, bases, strict=True)]
        if not pairs or not all(mean and base for mean, base in pairs):
            return math.nan, ""

        def positive(mean: Mean, job: Job) -> float:
            # No mistake counts as half of one, since a single zero would decide a geometric mean.
            return max(mean[figure], 0.5 / self.sets[job.set]["test_images"])

        value = geometric_mean(positive(a, job) / positive(b, job) for (a, b), job in zip(pairs, jobs, strict=True))
        return value, counted(f"{value:.3f}", (mean.seeds for mean, _ in pairs))

    def over_release(self, what: str, figure: str, names: list[str], options: str = "") -> Row:
        jobs = {contender: [Job(contender, name, options) for name in names] for contender in CONTENDERS}
        ratios = [self.ratio(figure, jobs[contender], jobs["release"]) for contender in CONTENDERS]
        what, cells = f"{what} ({', '.join(names) or 'no set'}), over the release's", [cell for _, cell in ratios]
        if options:
            return Row(what, "reported", "" if cells[0] else MISSING, cells)
        judged = self.judge(jobs["this"] + jobs["release"], lambda *_: ratios[0][0] <= 0.5, figure == "seconds")
        return Row(what, "0.5 at most", judged, cells)

    def headline(self) -> Iterator[Row]:
        yield self.over_release("Error", "error", list(self.sets))
        yield self.over_release("Time on photos", "seconds", self.named(photos=True))

    def tiny(self, name: str) -> Iterator[Row]:
        ours, cells = Job("this", name), [self.cell(Job(contender, name)) for contender in CONTENDERS]
        if least := TINY_ACCURACY.get(name):
            judged = self.judge([ours], lambda mean: round(mean["accuracy"], 9) >= least)
            yield Row(f"Tiny images: {name}", f"accuracy {least:.2f}", judged, cells)
        photos = [Job("this", other) for other in self.named(photos=True)]
        means, target, allowed = [self.results.mean(job) for job in photos], "no longer than as many photos", None
        if means and all(means):
            rate = sum(mean["seconds"] for mean in means) / sum(self.sets[job.set]["train_images"] for job in photos)
            allowed = rate * self.sets[name]["train_images"]
            target += f": {allowed:.0f} s at the photo sets' rate"
        judged = self.judge([ours, *photos], lambda mean, *_: mean["seconds"] <= allowed, True) if photos else MISSING
        yield Row(f"Tiny images: {name}, time", target, judged, cells[:1])

    def known(self) -> Iterator[Row]:
        for name in KNOWN:
            yield self.versus(name.capitalize(), "no worse", Job("this", name), no_worse, timed=False)
            yield self.versus(f"{name.capitalize()}, time", "no slower", Job("this", name), no_slower, timed=True)
        yield Row("Demo, offline and with no weights", "runs", self.judge([Job("this", "demo")], lambda _: True), [])

    def few(self, shots: int) -> Row:
        ours, frozen = ([Job(contender, name, shots=shots) for name in self.sets] for contender in ("this", "frozen"))
        pairs = zip(self.sets, map(self.results.mean, ours), map(self.results.mean, frozen), strict=True)
        worse = [name for name, mean, peer in pairs if mean and peer and not no_worse(mean, peer)]
        judged = f"{verdict(False)} on {', '.join(worse)}" if worse else self.judge(ours + frozen, lambda *_: True)
        cells = [self.ratio("error", ours, frozen)[1], "", self.ratio("error", frozen, frozen)[1]]
        return Row(f"{shots} images a class: error over the frozen features'", "worse on no set", judged, cells)

    def float32(self) -> Iterator[Row]:
        without, usual = ([Job("this", name, options) for name in self.sets] for options in (FLOAT32, ""))
        value, cell = self.ratio("error", without, usual)
        what = f"No bfloat16, simulated by `{FLOAT32}`: error over that of the default"
        yield Row(what, f"{SAME_ERROR} at most", self.judge(without + usual, lambda *_: value <= SAME_ERROR), [cell])
        yield self.over_release("No bfloat16 in either: error", "error", list(self.sets), FLOAT32)
        yield self.over_release("No bfloat16 in either: time", "seconds", self.named(photos=True), FLOAT32)

    def one_image(self) -> Iterator[Row]:
        names = sorted({job.set for job in self.results.lines if job.command == "predict" and job.set in self.sets})
        for name in names:
            job = Job("this", name, command="predict")
            yield self.versus(f"One image predicted: {name}", "no slower", job, no_slower, timed=True)
        if not names:
            yield Row("One image predicted", "no slower", MISSING, [])

    def curve(self, name: str) -> Iterator[Row]:
        jobs = {Job("this", name, f"--time {budget}"): seconds for budget, seconds in BUDGETS.items()}
        done = [job for job in jobs if self.results.seeds(job) or self.results.seeds(job, "failed")]
        shares = {job: [line["seconds"] / jobs[job] for line in self.results.seeds(job)] for job in jobs}
        cell = "; ".join(
            counted(f"{budget}: {', '.join(f'{share:.2f}' for share in found)}", [len(found)])
            for budget, found in zip(BUDGETS, shares.values(), strict=True)
            if found
        )
        judged = self.judge(done, lambda *_: all(max(shares[job]) <= OVER_BUDGET for job in done))
        yield Row(f"`--time` on {name}: each run's time over its budget", f"{OVER_BUDGET} at most", judged, [cell])

        def within_noise(shorter: Mean, longer: Mean) -> bool:
            answers = self.sets[name]["test_images"] * min(shorter.seeds, longer.seeds)
            return longer["error"] - shorter["error"] <= 2 * math.sqrt(longer["error"] * longer["accuracy"] / answers)

        judged = self.judge(done, lambda *means: all(within_noise(*pair) for pair in combinations(means, 2)))
        means = zip(BUDGETS, map(self.results.mean, jobs), strict=True)
        cell = "; ".join(counted(f"{budget}: {mean['error']:.3f}", [mean.seeds]) for budget, mean in means if mean)
        target = "never up by two standard errors"
        yield Row(f"`--time` on {name}: error", target, judged if len(done) > 1 else MISSING, [cell])

    def gpu(self) -> Iterator[Row]:
        def stronger(ours: Mean, theirs: Mean) -> bool:
            return no_worse(ours, theirs, strictly=True) and ours["seconds"] <= OVER_BUDGET * theirs["seconds"]

        for what, options in (("GPU: leaves", ""), (f"GPU: leaves, `{FLOAT16}`", FLOAT16)):
            job = Job("this", "leaves", options, device="gpu")
            yield self.versus(what, "stronger, in a tenth more time at most", job, stronger, timed=True)
        job, limit = Job("this", "leaves", GPU_BUDGET, device="gpu"), OVER_BUDGET * BUDGETS[GPU_BUDGET.split()[1]]
        judged = self.judge([job], lambda m: m["auc"] >= 0.99 and m["f1_samples"] >= 0.93 and m["seconds"] <= limit)
        judged = verdict(False) if self.results.seeds(job, "refused") else judged
        yield Row(f"GPU: leaves, `{GPU_BUDGET}`", f"AUC 0.99, F1 0.93, {limit:.0f} s", judged, [self.cell(job)])

    def targets(self) -> Iterator[Row]:
        yield from self.headline()
        for name in self.named(photos=False):
            yield from self.tiny(name)
        yield from self.known()
        yield from map(self.few, SHOTS)
        yield from self.float32()
        yield from self.one_image()
        for name in self.sets:
            yield from self.curve(name)
        yield from self.gpu()

    def details(self) -> Iterator[list[str]]:
        cases = [("", 0), *(("", shots) for shots in SHOTS), (FLOAT32, 0), *((f"--time {b}", 0) for b in BUDGETS)]
        for options, shots in cases:
            for name in self.sets:
                cells = [self.cell(Job(contender, name, options, shots)) for contender in CONTENDERS]
                if any(cells):
                    yield [name, f"{shots} images a class" if shots else f"`{options}`" if options else "", *cells]

    def notes(self) -> Iterator[str]:
        lines = self.results.lines.values()
        for hardware, count in Counter(line["hardware"] for line in lines).items():
            yield f"- {count} measurements on {hardware}."
        for commit, count in Counter(line["commit"] for line in lines if line["contender"] == "this").items():
            yield f"- {count} of this version at commit {commit}."
        for line in lines:
            if line["outcome"] != "done":
                job = " ".join(str(line[key]) for key in ("contender", "set", "options") if line[key])
                reason = line["message"].rpartition("\n")[2]
                yield f"- `{job}`, seed {line['seed']}, {line['outcome']}: {reason}"

    def __str__(self) -> str:
        legend = (
            "Times are of whole processes from a cold cache. Figures are means over the number of seeds in brackets, "
            "and ratios are geometric means over the sets. On tiny images, the better frozen features count."
        )
        targets = ([row.what, row.target, row.verdict, *row.cells] for row in self.targets())
        tables = [
            markdown(["What", "Target", "Verdict", *COLUMNS], targets),
            markdown(["Set", "With", *COLUMNS], self.details()),
        ]
        return "\n\n".join([legend, *tables, "\n".join(self.notes())])
