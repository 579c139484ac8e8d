import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skcompo.preprocessing import Closure, ZeroReplacer


def test_percentages_stay_sparse_and_do_not_overflow():
    closed = Closure(100).fit_transform(sparse.csr_array([[1.0, 0, 3], [1e308, 1e308, 0]]))
    assert_allclose(closed.toarray(), [[25, 0, 75], [50, 50, 0]])


@pytest.mark.parametrize("total", [0, -1, np.nan, np.inf])
def test_total_must_be_positive(total):
    with pytest.raises(ValueError, match="total must be positive"):
        Closure(total).fit([[1, 2]])


@pytest.mark.parametrize("transformer", [Closure(), ZeroReplacer()], ids=repr)
def test_empty_row_is_named(transformer):
    with pytest.raises(ValueError, match="Row 'blank' is all zero"):
        transformer.fit_transform(pd.DataFrame([[1, 2], [0, 0]], index=["soil", "blank"]))


def test_replacement_is_learnt_in_fit_alone():
    replacer = ZeroReplacer().fit([[1, 99], [50, 50]])
    assert replacer.replacement_ == pytest.approx(0.0065)
    assert_allclose(replacer.transform([[0, 5], [1, 9999]]), [[0.0065, 0.9935], [1e-4, 0.9999]])
