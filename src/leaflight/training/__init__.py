"""Training runs: the callback that writes a run folder, and folds."""
