"""Any valid table gives finite results, whatever its unit and the order of its columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skcompo import CompositionalMaxEnt, DensityClassifier, LogitNormalCompositional
from skcompo.network import compare, stability

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:StARS chose",
    "ignore:With four parts",
    "ignore:.*too few to find",
)
densities = st.builds(
    lambda density, l1_ratio: density(l1_ratio=l1_ratio),
    st.sampled_from([CompositionalMaxEnt, LogitNormalCompositional]),
    st.sampled_from([0, 1]),
)


@st.composite
def tables(draw):
    """Tables with zeros, an absent or a repeated part, and up to twelve orders of magnitude."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(6, 30)), draw(st.integers(4, 9))
    X = rng.lognormal(sigma=draw(st.sampled_from([0.01, 1, 3])), size=shape)
    X *= np.logspace(0, draw(st.sampled_from([0, 3, 12])), shape[1])
    X[:, 1:] *= rng.random((shape[0], shape[1] - 1)) >= draw(st.sampled_from([0, 0.3, 0.9]))
    X[:, 2] = draw(st.sampled_from([X[:, 2], X[:, 1], 0]))
    return pd.DataFrame(X)


@given(densities, tables())
def test_stability_is_finite_and_ordered(density, X):
    table = stability(density, X, n_resamples=4, alphas=[1]).edges
    assert np.isfinite(table.to_numpy(float)).all()
    assert table.partial_correlation.between(table.lower, table.upper).all()


@given(densities, tables())
def test_compare_gives_probabilities_in_order(density, X):
    table = compare(density, X, np.arange(len(X)) % 2, n_permutations=5)
    assert np.isfinite(table.to_numpy(float)).all()
    assert ((table.p_value > 0) & (table.p_value <= table.q_value + 1e-12)).all()
    assert table.q_value.is_monotonic_increasing and table.q_value.max() <= 1


@given(densities, tables())
def test_classifier_respects_unit_and_row_order(density, X):
    y = np.arange(len(X)) % 2
    classifier = DensityClassifier(density).fit(X, y)
    assume(all(fitted.n_iter_ < fitted.max_iter for fitted in classifier.estimators_))
    expected = classifier.predict_proba(X)
    assert_allclose(expected.sum(axis=1), 1)
    model = DensityClassifier(density).fit(128 * X[::-1], y[::-1])
    # A sampled log Z has an error of its own. A probability moves by at most a quarter as much as
    # the log odds, so this allows four standard errors.
    fits = [*classifier.estimators_, *model.estimators_]
    error = np.linalg.norm([getattr(each, "log_partition_error_", 0) for each in fits])
    assert_allclose(model.predict_proba(X), expected, atol=1e-4 + error)
