"""Telling segmentation masks from the photos that they belong to."""

import re
from collections import defaultdict
from contextlib import suppress
from statistics import median

import numpy as np
from PIL import Image

from leaflight.data.layouts.files import IMAGE_SUFFIX, Files, common_folder, file_name, folder_of
from leaflight.data.layouts.names import is_id_name, splits_of, words

_MASK_WORD = r"(?:masks?|seg|segm|segmentation|superpixels|trimap|matte|gt|labels?|anno|annotation)"
_MASK_AFFIX = re.compile(rf"(?i)[ _.-]{_MASK_WORD}([ _.-]?\d+)?$|^{_MASK_WORD}(?![a-z])[ _.-]?")
_PHOTO_AFFIX = re.compile(r"(?i)^(image|img|photo)[ _.-]?|[ _.-](image|img|rgb|sat)$")
# `mask` may be a class, as in photos of faces, but these never are.
_ONLY_MASKS = re.compile(r"trimaps?|segmentations?( class| object| masks?)?|ground ?truth|gt")
_MAYBE_MASKS = re.compile(r"masks?|seg|segs|segmentations?|labels?|annotations?|mattes?|gt|truth")
_IMAGES_FOLDER = re.compile(r"(?i)image|img")
_FEWEST_AFFIXED = 3
_PROBED_PAIRS = 8
_PROBED_SIDE = 128
_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def find_masks(files: Files) -> list[str]:
    """The images that are masks of others.

    A mask is named after its photo. A few are opened to see that they are flat, or in a telling folder, not photos.
    """
    every = set(map(folder_of, files.images))
    wrappers = len(common_folder(every))
    folders = {folder: _folder_hint(folder.split("/")[wrappers:]) for folder in every}
    by_stem: dict[str, list[str]] = defaultdict(list)
    hinted: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for name in files.images:
        stem = IMAGE_SUFFIX.sub("", file_name(name))
        affix = _MASK_AFFIX.search(stem)
        key = _PHOTO_AFFIX.sub("", _MASK_AFFIX.sub("", stem) if affix else stem)
        if (hint := folders[folder_of(name)]) or affix:
            hinted[hint, re.sub(r"[\W\d_]", "", affix[0]) if affix else ""].append((name, key))
        else:
            by_stem[key].append(name)
    masks = _same_stem_masks(files, by_stem) + _affixed_masks(files, by_stem, wrappers)
    for (hint, affixed), candidates in hinted.items():
        pairs = [(name, by_stem[stem][0]) for name, stem in candidates if stem in by_stem]
        if 2 * len(pairs) <= len(candidates):
            continue
        if hint and not affixed and _is_class(pairs, by_stem, every, wrappers):
            continue
        is_telling = _ONLY_MASKS.fullmatch(hint) or (hint and _is_beside_photo(files, *pairs[0]))
        if not _are_photos(files, pairs) if is_telling else _are_flat(files, pairs):
            masks += [name for name, _ in (candidates if hint else pairs)]
    return sorted(set(masks))


def _is_class(pairs: list[tuple[str, str]], by_stem: dict[str, list[str]], folders: set[str], wrappers: int) -> bool:
    """As label/ is beside bottle/ and box/, where each folder numbers its own files."""
    home = folder_of(pairs[0][0])
    parent, _, own = home.rpartition("/")
    siblings = {file_name(folder) for folder in folders - {home} if folder and folder_of(folder) == parent}
    above = home.split("/")[wrappers:-1]
    if not siblings or len(splits_of(above)) < len(above) or splits_of(siblings):
        return False
    # images/ is no class, and `cyst GT` belongs to `cyst`.
    if any(_IMAGES_FOLDER.search(name) or set() < set(words(name)) < set(words(own)) for name in siblings):
        return False
    keys = [_PHOTO_AFFIX.sub("", IMAGE_SUFFIX.sub("", file_name(mask))) for mask, _ in pairs]
    # Numbers that run on through several classes name one photo each.
    restart = len(siblings) == 1 or any(len(by_stem[key]) > 1 for key in keys)
    return restart and all(map(str.isdecimal, keys))


