import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from skcompo.preprocessing import (
    ALR,
    CLR,
    ILR,
    Closure,
    NetworkInfluence,
    PrevalenceFilter,
    ZeroReplacer,
)
from tests.estimator_checks import run_checks

COUNTS = np.random.default_rng(0).integers(1, 100, (12, 4))
TRANSFORMERS = [
    Closure(),
    ZeroReplacer(),
    PrevalenceFilter(max_parts=2, pool=True),
    CLR(),
    ALR(),
    ILR(),
    NetworkInfluence(1 - np.eye(4)),
]
CHECKS_WITH_EMPTY_ROWS = {
    "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
    "check_estimator_sparse_tag",
    "check_estimators_dtypes",
}


class ZerosRaised:
    """Nearly every check's table has a zero. Raising it lets them test all but the refusal."""

    def _read(self, X, *, reset):
        amounts = super(CLR.__base__, self)._read(X, reset=reset)
        return (amounts.toarray() if sparse.issparse(amounts) else amounts) + 1


class RaisedCLR(ZerosRaised, CLR): ...


class RaisedALR(ZerosRaised, ALR): ...


class RaisedILR(ZerosRaised, ILR): ...


@pytest.mark.parametrize("transformer", [Closure(), ZeroReplacer(), NetworkInfluence()], ids=repr)
def test_estimator_checks_fail_only_on_empty_rows(transformer):
    assert run_checks(transformer, may_refuse="all zero") <= CHECKS_WITH_EMPTY_ROWS


@pytest.mark.parametrize("transformer", [CLR(), ALR(), ILR()], ids=repr)
def test_estimator_checks_fail_only_on_zeros(transformer):
    assert run_checks(transformer, may_refuse="a zero has no logarithm")


@pytest.mark.parametrize(
    "transformer",
    [
        PrevalenceFilter(),
        PrevalenceFilter(max_parts=2, pool=True),
        RaisedCLR(),
        RaisedALR(),
        RaisedILR(),
    ],
    ids=repr,
)
def test_estimator_checks_all_pass(transformer):
    assert not run_checks(transformer, may_refuse=None)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "transformer",
    [Closure(), ZeroReplacer(), PrevalenceFilter(), RaisedCLR(), RaisedALR(), RaisedILR()],
    ids=repr,
)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_checks_of_names_and_output(transformer, check):
    getattr(estimator_checks, check)(type(transformer).__name__, clone(transformer))


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=lambda t: type(t).__name__)
def test_every_container_gives_the_same_fresh_result(transformer):
    expected = clone(transformer).fit_transform(COUNTS)
    frozen = np.asfortranarray(COUNTS, dtype=np.float64)
    frozen.flags.writeable = False
    for table in [
        frozen,
        COUNTS.astype(np.uint8),
        COUNTS.astype(np.float32),
        pd.DataFrame(COUNTS, columns=[7, "b", "b", 1.5]).astype("Int16"),
        pl.DataFrame(COUNTS),
        sparse.csc_matrix(COUNTS),
        sparse.coo_array(COUNTS),
    ]:
        fitted = pickle.loads(pickle.dumps(clone(transformer).fit(table)))
        result = fitted.transform(table)
        result = result.toarray() if sparse.issparse(result) else result
        assert result.dtype == np.float64
        assert not np.shares_memory(result, frozen)
        assert_allclose(result, expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=lambda t: type(t).__name__)
def test_failed_refit_keeps_the_old_state(transformer):
    fitted = clone(transformer).fit(COUNTS)
    before = fitted.transform(COUNTS)
    with pytest.raises(ValueError, match="Negative"):
        fitted.fit_transform(-np.ones((3, 7)))
    assert_array_equal(fitted.transform(COUNTS), before)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_numeric_labels_survive_a_pipeline(output):
    table = pd.DataFrame(COUNTS * [1, 0, 1, 1], columns=[326792, 348374, 181016, 191687])
    steps = make_pipeline(PrevalenceFilter(), ZeroReplacer(), CLR()).set_output(transform=output)
    assert steps.fit(table).get_feature_names_out().tolist() == ["326792", "181016", "191687"]
