"""Finding images that are the same picture, with no pretrained network and in n log n time."""

from leaflight.data.duplicates.relatives import Relatives, duplicate_groups, find_relatives

__all__ = ["Relatives", "duplicate_groups", "find_relatives"]
