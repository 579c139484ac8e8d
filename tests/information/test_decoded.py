"""What single cells were decoded as, and the fractional response that follows from it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr, softmax
from sklearn.inspection import permutation_importance
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import RepeatedStratifiedKFold, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier

from skcompo import ChannelCapacity
from tests.information.studies import shifted


def test_held_out_probabilities_follow_the_rows_and_the_input_distribution():
    X, y = shifted(1000, n_columns=1)
    rows, prior = np.random.default_rng(0).permutation(3000), np.array([0.6, 0.3, 0.1])
    X, y = X[rows], y[rows]
    model = ChannelCapacity(input_distribution=prior).fit(X, y)
    truth = softmax(np.log(prior) - (X - np.arange(3)) ** 2 / 2, axis=1)
    assert np.abs(model.held_out_proba_ - truth).mean() < 0.01
    decoded = model.held_out_proba_.argmax(axis=1)
    assert_array_equal(confusion_matrix(y, decoded), model.confusion_matrix_)
    means = np.bincount(y, np.log2(model.held_out_proba_[np.arange(3000), y])) / 1000
    assert prior @ (means - np.log2(prior)) == pytest.approx(model.mutual_information_)


def test_they_are_held_out_even_from_a_classifier_that_remembers():
    X, y = shifted(100, shift=0)
    model = ChannelCapacity(KNeighborsClassifier(1)).fit(X, y)
    assert_allclose(model.held_out_proba_, 1 / 3, atol=0.1)
    assert model.set_params(method="slemi").fit(X, y).held_out_proba_ is None


def test_rows_that_were_not_scored_are_nan():
    X, y = shifted(100)
    X[7, 0] = np.nan
    with pytest.warns(UserWarning, match="Dropped 1 of"):
        model = ChannelCapacity().fit(np.vstack([X, X[20:30]]), np.r_[y, y[20:30]])
    assert np.flatnonzero(np.isnan(model.held_out_proba_[:, 0])).tolist() == [7, *range(300, 310)]
    X, y = shifted(100)
    partial = ChannelCapacity(cv=ShuffleSplit(1, test_size=90)).fit(X, y)
    assert np.nansum(partial.held_out_proba_) == pytest.approx(90)
    repeated = ChannelCapacity(cv=RepeatedStratifiedKFold(n_repeats=2)).fit(X, y)
    assert_allclose(repeated.held_out_proba_.sum(axis=1), 1)


@pytest.mark.parametrize("method", ["heldout", "slemi"])
def test_the_fractional_response_is_the_area_under_the_highest_density(method):
    means, codes = np.array([0, 0.5, 2.5, 2.5]), np.repeat(np.arange(4), [3000, 1500, 2000, 2000])
    X = np.random.default_rng(0).normal(means[codes])[:, None]
    labels = np.array(["0ng", "2ng", "10ng", "100ng"])[codes]
    model = ChannelCapacity(method=method, input_distribution=[5, 1, 1, 1]).fit(X, labels)
    # Each step of d SDs adds the area between two normal densities, 2 Φ(d / 2) - 1.
    expected = 1 + np.r_[0, np.cumsum(2 * ndtr(np.diff(means) / 2) - 1)]
    assert_allclose(model.fractional_response_[model.dose_order_], expected, atol=0.04)
    assert model.typical_shares_[0, 0] == pytest.approx(ndtr(0.25), abs=0.03)


def test_permutation_importance_finds_the_column_that_matters():
    names = pd.MultiIndex.from_product([["erk", "akt"], [0, 5]])
    (X, y), (new, _) = (shifted(200, n_columns=4, seed=seed) for seed in (0, 1))
    model = ChannelCapacity().fit(pd.DataFrame(X, columns=names), y)
    found = permutation_importance(model, pd.DataFrame(new, columns=names), y, random_state=0)
    assert found.importances_mean[0] > 0.3
    assert np.abs(found.importances_mean[1:]).max() < 0.02
