"""A small data set of leaves with a known split, and lists of it."""

KINDS = ("ash", "elm", "oak")
LABEL = {f"leaf{letter}": KINDS[place % 3] for place, letter in enumerate("abcdefghijklmnopqrstuvwx")}
STEMS = list(LABEL)
PARTS = {"train": STEMS[:15], "val": STEMS[15:18], "test": STEMS[18:]}
PART = {stem: part for part, stems in PARTS.items() for stem in stems}
EXPECTED = {part: {stem: LABEL[stem] for stem in stems} for part, stems in PARTS.items()}
WITHOUT_VAL = {"train": EXPECTED["train"] | EXPECTED["val"], "test": EXPECTED["test"]}
IN_FOLDERS = [f"images/{kind}/{stem}.jpg" for stem, kind in LABEL.items()]
FLAT = [f"images/{stem}.jpg" for stem in STEMS]
TABLE = ["image,label", *(f"{stem}.jpg,{kind}" for stem, kind in LABEL.items())]


def lines(form, stems=STEMS):
    return [
        form.format(stem=stem, kind=LABEL[stem], code=KINDS.index(LABEL[stem]), part=PART[stem], row=row)
        for row, stem in enumerate(stems, 1)
    ]


def lists(name, form, head=()):
    return {name.format(part): [*head, *lines(form, stems)] for part, stems in PARTS.items()}
