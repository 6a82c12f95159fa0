"""Files that are stored twice on purpose, or by a slip in unpacking."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import xxhash

from leaflight.data.layouts.columns.repeats import is_common
from leaflight.data.layouts.files import Files, file_name, folder_of
from leaflight.data.layouts.layout import Findings, Part
from leaflight.data.layouts.names import splits_of
from leaflight.data.layouts.options import LayoutOptions

_PROBED_FILES = 200
_NO_LABEL = re.compile(r"(?i)no[ _-]?(labels?|tags?|class)|none")


def _digest(path: str) -> str:
    try:
        return xxhash.xxh3_128_hexdigest(Path(path).read_bytes())
    except OSError:
        return path  # Like no other file. Decoding reports it.


def nested_copies(files: Files) -> list[str]:
    """The images of a folder that repeats the folders around it, as `pets/pets/cat` does `pets/cat`."""
    folders = set(map(folder_of, files.images))
    suspects = set()
    for parts in (folder.split("/") for folder in folders):
        for start, end in combinations(range(len(parts)), 2):
            if "/".join(parts[:start] + parts[end:]) in folders and not splits_of(parts[start:end]):
                suspects.add(("/".join(parts[:end]), "".join(f"{part}/" for part in parts[:start])))
    copies: dict[str, None] = {}
    for inner, outer in sorted(suspects, key=lambda pair: (-pair[0].count("/"), pair))[:_PROBED_FILES]:
        inside = [name for name in files.images if name.startswith(f"{inner}/") and name not in copies]
        twins = {name: twin for name in inside if (twin := outer + name[len(inner) + 1 :]) in files.images}
        twins = {name: twin for name, twin in twins.items() if twin not in copies}
        is_namesake = file_name(inner).casefold() == (file_name(outer[:-1]) or files.root.name).casefold()
        probed = list(twins.items())[:: len(twins) // 20 + 1]
        if twins and (is_namesake or all(_digest(files.images[a]) == _digest(files.images[b]) for a, b in probed)):
            around = sum(name.startswith(outer) and name not in copies for name in files.images) - len(inside)
            if len(twins) >= 0.9 * min(len(inside), around):
                copies |= dict.fromkeys(inside if len(inside) <= around or len(twins) < around else twins.values())
    return sorted(copies)


def unite_class_folders(findings: Findings, options: LayoutOptions) -> None:
    """Give several labels to a file that lies in several class folders, if that is common enough to be meant."""
    if findings.spec.reader != "folders" or options.task in ("binary", "multiclass"):
        return
    train = findings.parts["train"]
    several = _shared(train)
    images = len(train.images) - sum(len(positions) - 1 for positions in several)
    if options.task is None and not (is_common(len(several), images) and len(set(train.labels or ())) > 2):
        return
    for split, part in findings.parts.items():
        if part.labels is not None:
            labels = [() if _NO_LABEL.fullmatch(names[0]) else names for names in part.labels]
            repeats = set()
            for first, *rest in several if part is train else _shared(part):
                labels[first] = tuple(dict.fromkeys(name for each in (first, *rest) for name in labels[each]))
                repeats.update(rest)
            findings.skipped_files.update(part.take(sorted(repeats)).files)
            kept = [position for position in range(len(labels)) if position not in repeats]
            findings.parts[split] = replace(part, labels=labels).take(kept)
    if several:
        findings.notes.append(f"{len(several):,} images lie in several class folders, and get all those labels.")


def _shared(part: Part) -> list[list[int]]:
    """The positions of each file that lies under one name in several classes."""
    by_name = defaultdict(list)
    for position, image_id in enumerate(part.images.ids):
        by_name[file_name(image_id)].append(position)
    namesakes = [positions for positions in by_name.values() if len(positions) > 1]
    files, labels = part.files if namesakes else [], part.labels or ()

    def identical(groups: list[list[int]]) -> list[list[int]]:
        by_content: dict[str, list[int]] = {}
        for positions in groups:
            own = defaultdict(list)
            for position in positions:
                own[_digest(files[position])].append(position)
            by_content |= {digest: each for digest, each in own.items() if len({labels[one] for one in each}) > 1}
        return list(by_content.values())

    # Many sets count from 0.jpg in every class, and reading all their files would take long.
    probed = namesakes[:: sum(map(len, namesakes)) // (10 * _PROBED_FILES) + 1]
    return identical(namesakes) if identical(probed) else []
