import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from skcompo._zeros import learn_replacement, replace_zeros


def test_multiplicative_formula():
    replaced = replace_zeros(np.array([[0.2, 0.8, 0, 0], [0.1, 0.2, 0.3, 0.4]]), 0.05)
    assert_allclose(replaced, [[0.18, 0.72, 0.05, 0.05], [0.1, 0.2, 0.3, 0.4]])


@given(
    counts=arrays(np.float64, (3, 40), elements=st.integers(0, 10**12), fill=st.just(0)),
    setting=st.just("auto") | st.floats(1e-15, 0.99),
)
def test_any_row_stays_a_composition_with_its_ratios(counts, setting):
    counts[:, 0] += 1
    shares = counts / counts.sum(axis=1, keepdims=True)
    before = shares.copy()
    replaced = replace_zeros(shares, learn_replacement(shares, setting))
    assert_array_equal(shares, before)
    assert replaced.min() > 0
    assert_allclose(replaced.sum(axis=1), 1)
    assert_allclose((replaced / replaced[:, :1])[counts > 0], (counts / counts[:, :1])[counts > 0])


@pytest.mark.parametrize("setting", [0, 1, -0.1, np.nan, "min", None, True])
def test_invalid_setting(setting):
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        learn_replacement(np.array([[0.5, 0.5]]), setting)
