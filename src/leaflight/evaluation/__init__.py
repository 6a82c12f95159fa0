"""Predictions, and everything that is computed from them."""
