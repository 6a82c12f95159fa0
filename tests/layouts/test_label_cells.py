import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leaflight.data.layouts.label_cells import AmbiguousSeparatorError, label_parser

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
words = st.text("abcXYé猫07_-", min_size=1, max_size=5)
phrases = st.lists(words, min_size=1, max_size=3).map(" ".join)
anything = st.text("ab é'\"\\,;|[]", min_size=1, max_size=6).map(str.strip).filter(bool)


@st.composite
def columns(draw, names):
    """Rows of labels in which every class also occurs alone."""
    classes = draw(st.lists(names, min_size=2, max_size=5, unique=True))
    mixed = draw(st.lists(st.lists(st.sampled_from(classes), min_size=2, unique=True), min_size=1, max_size=5))
    return [[name] for name in classes] + mixed


def parsed(cells, **options):
    parse, _ = label_parser(cells, **options)
    return [list(parse(cell)) for cell in cells]


@seeded
@given(columns(words))
def test_words_joined_by_spaces_come_back(rows):
    assert parsed([" ".join(row) for row in rows]) == rows


@seeded
@given(columns(phrases), st.sampled_from([",", ", ", ";", "; ", "|", " | "]))
def test_phrases_joined_by_a_mark_come_back(rows, mark):
    assert parsed([mark.join(row) for row in rows]) == rows


@seeded
@given(columns(anything), st.sampled_from([repr, json.dumps]))
def test_any_names_in_a_list_come_back(rows, write):
    assert parsed([write(row) for row in rows]) == rows


@seeded
@given(st.lists(anything, min_size=1))
def test_known_classes_are_never_split(names):
    assert parsed(names, known=set(names)) == parsed(names, separator="none") == [[name] for name in names]


@pytest.mark.parametrize(
    "cells",
    [
        ["golden retriever", "pug"],
        ["golden retriever", "labrador retriever", "pug"],
        ["hot dog", "dog", "cat"],
        ["red apple", "green apple", "red pear", "green pear", "red plum", "green plum"],
        ["background", *(f"{state} {fruit}" for state in ("raw", "ripe", "bad") for fruit in ("fig", "pear", "plum"))],
        ["Grade 1", "Grade 2", "healthy"],
        ["Corn_(maize)___Gray_leaf_spot Cercospora_leaf_spot", "Pepper,_bell___healthy", "Apple___healthy"],
        ["[unknown]", "cat", "dog"],
    ],
)
def test_names_with_spaces_or_marks_are_one_class(cells):
    assert parsed(cells) == [[cell] for cell in cells]


def test_tags_that_never_occur_alone_are_split_when_they_recombine():
    cells = ["cloudy", "clear primary", "haze primary", "clear primary water", "haze primary water", "clear water"]
    assert parsed(cells) == [cell.split() for cell in cells]


def test_commas_without_evidence_are_ambiguous():
    with pytest.raises(AmbiguousSeparatorError):
        parsed(["tench, Tinca tinca", "goldfish"])
