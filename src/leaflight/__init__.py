"""Lightning components for image classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leaflight.analysis.baselines import baseline as baseline
    from leaflight.data.module import ImageDataModule as ImageDataModule
    from leaflight.errors import LeaflightError as LeaflightError
    from leaflight.evaluation.comparison import compare as compare
    from leaflight.evaluation.scores import score as score
    from leaflight.exporting import export as export
    from leaflight.inference.held_out import predict_held_out as predict_held_out
    from leaflight.inference.predictor import load as load
    from leaflight.models.classifier import ImageClassifier as ImageClassifier
    from leaflight.models.recipe import Recipe as Recipe
    from leaflight.process import keep_freed_memory as keep_freed_memory
    from leaflight.report.exploration import explore as explore
    from leaflight.training.folds import cross_validate as cross_validate
    from leaflight.training.folds import fit as fit
    from leaflight.training.run_folder import RunFolder as RunFolder

# Imported on first use, so that `leaflight --help` does not wait for torch.
_MODULES = {
    "ImageClassifier": "models.classifier",
    "ImageDataModule": "data.module",
    "LeaflightError": "errors",
    "Recipe": "models.recipe",
    "RunFolder": "training.run_folder",
    "baseline": "analysis.baselines",
    "compare": "evaluation.comparison",
    "explore": "report.exploration",
    "export": "exporting",
    "cross_validate": "training.folds",
    "fit": "training.folds",
    "keep_freed_memory": "process",
    "load": "inference.predictor",
    "predict_held_out": "inference.held_out",
    "score": "evaluation.scores",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'leaflight' has no attribute {name!r}")
    return getattr(import_module(f"leaflight.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
