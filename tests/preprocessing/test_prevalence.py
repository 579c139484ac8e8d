import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skcompo.preprocessing import PrevalenceFilter

TAXA = pd.DataFrame(
    {"a": [90, 80, 0, 70], "b": [1, 1, 0, 1], "c": [0, 19, 0, 0], "other": [9, 0, 0, 29]}
)


def test_threshold_is_inclusive_and_empty_rows_pass():
    common = PrevalenceFilter(0.5).fit(TAXA)
    assert_allclose(common.prevalence_, [0.75, 0.75, 0.25, 0.5])
    assert_array_equal(common.get_support(indices=True), [0, 1, 3])
    assert_array_equal(common.transform(TAXA), TAXA[["a", "b", "other"]])


def test_pool_keeps_totals_and_takes_a_free_name():
    pooled = PrevalenceFilter(0.5, min_share=0.02, pool=True).set_output(transform="pandas")
    result = pooled.fit_transform(TAXA)
    assert list(result) == ["a", "other", "other_"]
    assert_array_equal(result.sum(axis=1), TAXA.sum(axis=1))


def test_no_pool_when_nothing_is_dropped():
    assert PrevalenceFilter(0.0, pool=True).fit_transform(TAXA).shape == TAXA.shape


def test_small_integers_do_not_overflow_in_the_pool():
    counts = np.full((2, 4), 200, dtype=np.uint8)
    assert PrevalenceFilter(max_parts=1, pool=True).fit_transform(counts)[0, 1] == 600


@pytest.mark.parametrize("columns", [["a", "b", "c"], ["c", "b", "a"]])
def test_ties_go_to_the_abundant_part(columns):
    names = PrevalenceFilter(max_parts=1, pool=True).fit(TAXA[columns]).get_feature_names_out()
    assert names.tolist() == ["a", "other"]


def test_a_table_too_large_to_be_dense():
    rows = np.arange(100_000)
    columns = np.r_[rows % 3, 3 + 10 * rows]
    counts = sparse.csr_array((np.ones(200_000), (np.r_[rows, rows], columns)))
    kept = PrevalenceFilter(max_parts=10, pool=True).fit_transform(counts)
    assert_allclose(kept.sum(axis=0), [33_334, 33_333, 33_333, 100_000])


def test_stored_zeros_are_absences():
    counts = sparse.csr_array(np.ones((2, 3)))
    counts.data[[0, 3]] = 0
    assert_array_equal(PrevalenceFilter().fit(counts).prevalence_, [0, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_prevalence": 10}, "fraction from 0 to 1"),
        ({"min_share": np.nan}, "fraction from 0 to 1"),
        ({"min_prevalence": 0.9}, r"keeps 0 .* reach 0\.75"),
        ({"max_parts": 1}, "max_parts"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        PrevalenceFilter(**options).fit(TAXA)
