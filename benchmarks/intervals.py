"""How often the 95% intervals hold the true score, and how wide they are, beside a plain bootstrap of the images.

    python benchmarks/intervals.py [--draws 1000] [--cases "['20 patients of 10']"] [--bootstrap false]

Each case is a simulated model. Its true scores are those of a very large sample from it. The plain bootstrap is what
version 0.1.0 reported: percentiles of resampled images, and Wilson's interval for accuracy.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jsonargparse import auto_cli
from scipy.special import expit, softmax

from leaflight.evaluation.influence import influences
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import f1_per_image
from leaflight.evaluation.uncertainty import intervals
from leaflight.labels import LabelSpace

RESAMPLES = 200
TRUE_SCORE_CELLS = 2_000_000


@dataclass(frozen=True)
class Case:
    """A model whose evidence for a class is normal noise, plus `skill` if the image has it.

    Attributes:
        counts: How many groups have each class.
        multilabel_groups: For a multilabel task, how many groups there are.
        size: The images in a group, which share their labels.
        size_spread: The standard deviation of the logarithm of a group's size.
        correlation: The share of the noise's variance that a group's images have in common.
        failures: The share of groups that look like another class altogether.
    """

    counts: tuple[int, ...]
    skill: float
    multilabel_groups: int = 0
    size: int = 1
    size_spread: float = 0.0
    correlation: float = 0.0
    failures: float = 0.0

    def draw(self, random: np.random.Generator) -> Predictions:
        counts = np.array(self.counts)
        if self.multilabel_groups:
            task, truth = "multilabel", random.permuted(np.arange(self.multilabel_groups)[:, None] < counts, axis=0)
        else:
            task = "binary" if len(counts) == 2 else "multiclass"
            truth = np.eye(len(counts), dtype=bool).repeat(counts, axis=0)
        labels = LabelSpace(task, tuple(map(str, range(len(counts)))), allow_empty=True)
        sizes = (self.size * random.lognormal(0, self.size_spread, len(truth))).round().clip(min=1).astype(int)
        groups = np.arange(len(truth)).repeat(sizes)
        looks = np.where(random.random((len(truth), 1)) < self.failures, np.roll(truth, 1, axis=1), truth)
        shared = self.skill * (looks - 0.5) + self.correlation**0.5 * random.standard_normal(truth.shape)
        evidence = shared[groups] + (1 - self.correlation) ** 0.5 * random.standard_normal((len(groups), len(counts)))
        logits = self.skill * evidence + np.log(counts / (1 if labels.exclusive else len(truth) - counts))
        probabilities = softmax(logits, axis=1) if labels.exclusive else expit(logits)
        ids = [""] * len(groups)
        return Predictions(labels, ids, probabilities, labels.decide(probabilities), truth[groups], groups=groups)

    def true_scores(self, cells: int = TRUE_SCORE_CELLS) -> dict[str, float]:
        """Groups do not change what a score tends to, so these come from single images."""
        times = max(25, cells // (len(self.counts) * (self.multilabel_groups or sum(self.counts))))
        counts, groups = tuple(times * count for count in self.counts), times * self.multilabel_groups
        endless = replace(self, counts=counts, multilabel_groups=groups, size=1, size_spread=0)
        found = influences(endless.draw(np.random.default_rng(1)))
        return {name: each.value + each.shortfall for name, each in found.items()}


PATIENTS = Case((10, 10), 1.2, size=10, correlation=0.8)
CASES = {
    "800 images, 2 classes": Case((400, 400), 1.7),
    "200 images, 5 classes": Case((40,) * 5, 2.2),
    "1,000 images, 10 classes, 99% right": Case((100,) * 10, 4.3),
    "600 images, 6 labels": Case((150, 120, 100, 90, 60, 40), 3.0, multilabel_groups=600),
    "20 patients of 10": PATIENTS,
    "20 patients, all right or all wrong": replace(PATIENTS, correlation=1),
    "20 patients, unrelated errors": replace(PATIENTS, correlation=0),
    "20 patients, one in 8 fails": replace(PATIENTS, skill=3.0, correlation=0.2, failures=0.125),
    "20 patients of unequal sizes": replace(PATIENTS, size_spread=1),
    "20 patients, 3 of them ill": replace(PATIENTS, counts=(17, 3)),
    "20 patients, 5 classes": replace(PATIENTS, counts=(4,) * 5, skill=2.2),
    "20 patients, 4 labels": replace(PATIENTS, counts=(10, 6, 4, 2), multilabel_groups=20, skill=2.5),
    "5 patients of 40": replace(PATIENTS, counts=(3, 2), size=40),
    "200 patients of 4": replace(PATIENTS, counts=(100, 100), size=4),
    **{f"{count} of 200 positive": Case((200 - count, count), 1.2) for count in (1, 2, 5, 10)},
    "2 of 200 positive, AUC 0.64": Case((198, 2), 0.35),
    "5 of 200 positive, AUC 0.994": Case((195, 5), 2.5),
    "100 images, seldom a mistake": Case((50, 50), 3.6),
    "100 images, 2% wrong labels": Case((50, 50), 5.0, failures=0.02),
    "300 images, 6 rare labels": Case((90, 60, 6, 4, 3, 2, 2, 1), 2.5, multilabel_groups=300),
    "300 classes of 1": Case((1,) * 300, 3.2),
    "1,000 classes of 2": Case((2,) * 1000, 3.5),
}


def bootstrap(found: Predictions, random: np.random.Generator) -> dict[str, tuple[float, float]]:
    """Version 0.1.0's intervals. A resample is a count for each image."""
    truth, decisions, rows = found.truth, found.decisions, len(found)
    weights = random.multinomial(rows, np.full(rows, 1 / rows), RESAMPLES).astype(np.float32)
    supports = weights @ truth
    ordered = np.empty_like(supports)
    for column, (probabilities, present) in enumerate(zip(found.probabilities.T, truth.T, strict=True)):
        in_order = probabilities[present, None] > probabilities[~present]
        ordered[:, column] = (weights[:, present] * (weights[:, ~present] @ in_order.T)).sum(axis=1)
    f1 = np.ma.divide(2 * weights @ (truth & decisions), np.ma.masked_equal(supports, 0) + weights @ decisions)
    samples = {
        "auc": np.ma.divide(ordered, supports * (rows - supports)).mean(axis=1).compressed(),
        "f1_macro": f1.mean(axis=1).compressed(),
        "f1_samples": weights @ f1_per_image(decisions, truth) / rows,
        "log_loss": weights @ found.labels.log_losses(found.probabilities, truth) / rows,
    }
    bounds = {name: tuple(np.percentile(each, [2.5, 97.5])) for name, each in samples.items()}
    return {**bounds, "accuracy": intervals(replace(found, groups=None))["accuracy"]}


