import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from skcompo.datasets import make_dose_response
from skcompo.information import ColumnBasis, Logarithms, ResponseClassifier
from tests.estimator_checks import run_checks
from tests.information.studies import shifted


def test_estimator_checks():
    assert not run_checks(ResponseClassifier(), may_refuse=None)


@pytest.mark.parametrize("n_columns", [3, 200])
def test_the_linear_basis_is_logistic_regression(n_columns):
    X, y = shifted(40, 3, n_columns)
    expected = LogisticRegression(C=0.5, tol=1e-10, max_iter=1000).fit(scale(X), y)
    model = ResponseClassifier(basis="linear", alpha=2).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(scale(X)), atol=1e-4)


def test_finds_a_code_in_the_correlation():
    X, y = shifted(300, 2, 2, 0)
    X[:, 1] = 0.4 * X[:, 1] + np.where(y, 0.9, -0.9) * X[:, 0]
    model = ResponseClassifier().fit(X, y)
    assert model.basis_ == "quadratic"
    assert model.score(X, y) > 0.8


def test_finds_an_interacting_pair_among_many_columns():
    X = np.random.default_rng(0).normal(size=(1000, 40))
    y = X[:, 7] * X[:, 21] > 0
    model = ResponseClassifier().fit(X, y)
    assert model.columns_.tolist() == [7, 21]
    assert model.score(X, y) > 0.95


def test_keeps_a_column_that_matters_only_beside_another():
    X, y = shifted(300, 2, 8, 3)
    X[:, 0] += 5 * X[:, 1]
    model = ResponseClassifier().fit(X, y)
    assert 1 in model.columns_
    assert model.score(X, y) > 0.9


def test_probabilities_are_calibrated_under_imbalance():
    X, y = shifted(3000, 2, 1, 2)
    rows = np.r_[:3000, 3000:3150]
    model = ResponseClassifier().fit(X[rows], y[rows])
    truth = 1 / (1 + 20 * np.exp(2 - 2 * X[rows, 0]))
    assert log_loss(y[rows], model.predict_proba(X[rows])) < log_loss(y[rows], truth) + 0.003


def test_takes_fractional_doses_and_extrapolates_finitely():
    study = make_dose_response(60, random_state=0)
    model = ResponseClassifier().fit(study.data, study.target)
    assert_allclose(model.classes_, study.doses)
    assert_allclose(model.predict_proba([[-1e300], [0], [1e300]]).sum(axis=1), 1)


@pytest.mark.parametrize(
    "options", [{"basis": "cubic"}, {"alpha": -1}, {"alpha": np.inf}, {"cv": 1}]
)
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ResponseClassifier(**options).fit(*shifted())


def test_without_folds_the_first_view_that_has_features_is_used():
    X, y = shifted()
    model = ResponseClassifier([Logarithms(), ColumnBasis()]).fit(X, y, groups=y)
    expected = ResponseClassifier([ColumnBasis()]).fit(X, y, groups=y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))
    with pytest.raises(ValueError, match="None of the views"):
        ResponseClassifier([Logarithms()]).fit(X, y, groups=y)
