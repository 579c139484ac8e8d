from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator

from skcompo import DensityClassifier, LogitNormalCompositional
from skcompo._utils.amounts import MAX_PARTS, close_rows, part_names, read_amounts
from skcompo._utils.rows import read_weights
from skcompo._utils.tables import as_table
from skcompo.network import compare, stability

COUNTS = np.array([[1, 0, 3], [120, 100, 20], [5, 5, 0], [2, 7, 1]])
SHARES = COUNTS / COUNTS.sum(axis=1, keepdims=True)
FRAME = pd.DataFrame(COUNTS, index=["s1", "s2", "s3", "s4"], columns=["a", "b", "c"])


def read(X, estimator=None, reset=True, sample_weight=None):
    X, limits = as_table(X), {"min_rows": 2, "max_parts": MAX_PARTS}
    amounts = read_amounts(estimator or BaseEstimator(), X, reset=reset, **limits)
    return close_rows(amounts, X), read_weights(sample_weight, X)


def with_entry(value, dtype=float):
    frame = FRAME.astype({"b": dtype})
    frame.loc["s3", "b"] = value
    return frame


@pytest.mark.parametrize(
    "table",
    [
        SHARES,
        100 * SHARES,
        1.4e306 * COUNTS,
        1e-300 * COUNTS,
        COUNTS.tolist(),
        COUNTS.astype(np.int8),
        COUNTS.astype(np.float16),
        COUNTS.astype(">f8"),
        COUNTS.astype(object),
        np.asfortranarray(COUNTS),
        np.ma.masked_array(COUNTS),
        FRAME,
        FRAME.astype({"a": "UInt8", "b": "Float32", "c": "category"}),
        FRAME.astype(object),
        FRAME.map(Decimal),
        FRAME.astype(pd.SparseDtype(int, 0)),
        pl.DataFrame(COUNTS).cast({"column_0": pl.UInt8, "column_1": pl.Decimal(9, 2)}),
        sparse.csc_matrix(COUNTS),
        sparse.dok_array(COUNTS),
    ],
)
def test_every_form_gives_the_same_shares(table):
    shares, weights = read(table)
    assert_allclose(shares, SHARES, rtol=1e-14)
    assert shares.dtype == np.float64 and shares.flags.c_contiguous and shares.flags.writeable
    assert weights is None


def test_input_is_left_alone(tmp_path):
    np.save(tmp_path / "counts.npy", COUNTS.astype(float))
    mapped = np.load(tmp_path / "counts.npy", mmap_mode="r")
    for table in (mapped, COUNTS.astype(float), pd.DataFrame(COUNTS.astype(float))):
        assert_allclose(read(table)[0], SHARES)
        assert_array_equal(table, COUNTS)
    repeated = sparse.csr_array(([3.0, -1, 2, 1], [1, 1, 0, 0], [0, 3, 4]), shape=(2, 2))
    assert_allclose(read(repeated)[0], [[0.5, 0.5], [1, 0]])
    assert repeated.nnz == 4


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (with_entry(np.nan), "NaN at row 's3', column 'b'"),
        (with_entry(pd.NA, "Int64"), "NaN at row 's3', column 'b'"),
        (with_entry(pd.NA, object), "NaN at row 's3', column 'b'"),
        (with_entry(np.inf), "infinity at row 's3', column 'b'"),
        (with_entry(-1), "Negative values in data: row 's3', column 'b'"),
        (with_entry("<0.5", object), "Column 'b' holds '<0.5'"),
        (FRAME.reset_index(), "Column 'index' holds 's1'"),
        (FRAME.assign(id=["1", "2", "3", "4"]), "Column 'id' holds '1'"),
        (FRAME.assign(day=pd.Timestamp("2020-01-01")), "Column 'day'"),
        (FRAME.assign(lag=pd.Timedelta("1D")), "Column 'lag'"),
        (FRAME.mul([1, 0, 1, 0], axis=0), r"Row 's2' is all zero \(the first of 2"),
        (pl.DataFrame({"a": [1, None], "b": [1, 2]}), "NaN at row 1, column 'a'"),
        (pl.DataFrame({"a": [1, 2], "site": ["x", "y"]}), "Column 'site'"),
        (np.ma.masked_equal(COUNTS, 7), "NaN at row 3, column 1"),
        (sparse.csr_array([[1, 0], [1, np.nan]]), "NaN at row 1, column 1"),
        (sparse.csr_array([[1, 0], [-1, 2]]), "row 1, column 0 is below zero"),
        ([[1, "x"], [2, "y"]], "Column 1 holds 'x'"),
        ([[0, 0]], "1 sample"),
        ([[0], [1]], "1 feature"),
        (FRAME["a"], "Reshape your data"),
    ],
)
def test_errors_name_the_fault(table, message):
    with pytest.raises(ValueError, match=message):
        read(table)


def test_too_many_parts_are_refused_before_densifying():
    with pytest.raises(ValueError, match="PrevalenceFilter"):
        read(sparse.coo_array((10**7, 10**7)))
    assert read(np.ones((2, MAX_PARTS)))[0].shape == (2, MAX_PARTS)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "c"],
        [30, 10, 20],
        [2, 0, 1],
        ["a", 1, 2.5],
        ["a", "a", "b"],
        [("g", 1), ("g", 2), ("h", 1)],
    ],
)
def test_labels_are_kept_and_checked(labels):
    estimator, table = BaseEstimator(), FRAME.set_axis(labels, axis=1)
    read(table, estimator)
    assert part_names(estimator).tolist() == labels
    assert_allclose(read(table, estimator, reset=False)[0], SHARES)
    with pytest.raises(ValueError, match="same order"):
        read(table.iloc[:, ::-1], estimator, reset=False)
    read(COUNTS, estimator)
    assert part_names(estimator).tolist() == ["x0", "x1", "x2"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1, -1, 1], "-1.0 for row 's3'"),
        ([1, np.nan, 1, 1], "nan for row 's2'"),
        ([0, 0, 0, 0], "Every sample_weight is zero"),
        ([1, 1], "4 rows"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        read(FRAME, sample_weight=weights)


@pytest.mark.parametrize(
    "call",
    [
        lambda density, X, column: density.fit(X, sample_weight=column),
        lambda density, X, column: DensityClassifier(density).fit(X, column % 2),
        lambda density, X, column: stability(density, X, groups=column, n_resamples=2),
        lambda density, X, column: compare(density, X, column % 2, n_permutations=19),
        lambda density, X, column: compare(density, X, np.arange(40) % 2, groups=column),
    ],
)
def test_metadata_in_another_row_order_is_refused(call):
    X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(40, 5))).add_prefix("gut ", axis=0)
    column = pd.Series(np.arange(40), index=X.index)[::-1]
    with pytest.raises(ValueError, match=r"another order.*\.loc\[X\.index\]"):
        call(LogitNormalCompositional(), X, column)
    call(LogitNormalCompositional(), X, column.loc[X.index])
    call(LogitNormalCompositional(), X, column.reset_index(drop=True))
