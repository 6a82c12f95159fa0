"""Every number that exploring a data set yields."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from leaflight.analysis.collection import Collection, each_image
from leaflight.analysis.colours import Colours
from leaflight.analysis.components import Projection, thumbnails
from leaflight.analysis.copies import describe_duplicates
from leaflight.analysis.features import choose_network, network_features
from leaflight.analysis.label_errors import kernel_features, rank_labels
from leaflight.analysis.previews import Isolation, Samples, sample_classes, try_isolation
from leaflight.analysis.quality import measure_quality
from leaflight.data.duplicates import duplicate_groups
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError, some
from leaflight.sizes import TINY_SIDE


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """What was found in a data set. Tables of images are indexed by row, and `images.pixels(rows)` shows them.

    Attributes:
        images: Every readable image, and the inputs that were skipped.
        table: Each image's id, part, label, size, measures of quality and `flaw`.
        colours: Histograms, means and medians by class.
        against: The class that is compared with the rest.
        samples: Images of each class, with augmented versions.
        backbone: The network that gave the features, or None if pixels stood in for them.
        projections: PCA and k-means on `pixels`, and where there are any on `features` and `isolated` pixels.
        duplicates: The images that have copies, with the marks `exact`, `conflict` and `leak`.
        suspects: The `id`, `label`, `suggested` label and `score` of probable label errors, most suspect first.
        isolation: The subjects without their backgrounds; None for tiny images, unless the data asks for it.
        notes: What was read, and what was left out or done differently.
    """

    images: Collection
    table: pd.DataFrame
    colours: Colours
    against: str
    samples: dict[str, Samples]
    backbone: str | None
    projections: dict[str, Projection]
    duplicates: pd.DataFrame
    suspects: pd.DataFrame
    isolation: Isolation | None
    notes: list[str]

    @classmethod
    def of(cls, data: ImageDataModule, backbone: str | None, pretrained: bool, against: str | None) -> Self:
        """Look at all of the data. `leaflight.explore` describes the options."""
        if against is not None and against not in data.classes:
            raise LeaflightError(f"There is no class {against!r} to set against the rest: {some(data.classes, 20)}.")
        notes = [f"Read as a {data.task} task at {data.image_size} pixels, from {data.layout.description}."]
        notes += [*data.layout.notes, *data.pixel_notes]
        # First, so that missing weights are reported before any work is done.
        network, note = choose_network(data.image_size, backbone, pretrained)
        if network is None:
            notes.append(
                f"{note} Without them, PCA and k-means use pixels only, as does the search for label errors. "
                "That suits digits and characters but is a poor guide for photos."
            )
        images = Collection.load(data.layout, replace(data.preprocessing, isolate=None))
        targets, labelled, seed = images.targets, images.labelled_sets, data.seed
        rows = np.arange(len(targets))

        groups = duplicate_groups(*images.sets.values())
        pixels = thumbnails(each_image(*labelled))
        projections = {"pixels": Projection.of(pixels, rows, targets, seed)}
        if network is None:
            features = kernel_features(pixels, seed)
        else:
            features = np.concatenate([network_features(part, network) for part in labelled])
            projections["features"] = Projection.of(features, rows, targets, seed)
        isolation = try_isolation(data, images) if data.preprocessing.isolate or data.image_size > TINY_SIDE else None
        if isolation is not None:
            projections["isolated"] = isolation.projection

        ranked = images.table.loc[rows, ["id", "label"]].join(
            rank_labels(features, targets, data.labels, groups[rows], seed)
        )
        if len(rare := ranked["id"][ranked["score"].isna()]):
            notes.append(f"These labels were not checked, as their classes have too few images: {some(rare)}.")
        suspects = ranked[(ranked["score"] > 0.5) & (ranked["suggested"] != ranked["label"])]
        commonest = data.classes[targets.sum(axis=0).argmax()]
        return cls(
            images=images,
            table=images.table.join(measure_quality(each_image(*images.sets.values()))),
            colours=Colours.count(each_image(*labelled), targets, data.labels.classes),
            against=against or next((name for name in data.classes if name.lower() == "healthy"), commonest),
            samples=sample_classes(data, images),
            backbone=None if network is None else network.recipe.backbone,
            projections=projections,
            duplicates=describe_duplicates(images, groups),
            suspects=suspects.sort_values("score", ascending=False, kind="stable"),
            isolation=isolation,
            notes=notes,
        )

    @property
    def counts(self) -> pd.Series:
        """The labelled images that have each class."""
        return pd.Series(self.images.targets.sum(axis=0), index=list(self.images.labels.classes), name="count")

    @property
    def combinations(self) -> pd.Series:
        """The labelled images that have each combination of labels, commonest first."""
        return self.table["label"][: len(self.images.targets)].value_counts()

    @property
    def sizes(self) -> pd.Series:
        """The images of each width and height, commonest first."""
        return self.table.value_counts(["width", "height"])

    @property
    def flawed(self) -> pd.DataFrame:
        """The rows of `table` that are blank, blurry or dark, with the least sharp of each first."""
        return self.table[self.table["flaw"] != ""].sort_values(["flaw", "sharpness"])
