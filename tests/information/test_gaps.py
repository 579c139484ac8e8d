import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skcompo import ChannelCapacity
from skcompo.information import compare_responses
from tests.information.studies import shifted

RNG = np.random.default_rng(0)
Y, FRAMES = np.repeat(np.arange(3), 200), np.arange(24)
DOSE, NOISE, CHANCE = Y[:, None], RNG.normal(size=(600, 24)), RNG.random((600, 24))
TELLING_GAPS = {
    "more lost frames": 0.15 * DOSE > CHANCE,
    "earlier ends": 24 - RNG.integers(0, 1 + 6 * DOSE) <= FRAMES,
    "other frames": (FRAMES // 8 == DOSE) & (CHANCE < 0.6),
    "stretches or scatter": np.where(
        DOSE > 0, np.abs(FRAMES - RNG.integers(24, size=(600, 1))) < 4, CHANCE < 0.27
    ),
}
hides = pytest.mark.filterwarnings("ignore:The gaps differ")


def interpolating(*arguments, **options):
    return ChannelCapacity(*arguments, nan_policy="interpolate", **options)


def by_numpy(X, times):
    return np.array([np.interp(times, times[~np.isnan(row)], row[~np.isnan(row)]) for row in X])


@pytest.mark.parametrize("method", ["heldout", "slemi"])
def test_gaps_are_filled_along_real_time_within_each_marker(method):
    times = FRAMES[:12] ** 2
    tracks = np.where(CHANCE < 0.1, np.nan, NOISE + DOSE / 2).reshape(600, 2, 12)
    filled = np.hstack([by_numpy(tracks[:, k], times) for k in (0, 1)])
    columns, order = pd.MultiIndex.from_product([["a", "b"], times]), RNG.permutation(24)
    X, clean = (pd.DataFrame(own.reshape(600, 24), columns=columns) for own in (tracks, filled))
    X, clean = X.iloc[:, order], clean.iloc[:, order]
    before = X.copy()
    model, expected = interpolating(method=method).fit(X, Y), ChannelCapacity(method=method)
    assert model.capacity_ == pytest.approx(expected.fit(clean, Y).capacity_, abs=1e-6)
    assert_allclose(model.predict_proba(X), expected.predict_proba(clean), atol=1e-6)
    assert model.score(X, Y) == pytest.approx(expected.score(clean, Y), abs=1e-6)
    assert not model.n_dropped_.any()
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_a_pipeline_gets_a_filled_frame_with_its_labels(frame):
    X = pd.DataFrame(
        {"t0": NOISE[:, 0], "t1": np.where(CHANCE[:, 0] < 0.2, np.nan, Y + NOISE[:, 1])}
    )
    classifier = make_pipeline(
        make_column_transformer(("passthrough", ["t1"])), LogisticRegression()
    )
    expected = ChannelCapacity(LogisticRegression()).fit(X.ffill(axis=1)[["t1"]], Y)
    model = interpolating(classifier).fit(frame(X), Y)
    assert model.capacity_ == pytest.approx(expected.capacity_)
    assert_array_equal(model.predict(frame(X)), expected.predict(X.ffill(axis=1)[["t1"]]))


@hides
@pytest.mark.parametrize("gaps", TELLING_GAPS)
@pytest.mark.parametrize("walks", [False, True])
def test_gaps_that_predict_the_dose_do_not_become_information(gaps, walks):
    X = np.where(TELLING_GAPS[gaps], np.nan, NOISE.cumsum(axis=1) if walks else NOISE)
    assert ChannelCapacity().fit(by_numpy(X, FRAMES), Y).capacity_ > 0.05
    assert interpolating().fit(X, Y).capacity_ < 0.02


@hides
@pytest.mark.parametrize("telling", ["within each kind", "in one kind", "only through the kind"])
def test_gaps_do_not_become_information_given_a_side_variable(telling):
    kind = np.arange(600)[:, None] % 2
    if telling == "only through the kind":
        kind = (np.arange(600)[:, None] % 10 < 1 + 4 * DOSE).astype(int)
    rates = {
        "within each kind": 0.15 * np.where(kind, DOSE, 2 - DOSE),
        "in one kind": 0.2 * DOSE * kind,
        "only through the kind": 0.3 * kind,
    }[telling]
    X = pd.DataFrame(np.where(rates > CHANCE, np.nan, NOISE)).add_prefix("t").assign(kind=kind)
    assert interpolating(side_variables="kind").fit(X, Y).capacity_ < 0.02


def test_an_early_signal_survives_ends_that_differ_and_the_loss_is_reported():
    X = NOISE + DOSE * (FRAMES < 6)
    with pytest.warns(UserWarning, match=r"1\d% of the measured values were left out"):
        model = interpolating().fit(np.where(TELLING_GAPS["earlier ends"], np.nan, X), Y)
    assert model.capacity_ == pytest.approx(ChannelCapacity().fit(X, Y).capacity_, abs=0.05)


def test_a_compared_set_is_filled_from_itself_alone():
    X = np.where((FRAMES == 11) & (CHANCE < 0.5), np.nan, NOISE + 20 * DOSE * (FRAMES > 11))
    result = compare_responses(interpolating(), X, Y, range(8, 12), range(8, 14), n_resamples=2)
    assert result.first.capacity.value < 0.02 < 1.5 < result.second.capacity.value


def test_a_cell_with_no_frame_of_a_marker_is_dropped():
    tracks = (NOISE + DOSE).reshape(600, 12, 2)
    tracks[5, :, 1] = np.nan
    with pytest.warns(UserWarning, match="Dropped 1 of 600 cells .* cannot be interpolated"):
        model = interpolating().fit(tracks, Y)
    assert_array_equal(np.flatnonzero(np.isnan(model.held_out_proba_[:, 0])), [5])
    assert_allclose(model.predict_proba(tracks[5:6]), 1 / 3)


def test_separate_markers_are_not_interpolated():
    X, y = shifted(n_columns=3)
    table = pd.DataFrame(X, columns=["ERK", "AKT", "p38"])
    assert interpolating().fit(table, y).capacity_ == ChannelCapacity().fit(table, y).capacity_
    with pytest.raises(ValueError, match=r"\('ERK', 'AKT', 'p38', ...\) do not read as times"):
        interpolating().fit(table.mask(X > 2), y)


@pytest.mark.parametrize("classifier", [None, make_pipeline(SimpleImputer(), LogisticRegression())])
def test_padded_ends_are_blamed_and_not_the_stimulus(classifier):
    lengths = np.where(np.arange(600) == 0, 24, RNG.integers(14, 17, 600))
    X = pd.DataFrame(np.where(lengths[:, None] > FRAMES, NOISE, np.nan)).add_prefix("t")
    with pytest.raises(ValueError, match=r"the 10 columns 't14', 't15', .*, 't23'") as e:
        ChannelCapacity(classifier).fit(X, Y)
    assert all(cure in str(e.value) for cure in ("'interpolate'", "'pass'", "leave out those"))
    assert "input out" not in str(e.value)


def test_lost_frames_cost_the_real_studies_little(read_table):
    table = read_table("nfkb_23_times").dropna()
    X, y = table.filter(regex=r"^t\d"), table["dose"]
    with_gaps = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    whole, filled = ChannelCapacity().fit(X, y), interpolating().fit(with_gaps, y)
    assert filled.capacity_ == pytest.approx(whole.capacity_, abs=0.05)
    table = read_table("erk")
    model = interpolating().fit(table.filter(regex=r"^t\d"), table["dose"], groups=table["fov"])
    assert model.n_cells_.sum() == len(table)


def test_cells_with_their_own_time_stamps_are_refused():
    cells, frames = np.indices(NOISE.shape).reshape(2, -1)
    table = pd.DataFrame({"cell": cells, "time": frames + cells // 50 / 16, "value": NOISE.ravel()})
    with pytest.raises(ValueError, match=r"different times.* 0\.0625\. Pivot on the frame number"):
        interpolating().fit(table.pivot(index="cell", columns="time", values="value"), Y)
    half_lost = np.where(CHANCE < 0.5, np.nan, NOISE)
    half_lost[:, 1::2] = np.nan  # Columns without any value say nothing about the times.
    half_lost[:, 0] = NOISE[:, 0]
    assert interpolating().fit(half_lost, Y).capacity_ < 0.02
