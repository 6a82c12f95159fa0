"""One module for each library that `speed.py` and `suite.py` time. Each job runs in a process of its own."""
