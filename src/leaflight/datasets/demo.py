"""scikit-learn's bundled handwritten digits, as a pixel table."""

from pathlib import Path

import pandas as pd

from leaflight.storage import cache_folder, write_text


def write_demo_table() -> Path:
    """Write the 1,797 digits of 8 x 8 pixels into the cache folder, and return the table's path."""
    from sklearn.datasets import load_digits  # Slow to import, and only the demo needs it.

    pixels, labels = load_digits(return_X_y=True)
    table = pd.DataFrame((pixels * 255 / 16).round().astype(int)).add_prefix("pixel").assign(label=labels)
    path = cache_folder() / "demo" / "digits.csv"
    write_text(path, table.to_csv(index=False))
    return path
