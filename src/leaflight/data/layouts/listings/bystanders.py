"""Files that name images, but are not meant as labels or a split: a model's outputs, and working lists."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from leaflight.data.layouts.files import file_name, without_suffix
from leaflight.data.layouts.names import is_label_name, names_outputs, names_results, role_of, says_only_the_part
from leaflight.data.layouts.table import Table
from leaflight.data.layouts.tables import Tables, is_plainly_named

if TYPE_CHECKING:
    from leaflight.data.layouts.listings.listing import Listing

_OUTPUT_COLUMN = re.compile(
    r"(?i)(y[ _]?)?pred(s|icted|ictions?)?([ _]?(label|class)s?)?|(prob|proba|probability|logit)[ _.].+"
)


def holds_outputs(table: Table, tables: Tables, classes: Callable[[], set[str]]) -> bool:
    """Whether a model wrote a table. `results.csv` may also be a laboratory's, or a labelling tool's."""
    stem = without_suffix(file_name(table.name))
    if names_outputs(stem):
        return True
    trains = (each for each in tables.every if is_plainly_named(each.name, "train"))
    if is_label_name(stem) or any(each.header == table.header for each in trains):
        return False
    # A test table may have one prediction throughout, as a place to fill in.
    outputs = list(filter(_OUTPUT_COLUMN.fullmatch, table.columns))
    predicts = bool(outputs) and table.text(1000)[outputs].nunique().max() > 1
    if tables.role_of(table).split:
        return predicts or names_results(stem)
    has_labels = table.label_columns or any(map(is_label_name, table.columns))
    return (predicts or (names_results(stem) and not has_labels)) and len(classes()) > 1


def working_lists(listings: list["Listing"], tables: Tables) -> list["Listing"]:
    """Those such as `to_test.txt`, whose names say more than the part, and which nothing else shows to be a split."""
    families: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for listing in listings:
        if listing.role.split:
            families[listing.role.family] |= listing.images
    chosen = {tables.role_of(table).family for table in tables.given if tables.role_of(table).split}
    trains = [each.images for each in listings if each.role.split == "train" and _is_plain(each)]

    def is_part(listing: "Listing") -> bool:
        return (
            _is_plain(listing)
            or bool(listing.splits or listing.evidence)
            or listing.role.family in chosen
            or 2 * len(families[listing.role.family]) >= len(listing.finder.files.images)
            or any(map(listing.images.isdisjoint, trains))
            or all(listing.finder.split_of(name) in ("val", "test") for name in listing.names if name)
        )

    def scores_held_out(listing: "Listing") -> bool:
        table = listing.table
        is_named = names_results(file_name(table.name)) and not is_label_name(file_name(table.name))
        return listing.is_held_out and table not in tables.given and is_named

    return [each for each in listings if scores_held_out(each) or (each.role.split and not is_part(each))]


def _is_plain(listing: "Listing") -> bool:
    return says_only_the_part(role_of(without_suffix(file_name(listing.table.name.partition("#")[0]))))
