import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from skcompo._utils.zeros import learn_replacement, replace_zeros
from skcompo.preprocessing import ZeroReplacer


def test_multiplicative_formula():
    replaced = replace_zeros(np.array([[0.2, 0.8, 0, 0], [0.1, 0.2, 0.3, 0.4]]), 0.05)
    assert_allclose(replaced, [[0.18, 0.72, 0.05, 0.05], [0.1, 0.2, 0.3, 0.4]])


@pytest.mark.filterwarnings("ignore:Zeros are replaced")
@given(
    counts=arrays(np.float64, (3, 40), elements=st.integers(0, 10**12), fill=st.just(0)),
    setting=st.sampled_from(["auto", "per_part"]) | st.floats(1e-15, 0.99),
)
def test_any_row_stays_a_composition_with_its_ratios(counts, setting):
    counts[:, 0] += 1
    shares = counts / counts.sum(axis=1, keepdims=True)
    before = shares.copy()
    if not isinstance(setting, str):  # One above a part's largest share is refused.
        setting = min(setting, shares.max(axis=0)[shares.any(axis=0)].min())
    replaced = replace_zeros(shares, learn_replacement(shares, setting))
    assert_array_equal(shares, before)
    assert replaced.min() > 0
    assert_allclose(replaced.sum(axis=1), 1)
    assert_allclose((replaced / replaced[:, :1])[counts > 0], (counts / counts[:, :1])[counts > 0])


@pytest.mark.parametrize("setting", [0, 1, -0.1, np.nan, "min", None, True, [0.1, 0], {0: 5}])
def test_invalid_setting(setting):
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        learn_replacement(np.array([[0.5, 0.5]]), setting)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("per_part", [0.39, 0.065, 0.065]),
        ([0.1, 0.2, 0.3], [0.1, 0.2, 0.3]),
        ({"c": 0.3, "a": 0.1}, [0.1, 0.065, 0.3]),
        (pd.Series({"c": 0.3, "b": 0.2, "a": 0.1}), [0.1, 0.2, 0.3]),
    ],
)
def test_each_part_can_have_its_own_replacement(setting, expected):
    table = pd.DataFrame({"a": [9, 6, 0], "b": [1, 4, 5], "c": 0})
    assert_allclose(ZeroReplacer(setting).fit(table).replacement_, expected)


def test_own_replacements_share_at_most_half_a_row():
    replaced = replace_zeros(np.array([[0, 0, 1.0], [0, 0.5, 0.5]]), np.array([0.2, 0.6, 0.1]))
    assert_allclose(replaced, [[0.125, 0.375, 0.5], [0.2, 0.4, 0.4]])


def test_replacements_must_match_the_columns():
    table = pd.DataFrame([[1, 3], [0, 1]], columns=[1, 0])
    assert_allclose(ZeroReplacer({1: 0.1, 0: 0.2}).fit(table).replacement_, [0.1, 0.2])
    assert_allclose(ZeroReplacer({1: 0.1, 0: 0.2}).fit(table.to_numpy()).replacement_, [0.2, 0.1])
    with pytest.raises(ValueError, match="'Al', which is no column"):
        ZeroReplacer({"Al": 0.1}).fit(table)
    with pytest.raises(ValueError, match="X has 2 parts"):
        ZeroReplacer([0.1]).fit(table)


def test_one_replacement_for_major_and_trace_parts_warns():
    amounts = np.random.default_rng(0).lognormal([12, 10, 4, 2], 0.3, (100, 4))
    table = pd.DataFrame(amounts, columns=["Si", "Al", "Zn", "Nb"])
    table.loc[:5, "Nb"] = 0
    ZeroReplacer().fit(table)
    table.loc[0, "Al"] = 0
    with pytest.warns(UserWarning, match="part 'Al'.*'per_part'"):
        ZeroReplacer().fit(table)
    ZeroReplacer("per_part").fit(table)


@pytest.mark.parametrize("n_parts", [6, 200])
def test_counts_of_any_depth_do_not_warn(n_parts):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(np.linspace(0, 8, n_parts), 0.5, (100, n_parts))
    depths = np.geomspace(10, 1e7, 100).astype(int)
    ZeroReplacer().fit(rng.multinomial(depths, amounts / amounts.sum(axis=1, keepdims=True)))


@pytest.mark.parametrize("name", ["glass", "gemas", "haber", "amgut", "metabric"])
def test_published_tables_do_not_warn(name, read_table):
    ZeroReplacer().fit(read_table(name))
