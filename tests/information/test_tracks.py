"""Tracks in every form that they arrive in."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

from benchmarks.capacity_channels import CHANNELS
from skcompo import ChannelCapacity
from skcompo.information import (
    capacity_curve,
    compare_responses,
    confidence_interval,
    permutation_test,
)

X, Y = CHANNELS["two markers: phase of a wave"].draw(60, seed=0)
X = X[:, :12]
COLUMNS = pd.MultiIndex.from_product([5 * np.arange(12), ["erk", "p38"]])
TABLE = pd.DataFrame(X.reshape(len(X), -1), columns=COLUMNS)
SLEMI = ChannelCapacity(method="slemi")


def test_every_form_of_the_same_tracks_gives_the_same():
    expected = ChannelCapacity().fit(X, Y)
    assert expected.capacity_ > 0.7
    by_marker = TABLE.swaplevel(axis=1).sort_index(axis=1)
    as_text = by_marker.rename(columns="t{}".format, level=1).sort_index(axis=1)
    flat = as_text.set_axis(map("_".join, as_text.columns), axis=1)
    polars = pl.DataFrame(flat.to_numpy(), schema=list(flat.columns))
    for form in (X.tolist(), np.ma.array(X), TABLE, by_marker, as_text, flat, polars):
        model = ChannelCapacity().fit(form, Y)
        assert model.capacity_ == expected.capacity_
        assert model.score(form, Y) == expected.score(X, Y)
        assert_array_equal(model.estimator_.predict(form), expected.estimator_.predict(X))


def test_markers_may_have_their_own_times_and_a_column_may_have_none():
    table = TABLE.swaplevel(axis=1).sort_index(axis=1)
    expected = ChannelCapacity().fit(table, Y).capacity_
    extra = np.random.default_rng(0).normal(size=(4, len(Y)))
    for name, column in zip([("ca", 1), ("ca", 2), ("ca", 4), ("area", "")], extra, strict=True):
        table[name] = column
    assert ChannelCapacity().fit(table, Y).capacity_ == pytest.approx(expected, abs=0.1)


def test_every_function_takes_an_array_of_tracks():
    whole = SLEMI.fit(TABLE, Y).capacity_
    assert confidence_interval(SLEMI, X, Y, n_resamples=2).capacity.value == pytest.approx(whole)
    assert permutation_test(SLEMI, X, Y, n_permutations=1).capacity == pytest.approx(whole)
    curves = [capacity_curve(SLEMI, X, Y, times=5 * np.arange(12)), capacity_curve(SLEMI, TABLE, Y)]
    pd.testing.assert_frame_equal(*(curve.to_frame() for curve in curves))
    by_position = compare_responses(SLEMI, X, Y, slice(None), 1, n_resamples=2)
    by_name = compare_responses(
        SLEMI, TABLE.swaplevel(axis=1), Y, slice(None), "p38", n_resamples=2
    )
    assert by_position.second.capacity.value == pytest.approx(SLEMI.fit(X[..., 1], Y).capacity_)
    assert_allclose(by_position.pcd_difference.value, by_name.pcd_difference.value)
    assert cross_val_score(ChannelCapacity(), X, Y, cv=6).mean() > 0.3


def test_mistakes_with_an_array_of_tracks_are_named():
    model = ChannelCapacity(method="slemi").fit(X, Y)
    for other in (X.swapaxes(1, 2), X.reshape(len(X), -1)):
        with pytest.raises(ValueError, match=r"in fit it had \(12, 2\)"):
            model.predict(other)
    with pytest.raises(ValueError, match="selects markers by position, from 0 to 1"):
        compare_responses(SLEMI, X, Y, 0, 7)
    with pytest.raises(ValueError, match="no column for side_variables"):
        ChannelCapacity(side_variables=1).fit(X, Y)
    with pytest.raises(ValueError, match="each of the 12 frames"):
        capacity_curve(SLEMI, X, Y, times=[0, 1])
    broken = X.copy()
    broken[3, 7, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 3, column \[:, 7, 1\]"):
        ChannelCapacity(nan_policy="raise").fit(broken, Y)


def test_a_slice_of_text_times_runs_along_time():
    values = np.random.default_rng(0).normal(5 * (Y[:, None] > 1) * [0, 1, 0, 0])
    pivoted = pd.DataFrame(values, columns=["t0", "t120", "t15", "t5"])
    in_order = pivoted[["t0", "t5", "t15", "t120"]]
    found, expected = (
        compare_responses(SLEMI, each, Y, slice("t5", None), slice(None, "t15"), n_resamples=2)
        for each in (pivoted, in_order)
    )
    assert found.second.capacity.value < 0.1 < 0.9 < found.first.capacity.value
    assert found.capacity_difference.value == pytest.approx(expected.capacity_difference.value)
    by_position = compare_responses(SLEMI, pivoted, Y, slice(0, 2), "t0", n_resamples=2)
    assert by_position.first.capacity.value > 0.9
