import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skcompo._utils.times import read_column_times


def read(columns, guess=False):
    table = pd.DataFrame(columns=columns)
    return read_column_times(list(table.columns), table, guess=guess)


@pytest.mark.parametrize(
    ("labels", "times"),
    [
        (["t120", "t15", "t0.5"], [120, 15, 0.5]),
        (["t-10", "t0", "t10"], [-10, 0, 10]),
        (["frame-2", "frame-10"], [2, 10]),
        (["-5", "10", "2.5"], [-5, 10, 2.5]),
        (["2h", "30 min", "1h30min", "-5min"], [120, 30, 90, -5]),
        (["0", "1 day", "12 hours"], [0, 24, 12]),
        (["00:10:00", "01:00:00"], [600, 3600]),
        (["response_21", "response_3"], [21, 3]),
        (["X0", "X5"], [0, 5]),
        (["p38_t5", "p38_t10"], [5, 10]),
        (pd.to_timedelta([2, 1], unit="min"), [120, 60]),
    ],
)
def test_one_series(labels, times):
    found = read(labels)
    assert_array_equal(found.times, times)
    assert not found.markers.any()


@pytest.mark.parametrize(
    "labels",
    [
        ["ERK", "AKT", "p38"],
        ["CD4", "CD8", "CD45", "IL2", "IL6"],
        ["IL-2", "IL-10"],
        ["gene_1", "gene_2", "gene_3"],
        ["2024-03-01 09:00", "2024-03-01 09:30", "2024-03-01 10:00", "2024-03-01 10:30"],
        pd.MultiIndex.from_product([["nucleus", "cytosol"], ["ERK", "AKT"]]),
    ],
)
def test_other_names_are_no_times(labels):
    assert read(labels) is None


def test_numbered_names_are_times_only_as_a_guess():
    assert_array_equal(read(["x10", "x2"], guess=True).times, [10, 2])
    assert read(["CD4", "CD8", "IL2", "IL6"], guess=True) is None


@pytest.mark.parametrize(
    "labels",
    [
        ["ERK_0", "p38_0", "ERK_5", "p38_5", "area"],
        ["0min_ERK", "0min_p38", "5min_ERK", "5min_p38", "area"],
        [0, 0, 5, 5, "area"],
        pd.MultiIndex.from_tuples([("a", 0), ("b", 0), ("a", 5), ("b", 5), ("area", "")]),
        pd.MultiIndex.from_tuples([("t0", "a"), ("t0", "b"), ("t5", "a"), ("t5", "b"), ("", "z")]),
    ],
)
def test_two_markers_and_a_column_without_a_time(labels):
    found = read(labels)
    assert_array_equal(found.markers, [0, 1, 0, 1, 2])
    assert_array_equal(found.times, [0, 0, 5, 5, np.nan])
