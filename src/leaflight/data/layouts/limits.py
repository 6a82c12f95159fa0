"""Sizes past which input is refused rather than left to exhaust memory or the disk. docs/data.md states them."""

GIB = 2**30

# Photos barely compress, and pixel tables about tenfold.
ZIP_RATIO = 100
ZIP_ALLOWANCE = GIB
ZIP_ENTRIES = 5_000_000
ZIP_DEPTH = 3

TABLE_BYTES = GIB
TABLE_ROWS = 5_000_000
TABLE_COLUMNS = 200_000
# For tables whose cells are held as text. The pixels of a pixel table are bounded by TABLE_BYTES instead.
TABLE_CELLS = 50_000_000

CLASSES = 25_000
# Targets are a dense matrix, with one byte for each image and class.
TARGET_CELLS = 2_000_000_000
