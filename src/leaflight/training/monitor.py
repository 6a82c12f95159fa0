"""Which score picks the best epoch, and which way is better."""

from typing import Any

from lightning.pytorch.callbacks import EarlyStopping

from leaflight.errors import LeaflightError, some
from leaflight.evaluation.scores import HEADLINES
from leaflight.models.classifier import ImageClassifier
from leaflight.options import suggestion


def logged_scores(model: ImageClassifier) -> dict[str, bool | None]:
    """The scores that leaflight logs for a model, each with whether higher is better, where that is known."""
    names = [name for name in ("loss", *HEADLINES) if name != "f1_samples" or not model.labels.exclusive]
    scores: dict[str, bool | None] = {name: "loss" not in name for name in names}
    scores |= {name: metric.higher_is_better for name, metric in model.configure_metrics().items()}
    by_stage = {f"{stage}_{name}": higher for stage in ("val", "train") for name, higher in scores.items()}
    return {"val_calibrated_log_loss": False, **by_stage}


def higher_is_better(trainer: Any, model: ImageClassifier) -> bool:
    """The direction of the model's `monitor`. It is never guessed, except for a name that ends in loss or error."""
    monitor, mode = model.recipe.monitor, model.recipe.mode
    require_logged(trainer, model, "--model.monitor", monitor)
    if mode:
        return mode == "max"
    higher = logged_scores(model).get(monitor)
    if higher is None and not monitor.endswith(("loss", "error")):
        raise LeaflightError(
            f"--model.monitor is {monitor}, which is not among the scores whose direction is known: "
            f"{some((name for name, known in logged_scores(model).items() if known is not None), 20)}. "
            "If your own code logs it, give --model.mode min or max."
        )
    return bool(higher)


def require_monitors(trainer: Any, model: ImageClassifier) -> None:
    """Refuse now what early stopping or a plateau scheduler would fail on after an epoch."""
    for callback in trainer.callbacks:
        if isinstance(callback, EarlyStopping):
            require_logged(trainer, model, "EarlyStopping's monitor", callback.monitor)
    for config in trainer.lr_scheduler_configs:
        if config.reduce_on_plateau:
            require_logged(trainer, model, "The scheduler's monitor", config.monitor)


def require_logged(trainer: Any, model: ImageClassifier, option: str, name: str) -> None:
    """Refuse a name that nothing can log. Code of the user's own may log any."""
    is_stock = all(
        type(each).__module__.startswith(("leaflight.", "lightning.")) for each in (model, *trainer.callbacks)
    )
    known = logged_scores(model)
    if is_stock and name not in known and not name.startswith(("lr-", "train_loss_step")):
        raise unknown_score(option, name, list(known))


def unknown_score(option: str, name: str, known: list[str]) -> LeaflightError:
    return LeaflightError(f"{option} is {name}, but the logged scores are {some(known, 20)}.{suggestion(name, known)}")
