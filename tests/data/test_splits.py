from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transferlab import InputError
from transferlab.data.balanced_splits import of_label_sets, of_numbers
from transferlab.data.splits import assign
from transferlab.runtime.tasks.multilabel import as_label

SHARES = {"val": 0.15, "test": 0.15}
sizes = st.lists(st.integers(3, 120), min_size=2, max_size=5)


def images(class_sizes):
    labels = [str(c) for c, size in enumerate(class_sizes) for _ in range(size)]
    return labels, [f"{c}-{i}" for c, size in enumerate(class_sizes) for i in range(size)]


@given(sizes)
def test_every_class_is_in_every_split_in_proportion(class_sizes):
    labels, units = images(class_sizes)
    counts = Counter(zip(labels, assign(labels, units, SHARES), strict=True))
    for label, size in enumerate(class_sizes):
        assert counts[str(label), "train"] >= 1
        for split, share in SHARES.items():
            assert abs(counts[str(label), split] - max(1, share * size)) <= 0.5 + 1e-9


@given(sizes, st.randoms())
def test_the_order_of_the_files_does_not_matter(class_sizes, random):
    rows = list(zip(*images(class_sizes), strict=True))
    before = dict(zip(rows, assign(*zip(*rows, strict=True), SHARES), strict=True))
    random.shuffle(rows)
    assert dict(zip(rows, assign(*zip(*rows, strict=True), SHARES), strict=True)) == before


@given(sizes, st.integers(0, 10**6))
def test_one_more_image_moves_at_most_one_per_held_out_split(class_sizes, name):
    labels, units = images(class_sizes)
    before, after = (
        assign(labels, units, SHARES),
        assign([*labels, "0"], [*units, str(name)], SHARES),
    )
    assert sum(old != new for old, new in zip(before, after, strict=False)) <= len(SHARES)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 40)), min_size=60, max_size=200))
def test_groups_stay_whole_though_they_mix_classes(rows):
    rows += [(label, f"{label}{extra}") for label in "abc" for extra in range(3)]
    labels, units = [label for label, _ in rows], [str(unit) for _, unit in rows]
    splits = assign(labels, units, SHARES)
    assert len(set(zip(units, splits, strict=True))) == len(set(units))
    assert {label for label, split in zip(labels, splits, strict=True) if split == "train"} == set(
        "abc"
    )


def test_a_class_too_small_is_named():
    with pytest.raises(InputError, match="class 1"):
        assign(*images([10, 2]), SHARES)


def sets_of_labels(seed, units, most_in_a_unit):
    """Eight labels, from common to rare, of which the rare ones tend to come together."""
    rng = np.random.default_rng(seed)
    names = [f"u{u}" for u in range(units) for _ in range(rng.integers(most_in_a_unit) + 1)]
    marks = rng.random((len(names), 8)) < [0.9, 0.4, 0.2, 0.1, 0, 0, 0, 0]
    odd = rng.choice(units, 7, replace=False)
    for label in range(4, 8):
        for unit in rng.choice(odd, 4, replace=False):
            marks[names.index(f"u{unit}"), label] = True
    marks[[names.index(f"u{unit}") for unit in range(4)], 1:4] = True
    marks[[names.index(f"u{unit}") for unit in range(4)], 0] = False
    return marks, [as_label(map(str, np.flatnonzero(row))) for row in marks], names


def is_whole(units, splits):
    return len(set(zip(units, splits, strict=True))) == len(set(units))


@given(st.integers(0, 10**6), st.integers(20, 200), st.integers(1, 6))
def test_every_side_has_images_with_and_without_each_label(seed, units, most):
    marks, labels, units = sets_of_labels(seed, units, most)
    splits = np.array(of_label_sets(labels, units, SHARES))
    assert is_whole(units, splits)
    for split in ("train", *SHARES):
        assert marks[splits == split].any(0).all() and not marks[splits == split].all(0).any()
    if len(set(units)) >= 100:
        assert all(abs((splits == split).mean() - 0.15) < 0.04 for split in SHARES)
    assert of_label_sets(labels[::-1], units[::-1], SHARES) == [*splits[::-1]]


def test_a_label_in_too_few_groups_is_named():
    labels = [as_label("ab" if n < 6 else "a" * (n % 2)) for n in range(60)]
    with pytest.raises(InputError, match="Too rare to judge: the label 'b'"):
        of_label_sets(labels, [str(n // 3) for n in range(60)], SHARES)


def portions(seed, count, most):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, most + 1, count)
    values = np.repeat(rng.lognormal(4, 1, count), sizes)
    return values, [*map(str, values)], [f"{seed}-{u}" for u in np.repeat(range(count), sizes)]


@given(st.integers(0, 10**6), st.integers(3, 300), st.integers(1, 7))
def test_each_side_spans_the_range_of_the_numbers(seed, count, most):
    values, labels, units = portions(seed, count, most)
    splits = np.array(of_numbers(labels, units, SHARES))
    assert is_whole(units, splits) and set(splits) == {"train", *SHARES}
    if count >= 100:
        quarters = np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values)
        for split in SHARES:
            assert abs((splits == split).mean() - 0.15) < 0.02
            assert np.bincount(quarters[splits == split], minlength=4).min() > 0
            assert abs(quarters[splits == split].mean() - 1.5) < 0.45
    assert of_numbers(labels[::-1], units[::-1], SHARES) == [*splits[::-1]]


@given(st.integers(0, 10**6), st.booleans())
def test_known_images_keep_their_splits_and_new_ones_follow_their_groups(seed, numbers):
    _, labels, units = portions(seed, 120, 4) if numbers else sets_of_labels(seed, 120, 4)
    deal = of_numbers if numbers else of_label_sets
    old = np.random.default_rng(seed).random(len(units)) < 0.6
    known = np.where(old, deal(labels, units, SHARES), None).tolist()
    splits = deal(labels, units, SHARES, known)
    assert is_whole(units, splits)
    assert all(before in (None, after) for before, after in zip(known, splits, strict=True))
    assert all(abs(splits.count(split) / len(splits) - 0.15) < 0.05 for split in SHARES)


def test_a_label_that_is_new_since_an_earlier_split_reaches_every_side():
    labels = [as_label("a" * (n % 2)) for n in range(60)]
    units = [*map(str, range(63))]
    known = [*of_label_sets(labels, units[:60], SHARES), None, None, None]
    splits = of_label_sets(labels + [as_label("b")] * 3, units, SHARES, known)
    assert set(splits[60:]) == {"train", *SHARES}
