import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

from skcompo import ChannelCapacity
from skcompo.information import (
    ResponseClassifier,
    capacity_curve,
    compare_responses,
    confidence_interval,
)
from tests.information.studies import shifted

SLEMI = ChannelCapacity(method="slemi")


@pytest.mark.parametrize(
    "model", [SLEMI, ChannelCapacity(), ChannelCapacity(GaussianNB())], ids=repr
)
def test_each_point_is_a_fit_to_its_columns(model):
    X, y = shifted(n_columns=3)
    X[:, 2] += y
    frame = pd.DataFrame(X, columns=["t0", "t5", "t10"])
    curve = capacity_curve(model, frame, y)
    assert curve.times.tolist() == ["t0", "t5", "t10"]
    for k in range(3):
        point, series = clone(model).fit(X[:, [k]], y), clone(model).fit(X[:, : k + 1], y)
        assert curve.point.value[k] == pytest.approx(point.capacity_)
        assert curve.series.value[k] == pytest.approx(series.capacity_)
        assert curve.series.standard_error[k] == pytest.approx(series.capacity_se_)
        assert_allclose(curve.point_pcd.value[k], point.pcd_)
    table = curve.to_frame()
    assert list(table) == ["kind", "time", "capacity", "standard_error", "low", "high", "n_cells"]
    assert (table["low"] <= table["capacity"]).all() and (table["capacity"] <= table["high"]).all()


def test_channels_share_a_time_in_any_column_order():
    X, y = shifted(n_columns=4)
    curve = capacity_curve(SLEMI, X, y, times=[10, 2, 10, 2])
    assert curve.times.tolist() == [2, 10]
    assert curve.point.value[1] == pytest.approx(clone(SLEMI).fit(X[:, [0, 2]], y).capacity_)
    mapped = capacity_curve(SLEMI, X, y, times={10: [0, 2], 2: [1, 3]})
    assert mapped.to_frame().equals(curve.to_frame())
    cube = capacity_curve(SLEMI, X[:, [0, 2, 1, 3]].reshape(-1, 2, 2), y, times=[10, 2])
    assert_allclose(cube.series.value, curve.series.value)
    with pytest.raises(ValueError, match="each of the 4 response columns"):
        capacity_curve(SLEMI, X, y, times=[0, 1])


def test_side_variables_apply_at_every_time():
    X, y = shifted(n_columns=3)
    X[:, 1] = np.arange(len(y)) % 2
    model = ChannelCapacity(side_variables=[1])
    curve = capacity_curve(model, X, y, times=[0, 1])
    assert curve.point.value[0] == pytest.approx(clone(model).fit(X[:, :2], y).capacity_)


def test_the_same_cells_are_used_at_every_time_unless_asked():
    X, y = shifted(100)
    X[:30, 1] = np.nan
    with pytest.warns(UserWarning, match="Dropped 30 of") as caught:
        same = capacity_curve(SLEMI, X, y)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match="Dropped 30 of"):
        free = capacity_curve(SLEMI, X, y, same_cells=False, n_resamples=2)
    assert same.point_n_cells.tolist() == [270, 270]
    assert free.point_n_cells.tolist() == free.series_n_cells.tolist() == [300, 270]
    assert free.point.value[0] == pytest.approx(clone(SLEMI).fit(X[:, :1], y).capacity_)


def test_resampled_bands_are_the_confidence_intervals():
    X, y = shifted()
    curve = capacity_curve(SLEMI, X, y, n_resamples=10)
    whole = confidence_interval(SLEMI, X, y, n_resamples=10)
    assert curve.series.low[-1] == whole.capacity.low
    assert_array_equal(curve.series_pcd.high[-1], whole.pcd.high)


def test_nfkb_has_the_shape_in_the_paper(read_table):
    table = read_table("nfkb_23_times").dropna()
    X, y = table[["t0", "t9", "t21", "t45", "t90"]], table["dose"]
    curve = capacity_curve(ChannelCapacity(), X, y)
    assert curve.point.value[2] == pytest.approx(1.0, abs=0.05)
    assert curve.point.value[4] == pytest.approx(0.3, abs=0.1)
    assert (curve.series.value[1:] > curve.point.value[1:]).all()
    gain = compare_responses(
        SLEMI, table.filter(regex=r"^t\d"), y, slice(None), "t21", n_resamples=5
    )
    assert gain.capacity_difference.low > 0
    pcd = gain.pcd_difference.value
    assert np.nanmean(pcd[6:, 6:]) > 2 * np.nanmean(pcd[:3])


@pytest.mark.parametrize(
    ("columns", "times"),
    [
        (pd.MultiIndex.from_product([["nuc", "cyt"], [10, 2]]), [10, 2, 10, 2]),
        (pd.MultiIndex.from_product([[2, 10], ["nuc", "cyt"]]), [2, 2, 10, 10]),
        (pd.MultiIndex.from_product([[1, 2], [0, 5]], names=["dye", "Time"]), [0, 5, 0, 5]),
        (pd.MultiIndex.from_product([["nuc"], list("abcd")]), list("abcd")),
        ([20, 0, 10, 5], [20, 0, 10, 5]),
    ],
)
def test_the_names_of_the_columns_give_the_times(columns, times):
    X, y = shifted(n_columns=4)
    curve = capacity_curve(SLEMI, pd.DataFrame(X, columns=columns), y)
    pd.testing.assert_frame_equal(
        curve.to_frame(), capacity_curve(SLEMI, X, y, times=times).to_frame()
    )


