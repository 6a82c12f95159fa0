"""The plain sentences that open a run's report."""

from typing import Any

import numpy as np

from leaflight.evaluation.predictions import Predictions

# Gaps in accuracy smaller than this are not worth acting on.
NOTABLE_GAP = 0.05
GOOD_TRAINING_ACCURACY = 0.85


def verdict(scores: dict[str, Any], validation: Predictions) -> list[str]:
    """How good the model is, its weakest class, and whether it over- or underfits."""
    low, high = scores["intervals"]["accuracy"] or (0, 1)
    guess = np.unique(validation.truth, axis=0, return_counts=True)[1].max() / len(validation)
    right = "is right" if validation.labels.exclusive else "gets every label right"
    images = f"{len(validation):,} images that it was not trained on"
    if "unseen_groups" in scores:
        images = f"the {len(validation):,} validation images"
    elif "groups" in scores:
        images = f"{counted(scores)} that it was not trained on"
    model = "scored model" if "refit" in scores else "model"
    sentences = [
        f"On {images}, the {model} {right} {scores['accuracy']:.1%} of the "
        f"time ({_accuracy_interval(scores)}). Always giving the commonest answer would score {guess:.1%}"
        + (", so the model is not clearly better than that." if low <= guess else ".")
    ]
    sentences += group_sentences(scores)
    present = {name: row for name, row in scores["per_class"].items() if row["support"]}
    if present and (row := present[weakest := min(present, key=lambda name: present[name]["f1"])])["f1"] < 1:
        sentences.append(
            f"Its weakest class is “{weakest}”, with an F1 of {row['f1']:.2f}: "
            f"it finds {round(row['recall'] * row['support']):,} of its {row['support']:,} images."
        )
    refit = [scores["refit"]["note"]] if "refit" in scores else []
    if "train" not in scores:
        return [*sentences, *refit]
    trained = scores["train"]["accuracy"]
    # The training score comes from a sample, so it has noise of its own.
    noise = 2 * np.sqrt(trained * (1 - trained) / scores["train"]["images"])
    if trained - noise > max(high, scores["accuracy"] + NOTABLE_GAP):
        advice = "so it overfits: more images, stronger augmentation or fewer epochs may help"
    elif trained < GOOD_TRAINING_ACCURACY:
        advice = "so it underfits, or the labels are noisy: more epochs or a stronger backbone may help"
    else:
        advice = "which shows neither overfitting nor underfitting"
    return [*sentences, f"On training images it scores {trained:.1%}, {advice}.", *refit]


def group_sentences(scores: dict[str, Any]) -> list[str]:
    """For the validation and the test images: how many share a group with training images, and what the rest score."""
    sentences = []
    for part, found in (("validation", scores), ("test", scores.get("test", {}))):
        if "unseen_groups" in found:
            sentences.append(trained_groups_sentence(found, f"{part} images"))
        if unseen := found.get("unseen_groups"):
            sentences[-1] += (
                f" On unseen groups ({counted(unseen)}), accuracy is {unseen['accuracy']:.1%} "
                f"({_accuracy_interval(unseen)})."
            )
    return sentences


def trained_groups_sentence(scores: dict[str, Any], images: str = "images") -> str:
    """Say that a split which the data gave has mixed groups."""
    mixed, total = scores["images_in_trained_groups"], scores["images"]
    return f"{mixed:,} of the {total:,} {images} share a group with training images, which can flatter the scores." + (
        "" if scores["unseen_groups"] else " There are no unseen groups to score."
    )


def counted(scores: dict[str, Any]) -> str:
    """How many images were scored, and in how many groups if some are related."""
    images, groups = f"{scores['images']:,} image{'s' * (scores['images'] != 1)}", scores.get("groups")
    return f"{images} in {groups:,} group{'s' * (groups != 1)}" if groups else images


def kept_sentence(scores: dict[str, Any]) -> str:
    """Which epoch's weights the run kept, and why."""
    best, trained = scores["best_epoch"], scores["epochs"]
    if isinstance(best, list):
        each = "The folds kept epochs " + ", ".join(
            f"{kept} of {count}" for kept, count in zip(best, trained, strict=True)
        )
    else:
        each = f"{'The scored model kept' if 'refit' in scores else 'Kept'} epoch {best} of {trained}"
    final = f" The final model kept its last, epoch {scores['refit']['epochs']}." if "refit" in scores else ""
    return f"{each}, the best by {scores['monitor']}.{final}"


def refit_sentence(scores: dict[str, Any]) -> str:
    """Which model the scores of a run with `--refit` are those of."""
    scored = "the folds' models, each on images" if isinstance(scores["best_epoch"], list) else "a model on images"
    return (
        f"The validation scores are those of {scored} that it never saw. The final model, in model.ckpt, was then "
        f"trained on {scores['refit']['images']:,} images, those among them, so they cannot score it."
        + (" The test scores are the final model's, on images that it never saw." if "test" in scores else "")
    )


def _accuracy_interval(scores: dict[str, Any]) -> str:
    bounds = scores["intervals"]["accuracy"]
    return "95% interval {:.1%} to {:.1%}".format(*bounds) if bounds else "too few groups for an interval"
