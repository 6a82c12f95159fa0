"""Which files give the data's own split, and the part that they put each image in."""

from collections import defaultdict
from collections.abc import Iterable

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.listings.listing import Listing
from leaflight.data.layouts.listings.main_table import path_labels
from leaflight.data.layouts.names import Split
from leaflight.errors import LeaflightError, some

_CAUTION: dict[Split, int] = {"train": 0, "val": 1, "test": 2}


def _merged(claims: Iterable[tuple[str | None, Split | None]]) -> dict[str, Split]:
    """Each file's part. One that is listed twice is held out, or its score would mean nothing."""
    parts: dict[str, Split] = {}
    for file, split in claims:
        if file and split and _CAUTION[split] >= _CAUTION[parts.get(file, "train")]:
            parts[file] = split
    return parts


def _claims(listings: Iterable[Listing]) -> dict[str, Split]:
    return _merged(claim for each in listings for claim in zip(each.files, each.parts, strict=False))


class OwnersSplit:
    """The split that lists and tables give.

    Attributes:
        lists: Those that are followed.
        parts: The part of each file that they name.
        is_complete: Whether an image that they leave out is not for training.
        is_subset: Whether the user named a held-out list, which is then the whole labelled set.
        notes: Sentences that the user should see.
    """

    def __init__(self, found: Discovery, main: Listing | None) -> None:
        self.lists: list[Listing] = []
        self.parts: dict[str, Split] = {}
        self.notes: list[str] = []
        self.is_complete = self.is_subset = False
        listings = found.listings.found
        given = [listing for listing in listings if listing.table in found.tables.given]
        anchor = next((each for each in given if not each.is_held_out), given[0] if given else None)
        anchor = main if main in given else anchor or main
        if anchor and anchor is not main and (anchor.is_held_out or not any(anchor.parts)):
            self.lists, self.parts = [anchor], dict.fromkeys(anchor.images, "train")
            self.is_complete, self.is_subset = True, anchor.is_held_out
        if anchor and anchor.is_held_out:
            return
        before = found.trained.split_files if found.trained and not given else ()
        lead = anchor if anchor and any(anchor.parts) else next((e for e in listings if e.table.name in before), None)
        self._follow(self._families(found, main), lead)
        trains = [each for each in self.lists if "train" in each.parts and each is not main]
        trains = [each for each in trains if each.splits or not each.is_spreadsheet or each.cells.columns.empty]
        trains = [each for each in trains if not each.table.holds_boxes]
        holds_out = any(part != "train" for part in self.parts.values())
        self.is_complete |= anchor in trains or (bool(trains) and holds_out and not given)

    def _families(self, found: Discovery, main: Listing | None) -> list[list[Listing]]:
        families = defaultdict(list)
        labelled = main.images if main else set()
        if not main and any(each.is_held_out for each in found.listings.found) and (paths := path_labels(found)):
            labelled = set(paths.parts["train"].files)
        for listing in found.listings.found:
            if listing.is_held_out and labelled and len(labelled & listing.images) >= 0.9 * len(labelled):
                # Test images that were not downloaded, say, and are numbered as the training images are.
                self.notes.append(f"{listing.table.name} names nearly every labelled image, so it holds none out.")
            elif any(listing.parts):
                families[listing.table.name if listing.splits else listing.role.family].append(listing)
        return list(families.values())

    def _follow(self, families: list[list[Listing]], lead: Listing | None) -> None:
        """Take each family of lists, such as train1.txt with test1.txt, unless it is another way to split."""
        ignored = []
        families.sort(key=lambda family: (lead not in family, not any(map(str.isalpha, family[0].role.family))))
        for family in families:
            own = _claims(family)
            is_rival = not set(own.values()).isdisjoint(part for each in self.lists for part in set(each.parts))
            # A list of training images does not deny that another holds some of them out.
            has_held_out = any(part != "train" for part in self.parts.values()) and set(own.values()) != {"train"}
            if is_rival and has_held_out and any(self.parts.get(file, part) != part for file, part in own.items()):
                if lead is None:
                    raise _several_splits([each for family in families for each in family])
                ignored += family
            else:
                self.lists += family
                self.parts = _merged([*self.parts.items(), *own.items()])
        if ignored:
            self.notes.append(f"Other splits, which are not used: {some(each.table.name for each in ignored)}.")


def _several_splits(listings: list[Listing]) -> LeaflightError:
    names = [listing.table.name for listing in listings if "train" in listing.parts]
    return LeaflightError(
        f"The data comes with several splits: {some(names or (each.table.name for each in listings), 8)}. "
        + (f"Choose one, as in --data.table {names[0]}." if names else "Keep only one of them beside the images.")
    )
