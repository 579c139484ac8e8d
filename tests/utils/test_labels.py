import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skcompo._utils.labels import dose_order, encode_labels, find_label, have_an_order


def labels_in_dose_order(y):
    classes, _ = encode_labels(y, "y")
    return classes[dose_order(classes, y)]


@pytest.mark.parametrize(
    "ordered",
    [
        [-1.5, 0, 0.01, 100],
        ["0ng", "0.03ng", "0.2ng", "1ng", "100ng", "1ug"],
        ["untreated", "EGF 500 pM", "EGF 20 nM", "EGF 1 µM", "NGF 1 nM"],
        ["1e-09 M", "1e-06 M", "0.001 M"],
        ["-9", "-6", "0.5"],
        ["IL-2", "IL-10", "tnf", "WT"],
        ["control", "5", "other"],
        *([name, "1 ng", "10 ng"] for name in ("PBS", "unstim", "UT", "medium", "H2O")),
        ["PBS", "MOI 0.1", "MOI 1"],
        ["UT", "EGF 1 nM", "NGF 1 nM"],
        ["NS", "-1", "0", "1"],
        ["0 ng", "1 ng", "ionomycin"],
        ["vehicle", "drug"],
        ["KO1", "KO2", "WT"],
        ["10 U", "100 U", "1,000 U", "10,000 U", "1,000,000 U"],
        ["0,01", "0,1", "0,25", "0,5", "1", "1,125", "2"],
        ["500 pM", "2,5 nM", "0,1 uM"],
    ],
)
def test_numbers_ascend_inside_text_too(ordered):
    assert labels_in_dose_order(ordered[::-1] * 2).tolist() == ordered


def test_doses_with_any_control_have_an_order():
    assert have_an_order(np.array(["PBS", "10 U", "1,000 U"]))
    assert not have_an_order(np.array(["TNF", "IL-2", "IL-10"]))


def test_a_declared_order_wins():
    levels, values = ["low", "unused", "mid", "high"], ["high", "low", "mid"]
    declared = [
        pd.Categorical(values, levels, ordered=True),
        pl.Series(values, dtype=pl.Enum(levels)),
    ]
    for y in declared:
        assert labels_in_dose_order(y).tolist() == ["low", "mid", "high"]
    assert labels_in_dose_order(pd.Categorical(values, levels)).tolist() == sorted(values)


def test_codes_are_those_of_numpy():
    values = np.array(["b", "a", "nan", "b"], dtype=object)
    for ours, theirs in zip(
        encode_labels(values, "y"), np.unique(values, return_inverse=True), strict=True
    ):
        assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("well", r"Pass groups=table\['well'\]"),
        (3, r"Pass groups=table\[3\]"),
        ({"a", "b"}, "groups is of type"),
        (np.zeros((4, 2, 2)), "groups has the shape"),
    ],
)
def test_the_argument_at_fault_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(values, "groups")


def test_groups_may_be_a_table_of_one_column():
    assert encode_labels(pd.DataFrame({"well": ["b", "a"]}), "groups")[1].tolist() == [1, 0]


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("box", [pd.Series, list])
def test_durations_ascend_and_are_found_in_any_unit(unit, box):
    y = box(pd.to_timedelta([24, 2, -1], unit="h").as_unit(unit))
    assert list(labels_in_dose_order(y)) == list(y)[::-1]
    classes, _ = encode_labels(y, "y")
    assert find_label(dt.timedelta(hours=2), classes) == 1
    assert find_label(dt.timedelta(hours=3), classes) is None
    assert find_label(dt.date(2024, 3, 1), classes) is None
