"""The columns, folders and file names that may say which images belong together."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import pandas as pd

from leaflight.data.layouts.names import is_label_name, words

# What is pictured, and then where or when. The second kind may also be a plain attribute, such as a site on the body.
_SUBJECTS = (
    "patient|pat|pid|subject|subj|participant|person|individual|identity|donor|driver|writer|signer|actor|volunteer"
    "|lesion|slide|wsi|specimen|video|vid|clip|sequence|seq|track|tracklet|recording|mrn"
    "|patienten|patiente|paciente|paziente|pacjent|proband|probanden|sujet|sujeto|пациент|пациента|患者|病人|被験者|환자"
)
_SETTINGS = (
    "group|case|study|series|exam|scan|visit|session|scene|shoot|burst|event|sample|user|animal|plant|tree|plot|field"
    "|farm|location|site|station|camera|cam|device|hospital|clinic|center|centre|lot|batch|plate|wafer|serial"
)
_IDENTIFIER = re.compile(
    "id|ids|uid|uuid|guid|no|nr|num|number|name|code|key|idx|index|identifier|instance|hash"
    "|nummer|n[uú]m[eé]ro|номер|编号|番号|号"
)
_ATTRIBUTE = re.compile("age|width|height|size|length|weight|count|score|grade|level|year|breed|species|variety|type")
_OF_THE_LABELLING = re.compile(
    "annotator|annotation|labell?er|worker|rater|rad|radiologist|reader|reviewer|licen[sc]e|fold|split|task|project"
)
_UNKNOWN = {"", "-", "?", "-1", "na", "n/a", "#n/a", "nan", "none", "null", "unknown", "missing"}
_CODE = re.compile(r"[^\W\d_]{1,12}[_-]?\d+")
# Folders that only divide the files.
_SHARD = re.compile(
    r"(?i)(.*[ _-])?(images?|imgs?|photos?|data|part|batch|shard|chunk|fold|set|train|val|test)[\W\d_]*"
)
_NUMBERED_SUBJECT = re.compile(rf"(?i)(?<![a-z])({_SUBJECTS}|sub|case|session|scene)[ _.-]?(?:id[ _.-]?)?(\d+)")
_INITIAL = re.compile(r"(?i)(p|s|id)[_-]?(\d+)(?=[ _.-])")
_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-f]{8,}")
_EDIT = r"(?:aug(?:mented)?|[hv]?flip(?:ped)?|mirror(?:ed)?|rot(?:ated?)?|crop(?:ped)?|blur(?:red)?|nois[ey]|copy)"
_EDIT_AFFIX = re.compile(rf"(?i)^{_EDIT}\d*[_-]|[ _-]+{_EDIT}(?![a-z]).*|^.+_original_(?=.+\.)|\.\w+_[0-9a-f-]{{36}}$")
_FIRST_WORD = re.compile(r"[^\W\d_]+(?=[\s_.(-])")
_LEADING_CODE = re.compile(r"[A-Z]{1,4}\d{2,}(?=[A-Z])")
_TO_FIRST_NUMBER = re.compile(r"\D*\d[^\s_.(-]*")
_TO_SECOND_NUMBER = re.compile(r"\D*\d[^\s_.(-]*[\s_.(-]\D*\d[^\s_.(-]*")
_BEFORE_COUNTER = re.compile(r"(.*[^\s_.(-])[\s_.(-]+[^\W\d_]*\d+\)?$")
# Words that more names than this start with are a kind, such as a breed, rather than one subject.
_MOST_IMAGES_OF_A_WORD = 50


@dataclass(frozen=True)
class Hint:
    """A way to group the images.

    Attributes:
        description: Where the names come from.
        names: Each image's group, or None.
        fewest: How many groups it takes to believe it.
        evidence: What suggests it: a `word` for a subject, the names of `copies`, the `form` of recurring values, or
            nothing but `labels` that follow the values, which is yet to be shown.
    """

    description: str
    names: Sequence[str | None]
    fewest: int
    evidence: Literal["word", "copies", "form", "labels"] = "word"

    @property
    def is_guess(self) -> bool:
        return self.evidence in ("form", "labels")


def is_group_name(column: str) -> bool:
    """Whether a column is named as one that identifies a patient, a clip or the like."""
    telling = _telling_words(column)
    has_identifier = len(telling) < len(words(column))
    kinds = f"{_SUBJECTS}|{_SETTINGS}" if has_identifier else "patient|subject|participant|video|clip"
    return bool(telling) and bool(re.fullmatch(kinds, telling[-1])) and not is_label_name(column)


def cell_groups(cells: pd.Series) -> list[str | None]:
    """A column's cells as groups. Case, and the `.0` that a gap gives a column of numbers, tell none apart."""
    names = {cell: re.sub(r"(?<=\d)\.0+$", "", str(cell).strip().casefold()) for cell in cells.unique()}
    return [None if (name := names[cell]) in _UNKNOWN else name for cell in cells.tolist()]


