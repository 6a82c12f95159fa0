"""The one step that attaches side files to labelled images: their split, held-out labels, and other columns."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.layout import Findings, Part
from leaflight.data.layouts.listings.held_out_labels import HeldOutLabels
from leaflight.data.layouts.listings.listing import Listing
from leaflight.data.layouts.listings.owners_split import OwnersSplit
from leaflight.data.layouts.names import Split, is_label_name
from leaflight.data.layouts.submission import add_test_images
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, some


def join_side_files(findings: Findings, found: Discovery) -> None:
    """Use every table that names the images, or say that it is not used."""
    listings = found.listings.found
    wanted = None if found.trained else found.options.id_column
    if wanted and not any(listing.table.find_column(wanted) for listing in listings):
        raise LeaflightError(f"No table in {found.name} has a column {wanted!r} that names images (--data.id_column).")
    main = next((each for each in listings if findings.tables and each.table is findings.tables[0]), None)
    split = OwnersSplit(found, main)
    sides = [listing for listing in split.lists if listing.table not in findings.tables]
    if split.parts:
        _divide(findings, HeldOutLabels(findings, found).parts(sides), split)
        if findings.skipped_files and (listed := findings.skipped_files & findings.used_files()):
            findings.take_back({name for name, file in found.files.images.items() if file in listed})
    findings.notes += split.notes + found.listings.notes
    if (val := findings.parts.get("val")) and val.labels is None:
        classes = sorted({name for labels in findings.parts["train"].labels or () for name in labels})
        raise LeaflightError(
            f"The validation images in {found.images.root} ({some(val.images.ids, 2)}) have none of the training "
            f"classes, {some(classes)}. Label them the same way, or read one folder with --data.image_folder."
        )
    add_test_images(findings, found.tables.sample, found.everywhere)
    for name, part in findings.parts.items():
        findings.parts[name] = _with_columns(part, listings, findings.spec.label_columns)
    if givers := [listing.table.name for listing in sides]:
        findings.notes.append(f"The split follows {some(givers)}.")
    if idle := [each.table.name for each in listings if not each.parts and each.table not in findings.tables]:
        findings.notes.append(f"Tables that name the images, and only add columns: {some(idle)}.")
    if unmatched := found.listings.idle + [table.name for table in found.listings.unmatched if found.is_folder]:
        findings.notes.append(f"Tables that name none of the images: {some(unmatched)}.")
    findings.notes += [str(error) for _, error in found.listings.faults]
    findings.record(split_files=tuple(listing.table.name for listing in split.lists))


def _divide(findings: Findings, added: list[tuple[Split, Part]], split: OwnersSplit) -> None:
    """Move each image to the part that the lists give it."""
    pieces = [*findings.parts.items(), *added]
    labelled = {file for _, part in pieces if part.labels is not None for file in part.files}
    sorted_into: dict[Split, list[Part]] = defaultdict(list)
    seen: dict[Split, set[str]] = defaultdict(set)
    # Held-out tables come first, as their own rows say more than those of the training table.
    for home, part in sorted(pieces, key=lambda piece: piece[0] == "train"):
        routes: dict[Split | None, list[int]] = defaultdict(list)
        repeated: dict[Split, int] = defaultdict(int)
        for position, file in enumerate(part.files):
            target = _target(home, split.parts.get(file), bool(part.origin), split)
            if target and file in seen[target]:
                repeated[target] += home == "train"
            elif part.labels is not None or file not in labelled:
                routes[target].append(position)
        for target, positions in routes.items():
            taken = part if len(positions) == len(part.images) else part.take(positions)
            if target:
                sorted_into[target].append(taken)
                seen[target].update(taken.files)
            else:
                findings.skip(taken.images.ids, f"not in {some(each.table.name for each in split.lists)}", taken.files)
        for target, count in repeated.items():
            if count:
                findings.notes.append(
                    f"Images listed for both train and {target} are used only for {target}: {count:,}."
                )
    if not any(part.labels is not None for part in sorted_into["train"]):
        raise LeaflightError(
            f"No labelled image is left to train on after {some(each.table.name for each in split.lists)}. If those "
            "are several splits, keep only one of them beside the images."
        )
    findings.parts = {name: _united(parts, findings) for name, parts in sorted_into.items()}


def _target(home: Split, listed: Split | None, is_from_table: bool, split: OwnersSplit) -> Split | None:
    if split.is_subset:
        return listed
    if home == "train":
        return listed or (None if split.is_complete else home)
    return home if is_from_table or listed in (None, "train") else listed


def _united(parts: list[Part], findings: Findings) -> Part:
    if labelled := [part for part in parts if part.labels is not None]:
        for part in parts:
            if part.labels is None:
                findings.skip(part.images.ids, "held out, but without a label", part.files)
        parts = labelled
    if len(parts) == 1:
        return parts[0]
    manifests = [part.images for part in parts]
    images = Manifest(
        ids=[image_id for each in manifests for image_id in each.ids],
        sources=[source for each in manifests for source in each.sources],
        groups=[name for each in manifests for name in each.groups or [""] * len(each)]
        if any(each.groups for each in manifests)
        else None,
        columns=pd.concat([_columns_of(each) for each in manifests], ignore_index=True).fillna(""),
    )
    return Part(images, [names for part in parts for names in part.labels or ()] if labelled else None)


def _columns_of(images: Manifest) -> pd.DataFrame:
    return pd.DataFrame(index=range(len(images))) if images.columns is None else images.columns.reset_index(drop=True)


def _with_columns(part: Part, listings: list[Listing], label_columns: tuple[str, ...]) -> Part:
    """Add what each table says of the images. Of two columns with one name, the second only fills gaps."""
    columns = {name.casefold(): cells for name, cells in _columns_of(part.images).items()}
    labels = {name.casefold() for name in label_columns}
    for listing in listings:
        wanted = [name for name in listing.cells.columns if name.casefold() not in labels and not is_label_name(name)]
        wanted = [name for name in wanted if name not in listing.table.label_columns]
        if listing.table.name == part.origin or not wanted:
            continue
        row_of = {file: row for row, file in reversed(list(enumerate(listing.files)))}
        if ((rows := np.array([row_of.get(file, -1) for file in part.files], dtype=int)) >= 0).any():
            for name in wanted:
                cells = pd.Series(np.where(rows < 0, "", listing.cells[name].to_numpy()[rows]), name=name, dtype=object)
                held = columns.get(name.casefold(), cells)
                columns[name.casefold()] = held.where(held != "", cells)
    frame = pd.DataFrame({cells.name: cells for cells in columns.values()}, index=range(len(part.images)))
    return replace(part, images=replace(part.images, columns=frame))
