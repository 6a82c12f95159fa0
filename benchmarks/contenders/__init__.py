"""One module for each library that `speed.py` times. Each job runs in a process of its own, and prints JSON last."""