def test_an_unclear_time_level_is_asked_for():
    X, y = shifted(n_columns=4)
    table = pd.DataFrame(X, columns=pd.MultiIndex.from_product([[1, 2], [0, 5]]))
    with pytest.raises(ValueError, match=r"times=X\.columns\.get_level_values"):
        capacity_curve(SLEMI, table, y)


def test_a_day_comes_after_two_hours():
    X, y = shifted()
    times = pd.to_timedelta([24, 2], unit="h")
    curve = capacity_curve(SLEMI, X, y, times=times)
    assert curve.to_frame()["time"].tolist() == 2 * [times[1], times[0]]


@pytest.mark.parametrize("form", ["t{}", "{}", "{} min", "ERK_{}", "x{}", "time={}h"])
def test_text_times_sort_naturally(form):
    X, y = shifted(n_columns=4)
    times = [120, 15, 3, 60]  # As pivot sorts them when they are text. The first has the signal.
    curve = capacity_curve(SLEMI, pd.DataFrame(X, columns=map(form.format, times)), y)
    assert curve.times.tolist() == [form.format(time) for time in sorted(times)]
    assert_allclose(curve.series.value, capacity_curve(SLEMI, X, y, times=times).series.value)
    assert curve.series.value[:3].max() < 0.1 < curve.series.value[3]


def test_a_column_without_a_time_among_shuffled_times_is_named():
    X, y = shifted(n_columns=3)
    with pytest.raises(ValueError, match="Column 'area' of X does not read as a time"):
        capacity_curve(SLEMI, pd.DataFrame(X, columns=["t10", "t5", "area"]), y)
    names = ["baseline", "t5", "t10"]
    assert capacity_curve(SLEMI, pd.DataFrame(X, columns=names), y).times.tolist() == names


def test_the_curve_has_the_mutual_information_at_the_given_distribution():
    X, y = shifted()
    model = ChannelCapacity(input_distribution=[1, 1, 8])
    curve, whole = capacity_curve(model, X, y), clone(model).fit(X, y)
    assert curve.series_mutual_information.value[-1] == pytest.approx(whole.mutual_information_)
    assert whole.mutual_information_ < whole.capacity_ - 0.1
    table = curve.to_frame("mutual_information")
    assert table["mutual_information"][0] == curve.point_mutual_information.value[0]


def test_a_long_curve_skips_series_but_keeps_its_step_and_its_values():
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(0.5 * y[:, None] * (np.arange(60) > 20))
    X[:, 21] += 1.5 * y
    model = ChannelCapacity(ResponseClassifier(basis="linear"))
    quick, full = (capacity_curve(model, X, y, fit_every_series=each) for each in (False, True))
    assert full.series_is_fitted.all()
    assert quick.series_is_fitted.sum() < 25
    fitted = quick.series_is_fitted
    assert_array_equal(quick.series.value[fitted], full.series.value[fitted])
    assert_allclose(quick.series.value, full.series.value, atol=full.series.standard_error.max())
    assert quick.series.value[20] < 0.02 and quick.series.value[21] > 0.3
    assert_array_equal(quick.point.value, full.point.value)


@pytest.mark.parametrize("same_cells", [True, False])
def test_interpolation_does_not_bring_the_future_into_a_curve(same_cells):
    y = np.arange(600) % 2
    generator = np.random.default_rng(0)
    X = generator.normal(20 * y[:, None] * (np.arange(5) > 2))
    X[generator.random(X.shape) < [0.3, 0, 0.3, 0, 0]] = np.nan
    curve = capacity_curve(ChannelCapacity(nan_policy="interpolate"), X, y, same_cells=same_cells)
    assert max(*curve.point.value[:3], *curve.series.value[:3]) < 0.02
    assert curve.series.value[3] > 0.98
    assert curve.point_n_cells[2] == (600 if same_cells else np.isfinite(X[:, 2]).sum())


def test_a_long_curve_draws_no_line_through_a_sudden_rise():
    """Frame 4 is the middle of the first stretch, and has half of its rise, in bits and in PCD."""
    y = np.arange(2000) % 2
    reveals = np.random.default_rng(0).integers(4, 6, 2000)[:, None] == np.arange(33)
    X = np.random.default_rng(1).normal(20 * reveals * (2 * y[:, None] - 1))
    curve = capacity_curve(ChannelCapacity(ResponseClassifier(basis="linear")), X, y)
    assert_allclose(curve.series.value[2:8], [0, 0, 0.5, 1, 1, 1], atol=0.06)


def test_times_in_doubt_stop_a_curve_and_interpolation_but_not_a_fit():
    X, y = shifted(n_columns=3)
    table = pd.DataFrame(X, columns=["15", "30", "1h"])
    assert clone(SLEMI).fit(table, y).capacity_ == pytest.approx(clone(SLEMI).fit(X, y).capacity_)
    for times in (None, table.columns):
        with pytest.raises(ValueError, match="'1h' has a unit, and '15' has none"):
            capacity_curve(SLEMI, table, y, times=times)
    assert capacity_curve(SLEMI, table, y, times=[15, 30, 60]).times.tolist() == [15, 30, 60]
    table.iloc[0, 1] = np.nan
    with pytest.raises(ValueError, match="do not read as times"):
        ChannelCapacity(nan_policy="interpolate").fit(table, y)


def test_given_times_that_are_words_keep_their_order():
    X, y = shifted(n_columns=3)
    for times in (["before", "during", "after"], ["30min", "1h", "end"]):
        assert capacity_curve(SLEMI, X, y, times=times).times.tolist() == times
    with pytest.raises(ValueError, match="'end' does not read as a time"):
        capacity_curve(SLEMI, X, y, times=["1h", "30min", "end"])
