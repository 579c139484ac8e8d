import numpy as np
import pandas as pd
import polars as pl
import pytest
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
