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
        (["0h", "12h", "day 1", "Day_2"], [0, 12, 24, 48]),
        (["day-2", "day-10"], [2, 10]),
        (["day -1", "day 0", "week 1"], [-1, 0, 7]),
        (["5 days", "2 weeks"], [5, 14]),
        (["0,0 h", "0,5 h", "10,25 h"], [0, 0.5, 10.25]),
        (["0,25", "1,50"], [0.25, 1.5]),
        (["500 ms", "1,000 ms"], [500, 1000]),
        (["0h00", "0h15", "1h30", "2 h 05", "-1h30"], [0, 15, 90, 125, -90]),
        (["9:00 AM", "12:30 PM", "1:00 PM"], [540, 750, 780]),
        (["1min30", "0min45"], [90, 45]),
        (pd.to_timedelta([-1, 0, 8, 32], unit="h").astype(str), [-3600, 0, 28800, 115200]),
        (["8:00:00", "1 day, 8:00:00"], [28800, 115200]),
        (["day 1 02:00", "day 2 00:30"], [1560, 2910]),
        (["day 1 4h", "1 day 6h", "day 2 hour 1"], [28, 30, 49]),
        (["00d02h00m", "01d00h30m"], [120, 1470]),
        (["1:30 h", "45 min", "2:30 min"], [5400, 2700, 150]),
        (["12 hpi", "2 hpi", "2 dpi"], [12, 2, 48]),
        (["t0", "t5min", "t=1h"], [0, 5, 60]),
        (["p38 day 10", "p38 day 2"], [10, 2]),
        (["TP53_t10", "TP53_t5"], [10, 5]),
        (["ERK 00:10", "ERK 01:00"], [10, 60]),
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
        ["2024-03-01 09:00:00", "2024-03-02 09:00:00"],
        ["450 nm", "520 nm"],
        ["gene_1", "gene_2", "gene_3"],
        ["2024-03-01 09:00", "2024-03-01 09:30", "2024-03-01 10:00", "2024-03-01 10:30"],
        pd.MultiIndex.from_product([["nucleus", "cytosol"], ["ERK", "AKT"]]),
    ],
)
def test_other_names_are_no_times(labels):
    assert read(labels) is None


def test_numbered_names_are_times_only_as_a_guess():
    assert_array_equal(read(["x10", "x2"], guess=True).times, [10, 2])
    assert_array_equal(read(["Mean(10)", "Mean(2)"], guess=True).times, [10, 2])
    assert_array_equal(read(["12 Std", "2 Std"], guess=True).times, [12, 2])
    assert read(["p38_nuc", "p65_nuc"], guess=True) is None
    assert read(["CD4", "CD8", "IL2", "IL6"], guess=True) is None


@pytest.mark.parametrize(
    "labels",
    [
        ["ERK_0", "p38_0", "ERK_5", "p38_5", "area"],
        ["0min_ERK", "0min_p38", "5min_ERK", "5min_p38", "area"],
        [0, 0, 5, 5, "area"],
        ["0 min_1", "0 min_2", "5 min_1", "5 min_2", "area"],
        ["0min", "0min.1", "5min", "5min.1", "area"],
        ["CD4+ (0 h)", "CD4 (0 h)", "CD4+ (5 h)", "CD4 (5 h)", "area"],
        pd.MultiIndex.from_tuples([("a", 0), ("b", 0), ("a", 5), ("b", 5), ("area", "")]),
        pd.MultiIndex.from_tuples([("t0", "a"), ("t0", "b"), ("t5", "a"), ("t5", "b"), ("", "z")]),
    ],
)
def test_two_markers_and_a_column_without_a_time(labels):
    found = read(labels)
    assert_array_equal(found.markers, [0, 1, 0, 1, 2])
    assert_array_equal(found.times, [0, 0, 5, 5, np.nan])


@pytest.mark.parametrize(
    ("labels", "named"),
    [
        (["15", "30", "1h"], "'1h' has a unit, and '15' has none"),
        (["D1_0h", "D1_4h", "D2_0h", "D2_4h"], "'D1_0h' and 'D2_0h'"),
        (["0h", "4h", "d1", "d10", "d2"], "'d1' may be a time"),
        (["0-5min", "5-10min"], "'0-5min' and '5-10min'"),
        (["1 h", "1/2 h", "3 h"], "'1 h' and '1/2 h'"),
        (["day1_t0", "day1_t5", "day2_t0", "day2_t5"], "'day1_t0' and 'day1_t5'"),
        (["d0_h0", "d0_h12", "d1_h0", "d1_h12"], "'d0_h0' and 'd0_h12'"),
        (pd.MultiIndex.from_product([["ERK"], ["12h", "4h", "pre"]], names=["", "time"]), "'pre'"),
    ],
)
def test_times_in_doubt_are_none_and_are_refused_where_they_matter(labels, named):
    assert read(labels, guess=True) is None
    with pytest.raises(ValueError, match=f"in doubt: {named}"):
        read_column_times(list(labels), pd.DataFrame(columns=labels), guess=True, strict=True)
