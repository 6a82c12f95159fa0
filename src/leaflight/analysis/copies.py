"""Groups of duplicates, and what is wrong with each."""

import numpy as np
import pandas as pd

from leaflight.analysis.collection import Collection
from leaflight.data.provenance import fingerprints


def describe_duplicates(images: Collection, groups: np.ndarray) -> pd.DataFrame:
    """A row for each image that has a copy, indexed by its row in the collection.

    Beside `group`, `id`, `label` and `part`, three columns describe the whole group: `exact` if its decoded pixels are
    identical, `conflict` if its labels differ, and `leak` if it spans two parts. Groups with either fault come first.
    """
    rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
    table = images.table.loc[rows, ["id", "label", "part"]]
    prints = [fingerprints(part) for part in images.divide(rows)]
    # An unlabelled test image contradicts nothing, but an empty set of labels does.
    known = table["label"].where(rows < len(images.targets))
    kinds = table.assign(pixels=np.concatenate(prints), label=known).groupby(groups[rows]).transform("nunique")
    table = table.assign(exact=kinds["pixels"] == 1, conflict=kinds["label"] > 1, leak=kinds["part"] > 1)
    table.insert(0, "group", pd.factorize(groups[rows])[0])
    table = table.sort_values(["conflict", "leak", "group"], ascending=[False, False, True], kind="stable")
    return table.assign(group=pd.factorize(table["group"])[0] + 1)
