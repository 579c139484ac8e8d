"""The rules by which a table's entries are read."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo._density.observation.entries import BELOW
from skcompo._density.observation.measurement import learn_measurement, read_entries
from skcompo.preprocessing import Closure, ZeroReplacer

both = pytest.mark.parametrize("Density", [CompositionalMaxEnt, LogitNormalCompositional])
close = Closure().fit_transform


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    shares = close(rng.lognormal(rng.normal(0, 2.5, 40), 1, (100, 40)))
    return rng.multinomial(rng.integers(1000, 20_000, 100), shares)


@pytest.fixture
def amounts():
    return np.random.default_rng(0).gamma(10, size=(200, 8))


def entries_of(table):
    table, no_limits = np.asarray(table, dtype=float), np.full(table.shape[1], np.nan)
    return read_entries(table, learn_measurement(table, np.ones(len(table)), None, no_limits))


def test_whole_numbers_are_counts_only_if_they_vary_like_counts(counts, amounts):
    rng = np.random.default_rng(0)
    for table, expected in [
        (counts, True),
        (counts.astype(float), True),
        (rng.multinomial(100, [0.2] * 5, 50), True),
        (close(counts), False),
        (np.rint(100 * close(amounts)), False),
        (rng.integers(3, 6, (80, 6)), False),
    ]:
        assert LogitNormalCompositional().fit(table).counts_ is expected
    assert not LogitNormalCompositional(counts=False).fit(counts).counts_
    assert not LogitNormalCompositional(detection_limit=1).fit(counts).counts_


# The table has shares down to 5e-5.
@pytest.mark.parametrize("setting", ["auto", 1e-6, 3e-5])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_replaced_zeros_are_undetected(counts, setting, dtype):
    counts = counts[(counts == 0).sum(axis=1) >= 4][:, counts.max(axis=0) > 10]
    shares = close(ZeroReplacer(setting).fit_transform(counts).astype(dtype))
    assert_array_equal(~entries_of(shares).detected(), counts == 0)


def test_a_pseudocount_is_taken_off(counts):
    assert_array_equal(entries_of(counts + 1).values, counts)
    counts[:, :3] = 0
    assert_array_equal(~entries_of(close(counts + 1)).detected(), counts == 0)


def test_zeros_are_below_the_smallest_count_that_was_kept(counts):
    entries = entries_of(counts * (counts >= 10))
    assert_array_equal(entries.kinds == BELOW, counts < 10)
    assert_allclose(entries.values[counts < 10], 9.5)


def test_repeated_rows_are_not_replaced_zeros(amounts):
    assert entries_of(np.repeat(amounts[:20], np.arange(1, 21), axis=0)).are_exact


@both
@pytest.mark.parametrize(
    ("share", "seen", "new"),
    [
        pytest.param(1e-4, [], 0.02, id="never seen"),
        pytest.param(1e-4, [1.5e-4], 5e-3, id="seen once, barely"),
        pytest.param(0, [], 0.02, id="absent"),
        pytest.param(0, [2e-4, 9e-4], 0.02, id="rare"),
        pytest.param(0.55, [], 0.65, id="constant major part"),
    ],
)
def test_a_part_that_never_moved_costs_little_when_it_does(Density, amounts, share, seen, new):
    part = np.full(len(amounts), float(share))
    part[: len(seen)], part[-1] = seen, new
    table = np.column_stack([close(amounts) * (1 - part[:, None]), part])
    model = Density().fit(table[:-1])
    assert model.score(table[:-1]) - model.score(table[-1:]) < 500


@both
def test_identical_rows_leave_room_for_another(Density, amounts):
    model = Density().fit(amounts[[0] * 20])
    assert model.score(amounts[:1]) - model.score(amounts[1:]) < 500


def test_trace_parts_rounded_to_their_last_digit_are_not_undetected():
    levels = [60, 20, 10, 5, 3, 2, 0.11, 0.12]
    amounts = np.random.default_rng(0).lognormal(np.log(levels), 0.15, (1000, 8))
    # The parts are independent. Rounding alone links the two traces by about 0.3.
    model = LogitNormalCompositional().fit(np.round(100 * close(amounts), 1))
    assert abs(model.couplings_[6, 7]) < 0.5


@both
def test_limits_are_in_the_unit_of_the_table_in_any_form(Density, amounts):
    table = pd.DataFrame(
        np.where(amounts < [8, 0, 7, 0, 0, 0, 0, 0], 0, amounts), columns=[*"abcdefgh"]
    )
    expected = Density(detection_limit={"a": 8, "c": 7}).fit(table)
    for limits, unit in ([8, 0, 7, 0, 0, 0, 0, 0], 1), (pd.Series({"c": 7000, "a": 8000}), 1000):
        model = Density(detection_limit=limits).fit(unit * table)
        assert_allclose(model.score_samples(unit * table), expected.score_samples(table), atol=1e-6)


def test_a_full_table_of_limits_may_name_parts_that_were_filtered_out(amounts):
    limits = pd.Series([8, 0, 7, 0, 0, 0, 0, 0], index=[*"abcdefgh"])
    table = pd.DataFrame(amounts, columns=limits.index)
    kept = table.where(table >= limits, 0).drop(columns="c")
    model = LogitNormalCompositional(detection_limit=limits[::-1]).fit(kept)
    expected = LogitNormalCompositional(detection_limit={"a": 8}).fit(kept)
    assert_allclose(model.covariance_, expected.covariance_)


def test_some_columns_of_proportions_keep_the_limits_of_their_rows():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(rng.normal(0, 1.5, 40), 1.2, (400, 40))
    amounts[:, 20:] *= rng.lognormal(0, 1.2, (400, 1))
    counts = rng.multinomial(rng.lognormal(7, 1, 400).astype(int) + 200, close(amounts))
    subset = close(counts)[:, :20]
    as_given, closed = (LogitNormalCompositional().fit(each) for each in (subset, close(subset)))
    assert_allclose(as_given.covariance_, closed.covariance_, atol=1e-6)


def test_a_part_that_was_never_measured_is_refused(amounts):
    table = pd.DataFrame(amounts).add_prefix("x").assign(Au=np.nan)
    with pytest.raises(ValueError, match="'Au' is NaN in every row"):
        LogitNormalCompositional(nan_policy="missing").fit(table)


def test_the_spread_below_a_limit_is_recovered():
    amounts = 1e6 * close(np.random.default_rng(0).lognormal([-12, 0, 0, 0, 0], 1, (4000, 5)))
    whole = LogitNormalCompositional().fit(amounts)
    amounts[amounts[:, 0] < 1, 0] = 0
    model = LogitNormalCompositional(detection_limit={0: 1}).fit(amounts)
    assert_allclose(model.location_, whole.location_, atol=0.03)
    assert_allclose(model.covariance_, whole.covariance_, atol=0.04)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"detection_limit": {"b": 500}}, "part 'b' is 500, above its largest"),
        ({"detection_limit": {"z": 1}}, "'z'"),
        ({"detection_limit": [1, 2]}, "one for each of the 8"),
        ({"detection_limit": -1}, "positive number"),
        ({"counts": True}, "column 'a'.* is not a whole number"),
        ({"counts": "yes"}, "counts must be"),
        ({"nan_policy": "drop"}, "nan_policy must be"),
    ],
)
def test_bad_settings_are_named(amounts, settings, message):
    with pytest.raises(ValueError, match=message):
        LogitNormalCompositional(**settings).fit(pd.DataFrame(amounts, columns=[*"abcdefgh"]))


def censored_study(n_rows=600):
    """Amounts in ppm. Treatment doubles part 6, whose lowest quarter is below the limit."""
    rng, treated = np.random.default_rng(0), np.arange(n_rows) % 2 == 1
    ppm = rng.lognormal(np.log(np.geomspace(60_000, 40, 12)), 0.4, (n_rows, 12))
    ppm[treated, 6] *= 2
    ppm[ppm[:, 6] < np.quantile(ppm[:, 6], 0.25), 6] = 0
    return ppm, treated


@pytest.mark.parametrize(("decimals", "tolerance"), [(0, 0.1), (6, 0.2)])
def test_limits_that_are_not_given_leave_an_effect_about_right(decimals, tolerance):
    ppm, treated = censored_study()
    model = LogitNormalCompositional(covariates=-1).fit(np.c_[ppm.round(decimals), treated])
    assert model.coef_[0, 6] == pytest.approx(np.log(2), abs=tolerance)


@pytest.mark.parametrize("n_rows", [10, 200])
def test_a_taxon_that_vanishes_is_not_taken_as_below_a_limit(n_rows):
    rng, treated = np.random.default_rng(0), np.arange(n_rows) % 2 == 1
    counts = rng.poisson(rng.lognormal(5, 0.5, (n_rows, 12)))
    counts[treated, 0] = 0
    assert LogitNormalCompositional(covariates=-1).fit(np.c_[counts, treated]).coef_[0, 0] < -4


def test_rounded_counts_per_million_are_not_a_million_reads():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(2, 1.5, (50, 20)))
    per_million = np.round(1e6 * counts / counts.sum(axis=1, keepdims=True))
    assert not LogitNormalCompositional().fit(per_million).counts_


def test_rows_of_one_part_each_do_not_set_a_threshold():
    assert not np.any(entries_of(10 * np.eye(3)[np.arange(30) % 2]).kinds == BELOW)
