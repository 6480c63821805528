from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transferlab import InputError
from transferlab.data.splits import assign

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