def simulate(case: Case, draws: int, *, with_bootstrap: bool = False, cells: int = TRUE_SCORE_CELLS) -> pd.DataFrame:
    """By method and score: the share of the intervals given that hold the true score, and their mean width."""
    random, true_scores, rows = np.random.default_rng(0), case.true_scores(cells), []
    for _ in range(draws):
        found = case.draw(random)
        methods = {"leaflight": intervals(found)}
        if with_bootstrap:
            methods["bootstrap"] = bootstrap(found, np.random.default_rng(0))
        for method, bounds in methods.items():
            for name, true in true_scores.items():
                if bounds[name]:
                    low, high = bounds[name]
                    rows.append({"method": method, "score": name, "cover": low <= true <= high, "width": high - low})
    return pd.DataFrame(rows).groupby(["method", "score"]).mean()


def main(draws: int = 1000, cases: tuple[str, ...] = tuple(CASES), bootstrap: bool = True) -> None:
    """Print a row of Markdown for each case. Those of over 100 classes get a tenth of the draws."""
    names = ("accuracy", "auc", "f1_macro", "log_loss", "f1_samples")
    print("| Case |", " | ".join(names), "|")
    for title in cases:
        case = CASES[title]
        table = simulate(case, draws // 10 if len(case.counts) > 100 else draws, with_bootstrap=bootstrap)
        cells = table.apply(lambda row: f"{row.cover:.0%}, {row.width:.3f}", axis=1)
        new, old = (cells.get(method, {}) for method in ("leaflight", "bootstrap"))
        shown = [new.get(name, "none") + (f" ({old[name]})" if name in old else "") for name in names]
        print(f"| {title} |", " | ".join(shown), "|", flush=True)


if __name__ == "__main__":
    auto_cli(main)
