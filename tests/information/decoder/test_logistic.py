import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from skcompo.information import ResponseClassifier
from skcompo.information._decoder.discriminant import _SLOPE_SHRINKAGE, fit_discriminant
from skcompo.information._decoder.logistic import class_sums, fit_logistic


def problem(n_cells, n_features, n_classes, seed):
    generator = np.random.default_rng(seed)
    codes = np.arange(n_cells) % n_classes
    X = generator.standard_t(5, (n_cells, n_features))
    X += generator.normal(size=(n_classes, n_features))[codes] / np.sqrt(n_features)
    return np.ascontiguousarray(np.vstack([np.ones(n_cells), X.T])), X, codes


def scikit_learn(X, codes, alpha):
    # With two classes scikit-learn penalises the difference of our two coefficient vectors.
    C = (2 if codes.max() == 1 else 1) / alpha
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10).fit(X, codes)


def fit_all(design, codes, alpha):
    """The probabilities from a fit to every cell, and whether it converged."""
    everything, start = np.ones((1, len(codes)), bool), np.zeros((1, codes.max() + 1, len(design)))
    fit = fit_logistic(design, codes, alpha, everything, start)
    return softmax(design.T @ fit.coef[0].T, axis=1), fit.converged


@given(
    st.integers(40, 700),
    st.integers(1, 9),
    st.integers(2, 6),
    st.sampled_from([0.01, 1.0, 100.0]),
    st.integers(0, 1000),
)
def test_matches_scikit_learn(n_cells, n_features, n_classes, alpha, seed):
    design, X, codes = problem(n_cells, n_features, n_classes, seed)
    probabilities, converged = fit_all(design, codes, alpha)
    assert converged
    assert_allclose(probabilities, scikit_learn(X, codes, alpha).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("shape", [(600, 120, 5), (20_000, 3, 4)], ids=["wide", "long"])
def test_a_partial_hessian_reaches_the_same_optimum(shape):
    design, X, codes = problem(*shape, seed=0)
    expected = scikit_learn(X, codes, 1.0).predict_proba(X)
    assert_allclose(fit_all(design, codes, 1.0)[0], expected, atol=2e-4)


def test_folds_solved_together_are_each_their_own_fit():
    design, X, codes = problem(400, 30, 4, seed=1)
    training = np.arange(400) // 100 != np.arange(4)[:, None]
    fit = fit_logistic(design, codes, 0.5, training, np.zeros((4, 4, 31)))
    for coef, train in zip(fit.coef, training, strict=True):
        expected = scikit_learn(X[train], codes[train], 0.5).predict_proba(X)
        assert_allclose(softmax(design.T @ coef.T, axis=1), expected, atol=2e-4)
    assert np.abs(fit_all(design, codes, 0.5)[0] - expected).max() > 0.1


@pytest.mark.parametrize("n_cells", [90, 12_000])
def test_separable_classes_converge(n_cells):
    design, _, codes = problem(n_cells, 2, 3, seed=2)
    design[1] += 100 * codes
    probabilities, converged = fit_all(design, codes, 1e-6)
    assert converged
    assert probabilities[np.arange(n_cells), codes].min() > 0.9999


def test_a_long_tail_does_not_defeat_single_precision():
    codes = np.arange(15_000) % 3
    X = np.random.default_rng(0).lognormal(np.array([0, 1, 12])[codes])[:, None]
    model = ResponseClassifier(basis="linear", alpha=0).fit(X, codes)
    low = codes < 2
    # The ridge that stands in for no penalty shrinks a slope this steep, but not to nothing.
    assert np.mean(model.predict(X[low]) == codes[low]) > 0.6


def test_the_screen_is_linear_discriminant_analysis():
    design, X, codes = problem(300, 4, 3, seed=3)
    design[1:] = np.linalg.qr(X - X.mean(axis=0))[0].T
    train = np.arange(300) < 210
    sums = class_sums(design, codes, 3, train[None])
    (coef,) = fit_discriminant(design, np.ones(4), train[None], sums, 1e-12)
    rival = LinearDiscriminantAnalysis(solver="lsqr").fit(design[1:, train].T, codes[train])
    expected = rival.predict_proba(design[1:].T)
    assert_allclose(softmax(design.T @ coef.T / _SLOPE_SHRINKAGE, axis=1), expected, atol=1e-8)


@pytest.mark.parametrize("n_cells", [400, 12_000])
def test_pairs_match_separate_regressions(n_cells):
    _, X, codes = problem(n_cells, 3, 4, seed=4)
    own = ResponseClassifier(basis="linear", alpha=0).fit(X, codes).pair_proba(X, codes)
    rows = np.isin(codes, [1, 3])
    rival = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
    expected = rival.fit(X[rows], codes[rows]).predict_proba(X)
    assert_allclose(own[codes == 1, 3], expected[codes == 1, 0], atol=1e-4)
    assert_allclose(own[codes == 3, 1], expected[codes == 3, 1], atol=1e-4)


def test_a_separated_pair_is_certain_and_leaves_the_others_alone():
    codes = np.arange(300) % 3
    X = np.random.default_rng(0).uniform(size=(300, 1)) + np.array([0, 0.5, 1.5])[codes, None]
    own = ResponseClassifier(basis="linear", alpha=0).fit(X, codes).pair_proba(X, codes)
    assert_allclose(own[codes < 2, 2], 1, atol=1e-9)
    rival = LogisticRegression(C=1e12, tol=1e-10).fit(X[codes < 2], codes[codes < 2])
    assert_allclose(own[codes == 0, 1], rival.predict_proba(X[codes == 0])[:, 0], atol=1e-4)
