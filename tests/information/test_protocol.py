"""One protocol serves every classifier, the default among them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from benchmarks.capacity_channels import CHANNELS
from skcompo import ChannelCapacity
from skcompo.information import ResponseClassifier
from tests.information.studies import shifted, wells


class Subclass(ResponseClassifier):
    pass


class OwnFit(ResponseClassifier):
    """Does not offer to fit the folds, so its ``fit`` must be called for each."""

    def fit(self, X, y):
        return super().fit(X[:, 1:], y)

    def predict_proba(self, X):
        return super().predict_proba(X[:, 1:])


class WarmBayes(GaussianNB):
    """A user's classifier that offers to fit all the folds in one call."""

    n_calls = 0

    def fit(self, X, y, folds=None):
        type(self).n_calls += 1
        own = GaussianNB(priors=np.bincount(y) / len(y))
        self.fold_proba_ = np.vstack([own.fit(X[a], y[a]).predict_proba(X[b]) for a, b in folds])
        return super().fit(X, y)


@pytest.mark.parametrize("side_variables", [None, "c"])
def test_a_subclass_gets_the_same_answer(side_variables):
    X, y, groups = wells(shift=2)
    table, labels = pd.DataFrame(X, columns=list("abc")), np.array(["x", "y", "z"])[y]
    default, subclass = (
        ChannelCapacity(classifier, side_variables=side_variables).fit(table, labels, groups)
        for classifier in (None, Subclass())
    )
    assert type(subclass.estimator_) is Subclass
    assert subclass.capacity_ == default.capacity_
    assert_array_equal(subclass.held_out_proba_, default.held_out_proba_)
    assert_array_equal(subclass.estimator_.predict(table), default.estimator_.predict(table))
    assert set(subclass.estimator_.predict(table)) == {"x", "y", "z"}


def test_the_published_recipe_is_the_same_with_its_classifier_spelt_out():
    X, y = shifted()
    default, subclass, hidden = (
        ChannelCapacity(classifier, method="slemi").fit(X, y)
        for classifier in (
            None,
            Subclass(basis="linear", alpha=0),
            make_pipeline(ResponseClassifier(basis="linear", alpha=0)),
        )
    )
    assert_array_equal(subclass.pcd_, default.pcd_)
    np.testing.assert_allclose(hidden.pcd_, default.pcd_, atol=1e-6)


def test_a_subclass_with_its_own_fit_is_not_bypassed():
    assert ChannelCapacity(OwnFit()).fit(*shifted(100, shift=2)).capacity_ < 0.03


def test_any_classifier_may_offer_to_fit_the_folds():
    X, y = shifted(100)
    warm, cold = (ChannelCapacity(each).fit(X, y) for each in (WarmBayes(), GaussianNB()))
    assert WarmBayes.n_calls == 1
    assert warm.capacity_ == pytest.approx(cold.capacity_, abs=1e-9)


def test_fully_nested_folds_see_the_tracks_and_agree():
    X, y = CHANNELS["two markers: correlation"].draw(100, seed=0)
    plain = ChannelCapacity(cv=3).fit(X, y)
    nested = ChannelCapacity(make_pipeline(ResponseClassifier(cv=3)), cv=3).fit(X, y)
    assert nested.capacity_ == pytest.approx(plain.capacity_, abs=plain.capacity_se_)


def test_another_classifier_gets_tracks_as_a_flat_table():
    X, y = shifted(n_columns=6)
    flat, cube = (ChannelCapacity(LogisticRegression()) for _ in range(2))
    assert cube.fit(X.reshape(-1, 3, 2), y).capacity_ == flat.fit(X, y).capacity_
    assert_array_equal(cube.estimator_.coef_, flat.estimator_.coef_)


def test_side_variables_belong_to_the_outer_estimator():
    with pytest.raises(ValueError, match="Give side_variables to ChannelCapacity"):
        ChannelCapacity(ResponseClassifier(side_variables=1)).fit(*shifted())
