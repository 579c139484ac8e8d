import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import colormaps
from numpy.testing import assert_allclose, assert_array_equal

from skcompo.plotting import ResponseDisplay


def tick_texts(ax):
    return [text.get_text() for text in ax.get_xticklabels()]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (["100ng", "0.2ng", "8ng"], ["0.2ng", "8ng", "100ng"]),
        ([1.0, 1.00001, 0.01], ["0.01", "1", "1.00001"]),
        (pd.Categorical(["b", "c", "a"], ["c", "a", "b"], ordered=True), ["c", "a", "b"]),
    ],
)
def test_doses_come_in_their_natural_order(y, expected):
    assert tick_texts(ResponseDisplay.from_data([1.0, 2, 3], y).ax_) == expected


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_medians_skip_gaps_and_follow_time(frame):
    X = frame({"late": [1.0, 3, np.inf, 7.0], "early": [np.nan, 5, 9, np.nan]})
    ax = ResponseDisplay.from_data(X, ["b", "b", "b", "a"], times=[60, 0]).ax_
    assert_array_equal(ax.lines[0].get_xydata(), [[0, np.nan], [60, 7]])
    assert_array_equal(ax.lines[1].get_xydata(), [[0, 7], [60, 2]])
    assert tick_texts(ResponseDisplay.from_data(X, [0, 0, 0, 1]).ax_) == ["late", "early"]


@pytest.mark.parametrize("log", [False, True])
def test_violins_span_their_cells_and_survive_constant_or_empty_doses(log):
    values = np.r_[np.random.default_rng(0).lognormal(size=9000), 2, 2, np.nan]
    ax = ResponseDisplay.from_data(values, np.repeat([0, 1, 2], [9000, 2, 1]), log=log).ax_
    (violin,) = ax.collections
    heights = violin.get_paths()[0].vertices[:, 1]
    assert_allclose([heights.min(), heights.max()], [np.nanmin(values), np.nanmax(values)])
    assert_allclose(ax.lines[0].get_ydata(), np.quantile(values[:9000], [0.25, 0.75]))


@pytest.mark.parametrize("kind", ["violin", "median", "cells"])
def test_labels_stay_text(kind, odd_labels, drawn_texts):
    X = pd.DataFrame({r"$\bad$": np.arange(8.0)})
    y = pd.Series(2 * odd_labels, name=r"$\worse$")
    page = "".join(drawn_texts(ResponseDisplay.from_data(X, y, kind=kind)))
    assert all(label in page for label in [*odd_labels, r"$\bad$", y.name])


def test_cell_panels_show_the_chosen_doses_and_the_median_of_all():
    X, y = np.random.default_rng(0).random((300, 3)), np.arange(300) % 3
    display = ResponseDisplay.from_data(X, y, doses=[2, 0], kind="cells", max_cells=5)
    assert [ax.get_title() for ax in display.axes_] == ["dose 2", "dose 0"]
    assert len(display.ax_.lines) == 6
    assert_allclose(display.ax_.lines[-1].get_ydata(), np.median(X[y == 2], axis=0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"doses": ["c"]}, "No cell has the dose 'c'"),
        ({"times": [5, 5]}, "one measured channel"),
        ({"times": [1, 2, 3]}, "3 labels, but 2"),
        ({"kind": "violin"}, "one column"),
        ({"log": True}, "Dose a has responses of 0 or less"),
    ],
)
def test_refuses_with_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        ResponseDisplay.from_data(np.eye(2), ["a", "b"], **options)


MINUTES = pd.to_timedelta([120, 0, 5], unit="min")
DATES = pd.Timestamp("2024-03-01 09:00") + MINUTES


@pytest.mark.parametrize("box", [lambda times: times, list, pd.Series, np.asarray])
@pytest.mark.parametrize(
    ("times", "label"),
    [
        (MINUTES, "time (min)"),
        (MINUTES.as_unit("ns"), "time (min)"),
        (DATES, "time (min)\nfrom 2024-03-01 09:00"),
        (DATES.tz_localize("+02:00"), "time (min)\nfrom 2024-03-01 09:00"),
    ],
)
def test_durations_and_dates_are_drawn_to_scale(times, label, box):
    X = np.array([[3.0, 1, 2]])
    for table, given in [(X, box(times)), (pd.DataFrame(X, columns=times), None)]:
        ax = ResponseDisplay.from_data(table, ["a"], times=given).ax_
        assert_allclose(ax.lines[0].get_xydata(), [[0, 1], [5, 2], [120, 3]])
        assert ax.get_xlabel() == label