def column_hints(columns: pd.DataFrame) -> Iterator[Hint]:
    """The columns that may be groups, the likeliest first."""
    hints = (_column_hint(str(name), cells) for name, cells in columns.items())
    yield from sorted(
        filter(None, hints), key=lambda hint: (hint.fewest, hint.evidence == "labels", len(set(hint.names)))
    )


def path_hints(paths: Sequence[str]) -> Iterator[Hint]:
    """The parts of these relative paths that may be groups, the likeliest first."""
    folders = [path.rpartition("/")[0] for path in paths]
    stems = [(name := path.rpartition("/")[2]).rpartition(".")[0] or name for path in paths]
    subjects = [_NUMBERED_SUBJECT.search(path) for path in paths]
    if not any(subjects):
        subjects = [_INITIAL.match(stem) for stem in stems]
    if first := next(filter(None, subjects), None):
        names = [match and f"{match[1].casefold()} {int(match[2])}" for match in subjects]
        yield Hint(f"names like {first[0]!r}", names, 3)
    if any(originals := [match and match[1] for match in map(_ROBOFLOW.fullmatch, stems)]):
        yield Hint("the names before '.rf.'", originals, 3, "copies")
    elif (plain := [_EDIT_AFFIX.sub("", stem) for stem in stems]) != stems:
        example = next(stem for stem, original in zip(stems, plain, strict=True) if stem != original)
        # Without such an original, `leaf_black_rot_1` is no rotated copy.
        known, wanted = (list(zip(folders, each, strict=True)) for each in (stems, plain))
        existing = set(known)
        sources = ["/".join(original) if original in existing else None for original in wanted]
        yield Hint(f"the originals of copies such as {example!r}", sources, 3, "copies")
    yield from _folder_hints(folders)
    # Where names repeat from folder to folder, each folder counts from the start.
    restarts = len(set(stems)) < 0.9 * len(stems)
    for rule in (_TO_FIRST_NUMBER, _TO_SECOND_NUMBER, _BEFORE_COUNTER, _FIRST_WORD, _LEADING_CODE):
        starts = [match and match[rule.groups] for match in map(rule.match, stems)]
        sizes = Counter(filter(None, starts))
        if not sizes or len(sizes) == sizes.total():
            continue
        example = sizes.most_common(1)[0][0]
        if re.search(r"\d", example) or median(sizes.values()) <= _MOST_IMAGES_OF_A_WORD:
            scoped = [start and f"{folder}/{start}" for folder, start in zip(folders, starts, strict=True)]
            yield Hint(f"the start of file names, such as {example!r}", scoped if restarts else starts, 10, "form")


def _telling_words(column: str) -> list[str]:
    parts = (re.sub(rf"^({_SUBJECTS}|{_SETTINGS})s?(?:{_IDENTIFIER.pattern})?$", r"\1", word) for word in words(column))
    return [word for word in parts if not _IDENTIFIER.fullmatch(word)]


def _column_hint(name: str, cells: pd.Series) -> Hint | None:
    telling = _telling_words(name)
    if is_label_name(name) or any(map(_OF_THE_LABELLING.fullmatch, telling)):
        return None
    if cells.nunique() < 2:
        return None
    description, names = f"the column {name!r}", cell_groups(cells)
    values = set(filter(None, names))
    if telling and re.fullmatch(_SUBJECTS, telling[-1]):
        return Hint(description, names, 3)
    is_identifier = bool(re.search("(?i)id$", name)) and words(name)[-1] in ("id", "uid", "uuid")
    if telling and all(re.fullmatch(_SETTINGS, word) for word in telling):
        # Numbers, letters and long lists are places or occasions. A few words are attributes: arm, back, face.
        is_coded = len(values) >= 20 or all(re.search(r"\d|^..?$", value) for value in values)
        if is_coded or telling != words(name):
            return Hint(description, names, 5)
    if len(values) < 10:
        return None
    if is_identifier or all(map(_CODE.fullmatch, values)):
        return Hint(description, names, 10, "form")
    is_attribute = any(map(_ATTRIBUTE.fullmatch, telling)) or any(re.search(r"\d[.,]\d", value) for value in values)
    is_kind = len(names) > _MOST_IMAGES_OF_A_WORD * len(values) and not all(re.search(r"\d", each) for each in values)
    return None if is_attribute or is_kind else Hint(description, names, 10, "labels")


def _folder_hints(folders: Sequence[str]) -> Iterator[Hint]:
    levels = {folder: folder.split("/") if folder else [] for folder in set(folders)}
    for depth in range(max(map(len, levels.values()))):
        named = {
            folder: parts[depth]
            for folder, parts in levels.items()
            if len(parts) > depth and not _SHARD.fullmatch(parts[depth])
        }
        if named:
            yield Hint(f"folders such as {min(named.values())!r}", list(map(named.get, folders)), 6, "form")