def _is_beside_photo(files: Files, mask: str, photo: str) -> bool:
    """As masks/1.png is beside images/1.png. In images/mask/ and images/cat/, both are classes."""
    in_images = [any(map(is_id_name, folder_of(name).split("/"))) for name in (mask, photo)]
    return in_images == [False, True] and _flat_share(files.images[mask]) > 0


def _folder_hint(folders: list[str]) -> str:
    """The innermost folder that is named as one of masks, in plain words."""
    for part in map(words, reversed(folders)):
        if is_id_name(" ".join(part)):
            break
        if _ONLY_MASKS.fullmatch(" ".join(part)) or any(map(_MAYBE_MASKS.fullmatch, part)):
            return " ".join(part)
    return ""


def _same_stem_masks(files: Files, by_stem: dict[str, list[str]]) -> list[str]:
    """As with a.png beside a.jpg."""
    families = defaultdict(list)
    for names in by_stem.values():
        if len(names) > 1:
            firsts: dict[str, str] = {}
            for name in names:
                if (other := firsts.setdefault(folder_of(name), name)) != name:
                    for mask, photo in ((name, other), (other, name)):
                        families[mask.rpartition(".")[2], photo.rpartition(".")[2]].append((mask, photo))
    # JPEG makes a drawing a little less flat, and another picture with the same number has a size of its own.
    flat = (pairs for pairs in families.values() if _are_flat(files, pairs, margin=0.2))
    return [mask for pairs in flat if _are_equal_in_size(files, pairs) for mask, _ in pairs]


def _affixed_masks(files: Files, by_stem: dict[str, list[str]], wrappers: int) -> list[str]:
    """As with a_lesion.png beside a.jpg, whatever the word. In another class's folder, it may be a drawing."""

    def home(name: str) -> str:
        return "/".join(folder_of(name).split("/")[: wrappers + 1])

    photos = {(home(name), stem): name for stem, names in by_stem.items() for name in names}
    families = defaultdict(list)
    for stem, names in by_stem.items():
        for mark in re.finditer(r"[ _.-]+", stem):
            start, end = stem[: mark.start()], stem[mark.end() :]
            for own, affix in ((start, end), (end, start)):
                if own in by_stem and (word := " ".join(words(affix))):
                    for name in names:
                        if photo := photos.get((home(name), own)):
                            families[word].append((name, photo))
    # With no word to go by, only the pixels speak, and a turned copy of a drawing is a little flatter too.
    recurring = (pairs for pairs in families.values() if len(pairs) >= _FEWEST_AFFIXED)
    return [mask for pairs in recurring if _are_flat(files, pairs, least=0.9, margin=0.2) for mask, _ in pairs]


def _probed(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return pairs[:: len(pairs) // _PROBED_PAIRS + 1]


def _are_equal_in_size(files: Files, pairs: list[tuple[str, str]]) -> bool:
    for mask, photo in _probed(pairs):
        with suppress(*_UNREADABLE), Image.open(files.images[mask]) as ours, Image.open(files.images[photo]) as theirs:
            if sorted(ours.size) == sorted(theirs.size):  # A photo may be stored on its side.
                return True
    return False


def _are_photos(files: Files, pairs: list[tuple[str, str]]) -> bool:
    return 0 < median(_flat_share(files.images[mask]) for mask, _ in _probed(pairs)) < 0.5


def _are_flat(files: Files, pairs: list[tuple[str, str]], least: float = 0.8, margin: float = 0.05) -> bool:
    probed = _probed(pairs)
    masks, photos = (median(_flat_share(files.images[pair[side]]) for pair in probed) for side in (0, 1))
    return masks >= least and masks > photos + margin


def _flat_share(path: str) -> float:
    """The share of an image that its few commonest colours cover."""
    try:
        with Image.open(path) as image:
            pixels = np.asarray(image.resize((_PROBED_SIDE, _PROBED_SIDE), Image.Resampling.NEAREST))
    except _UNREADABLE:
        return 0.0  # Decoding reports it.
    counts = np.unique(pixels.reshape(_PROBED_SIDE**2, -1), axis=0, return_counts=True)[1]
    return float(np.sort(counts)[-8:].sum() / counts.sum())