def test_a_second_series_keeps_the_unit_of_the_axes():
    ax = ResponseDisplay.from_data(np.ones((1, 3)), ["a"], times=MINUTES).ax_
    ResponseDisplay.from_data(np.ones((1, 3)), ["a"], times=10 * MINUTES, ax=ax)
    assert_allclose(ax.lines[1].get_xdata(), [0, 50, 1200])


def test_doses_are_found_and_labelled_whatever_their_type():
    y = np.array([0, 0.1, 10], dtype=np.float32)
    assert tick_texts(ResponseDisplay.from_data(y, y, doses=[0, 0.1]).ax_) == ["0", "0.1"]
    display = ResponseDisplay.from_data(y, MINUTES.as_unit("ns"), doses=MINUTES[[2, 0]])
    assert tick_texts(display.ax_) == ["5 min", "120 min"]


def test_a_multiindex_gives_the_times_and_the_channel():
    X = pd.DataFrame(np.eye(4), columns=pd.MultiIndex.from_product([["nuc", "cyt"], [0, 10]]))
    ax = ResponseDisplay.from_data(X[["nuc"]], [0, 0, 1, 1]).ax_
    assert (ax.lines[0].get_xdata().tolist(), ax.get_ylabel()) == ([0, 10], "nuc")
    assert ResponseDisplay.from_data(X[[("cyt", 10)]], [0, 0, 1, 1]).ax_.get_ylabel() == "cyt 10"
    with pytest.raises(ValueError, match=r"X\[marker\]"):
        ResponseDisplay.from_data(X, [0, 0, 1, 1], kind="cells")


def test_each_marker_of_a_series_gets_a_panel():
    tracks = np.arange(6.0).reshape(1, 3, 2)
    columns = pd.MultiIndex.from_product([[0, 5, 20], ["nuc", "cyt"]])
    table = pd.DataFrame(tracks.reshape(1, -1), columns=columns)
    flat = table.set_axis([f"{marker}_{time}min" for time, marker in columns], axis=1)
    for X, times, names in [
        (tracks, [0, 5, 20], ["marker 0", "marker 1"]),
        (table, None, ["nuc", "cyt"]),
        (flat, None, ["nuc", "cyt"]),
    ]:
        panels = ResponseDisplay.from_data(X, ["a"], times=times).axes_
        assert [panel.get_ylabel() for panel in panels] == names
        assert_array_equal(panels[1].lines[0].get_xydata(), [[0, 1], [5, 3], [20, 5]])


@pytest.mark.parametrize("kind", ["auto", "median", "cells"])
@pytest.mark.parametrize("names", [["ERK", "AKT", "p38"], ["pSTAT1", "pSTAT3", "pSTAT5"]])
def test_unrelated_markers_are_not_joined(names, kind):
    X = pd.DataFrame(np.arange(12.0).reshape(4, 3), columns=names)
    ax = ResponseDisplay.from_data(X, [0, 0, 1, 1], kind=kind).ax_
    assert tick_texts(ax) == names
    assert all(line.get_linestyle() == "None" or np.ptp(line.get_xdata()) < 1 for line in ax.lines)
    violins = ResponseDisplay.from_data(X, [0, 0, 1, 1], kind="violin").axes_
    assert [panel.get_ylabel() for panel in violins] == names


def test_text_times_are_sorted_and_drawn_to_scale():
    X = pd.DataFrame([[1.0, 4, 3, 2]], columns=["t0", "t120", "t15", "t5"])
    line = ResponseDisplay.from_data(X, ["a"]).ax_.lines[0]
    assert_array_equal(line.get_xydata(), [[0, 1], [5, 2], [15, 3], [120, 4]])


@pytest.mark.parametrize(
    ("y", "is_ordered"),
    [
        ([0, 1, 10], True),
        (["0ng", "2ng", "10ng"], True),
        (["dose 1", "dose 2", "dose 3"], True),
        (pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True), True),
        (["EGF", "NGF", "TNF"], False),
        (["IL-2", "IL-6", "IL-10"], False),
        (["EGF 1ng", "EGF 5ng", "NGF 1ng"], False),
    ],
)
def test_only_ordered_stimuli_are_shaded_in_order(y, is_ordered):
    lines = ResponseDisplay.from_data(np.eye(3), y).ax_.lines
    shades = colormaps["viridis"](np.linspace(0, 0.85, 3))
    assert np.allclose([line.get_color() for line in lines], shades) == is_ordered


def test_the_cells_of_one_column_are_dots():
    dots, median = ResponseDisplay.from_data([1, 2, 6, np.nan], [0] * 4, kind="cells").ax_.lines
    assert (dots.get_marker(), dots.get_ydata().tolist()) == ("o", [1, 2, 6])
    assert list(median.get_ydata()) == [2, 2]
