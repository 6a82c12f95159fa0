import numpy as np
import pytest

from leaflight.analysis.clusters import match_clusters
from leaflight.analysis.colours import Colours
from leaflight.analysis.components import Projection
from leaflight.analysis.label_errors import rank_labels
from leaflight.analysis.quality import measure_quality
from leaflight.labels import LabelSpace


def test_clusters_are_matched_one_to_one_even_when_one_class_leads_in_all():
    clusters = np.array([0] * 5 + [1] * 5)
    targets = np.eye(3, dtype=bool)[[2, 2, 2, 0, 0, 2, 2, 2, 2, 1]]
    assert match_clusters(clusters, targets).tolist() == [0, 2, 1]


def test_the_rest_is_every_image_without_the_label():
    images = [np.full((2, 2, 3), colour, np.uint8) for colour in [(10, 0, 255), (20, 0, 255), (90, 0, 255), (7, 8, 9)]]
    targets = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0]], dtype=bool)
    table = Colours.count(images, targets, ("a", "b", "absent")).table
    assert table.loc["a", ["mean_red", "median_red", "mean_blue", "rest_mean_green"]].tolist() == [40, 20, 255, 8]
    assert table.loc["b", "rest_median_red"] == 10
    assert np.isnan(table.loc["absent", "median_red"])


def test_a_small_bright_mark_on_black_is_neither_dark_nor_blank():
    digit = np.zeros((28, 28, 3), np.uint8)
    digit[6:22, 14] = 255
    assert measure_quality([digit, digit // 8, digit * 0])["flaw"].tolist() == ["", "dark", "blank"]


def test_components_are_standardised_and_name_rows_of_the_collection():
    random = np.random.default_rng(0)
    classes = np.arange(200) % 2
    rows = np.arange(100, 200)
    # Unstandardised, the first column's noise would be the leading component.
    values = np.column_stack([random.normal(0, 1000, 100), classes[rows, None] + random.normal(0, 0.1, (100, 9))])
    projection = Projection.of(values, rows, np.eye(2, dtype=bool)[classes], seed=0)
    highest, lowest = projection.extremes(0)
    assert projection.explained[0] == pytest.approx(0.87, abs=0.03)
    assert projection.agreement == 1
    assert len(highest) == 16 and min(*highest, *lowest) >= 100
    assert {classes[highest].mean(), classes[lowest].mean()} == {0, 1}


@pytest.mark.parametrize(("task", "count"), [("binary", 2), ("multiclass", 5), ("multilabel", 4)])
def test_wrong_labels_rank_first_and_get_the_right_suggestion(task, count):
    random = np.random.default_rng(0)
    labels = LabelSpace(task, tuple("abcde"[:count]))
    truth = np.eye(count, dtype=bool)[np.arange(200) % count]
    if not labels.exclusive:
        truth[::3, 0] = True
    features = truth @ random.normal(size=(count, 40)) + random.normal(0, 0.5, (200, 40))
    given = truth.copy()
    given[:6] = np.roll(truth[:6], 1, axis=1)
    ranked = rank_labels(features, given, labels, np.arange(200), seed=0)
    assert set(ranked["score"].nlargest(6).index) == set(range(6))
    assert ranked["suggested"].tolist() == labels.decode(truth)


def test_copies_cannot_vouch_for_each_other():
    random = np.random.default_rng(0)
    classes = np.arange(80) % 2
    features = np.column_stack([np.repeat(classes[:, None], 20, axis=1), random.normal(size=(80, 200))])
    rows = np.append(np.arange(80), [0] * 9)
    given = np.eye(2, dtype=bool)[np.where(rows == 0, 1, classes[rows])]
    labels = LabelSpace("binary", ("a", "b"))
    assert rank_labels(features[rows], given, labels, rows, seed=0)["score"][0] > 0.5
    assert rank_labels(features[rows], given, labels, np.arange(89), seed=0)["score"][0] < 0.5
