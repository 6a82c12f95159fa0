import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leaflight.data.split import assign_parts
from leaflight.errors import LeaflightError

PLAIN_SPLITS = [(0.8, 0.2), (0.6, 0.2, 0.2), (0.3, 0.7), (0.9, 0, 0.1)]
FOLDS = [(1 / count,) * count for count in (2, 3, 5)]
quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
class_sizes = st.lists(st.integers(1, 30), min_size=2, max_size=12).filter(lambda sizes: sum(sizes) >= 5)
seeds = st.integers(0, 2**32 - 1)


def one_hot(sizes):
    return np.repeat(np.eye(len(sizes), dtype=bool), sizes, axis=0)


def counts_by_part(targets, parts, shares):
    return np.array([targets[parts == part].sum(axis=0) for part in range(len(shares))])


@quick
@given(class_sizes, st.sampled_from(PLAIN_SPLITS + FOLDS), seeds)
def test_every_class_is_shared_out_to_within_one_image(sizes, shares, seed):
    targets = one_hot(sizes)
    counts = counts_by_part(targets, assign_parts(targets, shares, seed=seed), shares)
    assert np.abs(counts - np.outer(shares, sizes)).max() <= 1
    assert np.array_equal(counts.any(axis=1), np.array(shares) > 0)
    if shares in FOLDS:
        assert np.ptp(counts.sum(axis=1)) <= 1
    elif sum(sizes) - len(sizes) >= len(shares) - 1:
        assert counts[0].all()


@quick
@given(st.integers(1, 80), st.integers(1, 6), st.sampled_from(PLAIN_SPLITS + FOLDS), seeds)
def test_linked_rows_stay_together_and_no_part_is_empty(row_count, label_count, shares, seed):
    random = np.random.default_rng(seed)
    targets = random.random((row_count, label_count)) < 0.3
    groups = [random.integers(0, row_count, row_count).astype(str), random.integers(0, 3 * row_count, row_count)]
    linked = (groups[0][:, None] == groups[0]) | (groups[1][:, None] == groups[1])
    linked = np.linalg.matrix_power(linked, row_count)
    if len(np.unique(linked, axis=0)) < np.count_nonzero(shares):
        with pytest.raises(LeaflightError, match="Cannot split"):
            assign_parts(targets, shares, groups=groups, seed=seed)
    else:
        parts = assign_parts(targets, shares, groups=groups, seed=seed)
        assert (parts[:, None] == parts)[linked].all()
        assert set(parts) == set(np.flatnonzero(shares))


def test_the_seed_decides():
    first, again, other = (assign_parts(one_hot([50, 50]), (0.8, 0.2), seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.6, 0.2, 0.2), (0.2,) * 5])
def test_multilabel_sets_are_stratified(shares):
    targets = np.random.default_rng(0).random((1000, 7)) < [0.6, 0.4, 0.3, 0.1, 0.05, 0.02, 0.01]
    parts = assign_parts(targets, shares, seed=0)
    assert np.abs(counts_by_part(targets, parts, shares) - np.outer(shares, targets.sum(axis=0))).max() <= 2
    assert np.abs(np.bincount(parts) - np.multiply(shares, 1000)).max() <= 5


@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.2,) * 5])
def test_groups_of_mixed_size_and_class_are_stratified(shares):
    random = np.random.default_rng(0)
    targets = one_hot([1400, 500, 100])
    patients = random.choice(150, 2000, p=random.dirichlet(np.ones(150)))
    parts = assign_parts(targets, shares, groups=[patients], seed=0)
    held = counts_by_part(targets, parts, shares) / targets.sum(axis=0)
    assert np.abs(held - np.array(shares)[:, None]).max() < 0.03


def test_rounding_does_not_add_up_over_many_small_classes():
    targets = one_hot([2] * 500)
    parts = assign_parts(targets, (0.8, 0.2), seed=0)
    assert np.bincount(parts).tolist() == [800, 200]
    assert targets[parts == 0].any(axis=0).all()


def test_a_group_of_most_of_the_set_goes_to_training():
    parts = assign_parts(one_hot([50, 50]), (0.8, 0.2), groups=[np.repeat(["a", "b", "a"], [6, 88, 6])], seed=0)
    assert np.bincount(parts).tolist() == [88, 12]


@pytest.mark.parametrize("shares", [(), (0, 0), (1.2, -0.2), (float("nan"), 1)])
def test_bad_shares_are_refused(shares):
    with pytest.raises(LeaflightError, match="shares"):
        assign_parts(one_hot([5, 5]), shares, seed=0)
