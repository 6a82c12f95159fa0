"""Use a trained model: load it, predict, score and explain."""
