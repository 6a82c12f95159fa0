"""Simple scikit-learn models on the split that a network would get, to show what a network has to beat."""

from leaflight.analysis.baselines.ranking import Baseline, Baselines, baseline

__all__ = ["Baseline", "Baselines", "baseline"]
