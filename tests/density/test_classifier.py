import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline

from skcompo import (
    ChannelCapacity,
    CompositionalMaxEnt,
    DensityClassifier,
    LogitNormalCompositional,
)
from skcompo.network import edges
from skcompo.preprocessing import ILR, PrevalenceFilter, ZeroReplacer
from tests.estimator_checks import run_checks

DENSITIES = [LogitNormalCompositional(), CompositionalMaxEnt(method="likelihood")]


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    shallow = rng.multinomial(30, rng.dirichlet([9, 5, 3, 1, 0.1], 40))
    deep = rng.multinomial(3000, rng.dirichlet([3, 5, 9, 1, 2], 20))
    table = pd.DataFrame(np.vstack([shallow, deep]), columns=list("abcde"))
    return table, np.repeat(["sick", "well"], [40, 20])


@pytest.mark.parametrize("density", DENSITIES, ids=repr)
def test_estimator_checks_fail_only_on_empty_rows(density):
    assert len(run_checks(DensityClassifier(density), may_refuse="all zero")) <= 6


@pytest.mark.parametrize(
    "density", [LogitNormalCompositional(), make_pipeline(ILR(), GaussianMixture())], ids=repr
)
def test_posterior_approaches_the_true_one(density):
    rng = np.random.default_rng(0)
    laws = [multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]), multivariate_normal([1, 0], 0.4)]
    ratios = np.vstack([laws[0].rvs(6000, rng), laws[1].rvs(2000, rng)])
    shares = softmax(np.c_[ratios, np.zeros(8000)], axis=1)
    truth = softmax(np.c_[laws[0].logpdf(ratios) + np.log(3), laws[1].logpdf(ratios)], axis=1)
    model = DensityClassifier(density).fit(shares, np.repeat([0, 1], [6000, 2000]))
    assert np.abs(model.predict_proba(shares) - truth).mean() < 0.01


def test_priors_shift_the_log_odds(counts):
    default = DensityClassifier(DENSITIES[0]).fit(*counts).predict_log_proba(counts[0])
    even = DensityClassifier(DENSITIES[0], priors=[0.5, 0.5]).fit(*counts)
    assert_allclose(np.diff(even.predict_log_proba(counts[0]) - default), np.log(2))


def test_one_zero_replacement_serves_every_class(counts):
    shared = ZeroReplacer().fit(counts[0]).replacement_
    search = GridSearchCV(make_pipeline(ZeroReplacer(), DENSITIES[1]), {}, cv=2)
    for fitted in DensityClassifier(search).fit(*counts).estimators_:
        assert fitted.best_estimator_[0].replacement_ == shared


@pytest.mark.parametrize("setting", ["per_part", {"a": 1e-3}])
def test_each_parts_replacement_serves_every_class(counts, setting):
    shared = ZeroReplacer(setting).fit(counts[0]).replacement_
    search = GridSearchCV(make_pipeline(ZeroReplacer(setting), DENSITIES[0]), {}, cv=2)
    for fitted in DensityClassifier(search).fit(*counts).estimators_:
        assert_array_equal(fitted.best_estimator_[0].replacement_, shared)


def test_preprocessing_is_shared_and_names_survive(counts):
    pipeline = make_pipeline(PrevalenceFilter(0.7), DENSITIES[0])
    model = DensityClassifier(pipeline).fit(*counts)
    for fitted in model.estimators_:
        assert set(edges(fitted)[["source", "target"]].stack()) == set("abcd")
    with pytest.raises(ValueError, match="before the search"):
        DensityClassifier(GridSearchCV(pipeline, {})).fit(*counts)


@pytest.mark.parametrize("density", DENSITIES, ids=repr)
def test_weights_are_repeated_rows(density, counts):
    X, y = counts
    weights = np.arange(len(y)) % 3
    weighted = DensityClassifier(density).fit(X, y, sample_weight=weights)
    repeated = DensityClassifier(density).fit(X.loc[X.index.repeat(weights)], y.repeat(weights))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("density", DENSITIES, ids=repr)
def test_form_and_order_do_not_matter(density, counts):
    X, y = counts
    expected = DensityClassifier(density).fit(X, y).predict_proba(X)
    for table in (X.iloc[:, ::-1], pl.DataFrame(X.to_numpy()), sparse.coo_array(X)):
        model = pickle.loads(pickle.dumps(DensityClassifier(density).fit(table, y == "sick")))
        assert_allclose(model.predict_proba(table)[:, ::-1], expected, atol=1e-6)


def test_errors_name_the_fault_and_keep_the_old_model(counts):
    X, y = counts
    model = DensityClassifier(DENSITIES[0]).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="Class 'odd' has 1 sample"):
        model.fit(X, [*y[1:], "odd"])
    with pytest.raises(ValueError, match=r"y has 1 missing .* row 59"):
        model.fit(X, [*y[1:], None])
    with pytest.raises(ValueError, match="such as doses, pass them as text"):
        model.fit(X, np.repeat([0.01, 0.1], 30))
    with pytest.raises(ValueError, match="mixes labels"):
        model.fit(X, pd.Series([1, "a"] * 30))
    with pytest.raises(ValueError, match="Row 45 is all zero"):
        model.fit(X.to_numpy() * (np.arange(60) != 45)[:, None], y)
    with pytest.raises(ValueError, match="one probability for each"):
        DensityClassifier(DENSITIES[0], priors=[0.5, 0.6]).fit(X, y)
    with pytest.raises(TypeError, match="ILR has no score_samples"):
        DensityClassifier(ILR()).fit(X, y)
    assert_array_equal(model.predict_proba(X), before)


def test_capacity_of_separate_and_of_identical_communities():
    rng, y = np.random.default_rng(0), np.repeat([0.01, 0.1], 150)
    X = np.vstack([rng.dirichlet([40, 5, 5, 5], 150), rng.dirichlet([5, 5, 5, 40], 150)])
    channel = ChannelCapacity(DensityClassifier(DENSITIES[0]))
    assert channel.fit(X, y).capacity_ == pytest.approx(1, abs=0.03)
    assert channel.fit(rng.permutation(X), y).capacity_ < 0.03


@pytest.mark.parametrize("density", DENSITIES, ids=repr)
def test_glass_types_beat_the_commonest_class(density, read_table):
    X, y = read_table("glass"), read_table("glass_types").iloc[:, 0]
    folds = StratifiedKFold(shuffle=True, random_state=0)
    accuracy = cross_val_score(DensityClassifier(density), X, y, cv=folds).mean()
    assert accuracy > y.value_counts(normalize=True).max() + 0.1


def test_a_search_may_choose_either_density_for_each_class(counts):
    search = GridSearchCV(Pipeline([("density", DENSITIES[1])]), {"density": DENSITIES}, cv=2)
    assert DensityClassifier(search).fit(*counts).score(*counts) > 0.8


def test_priors_may_be_given_by_label():
    table, y = np.random.default_rng(0).lognormal(size=(40, 3)), ["sand", "clay"] * 20
    model = DensityClassifier(LogitNormalCompositional(), priors={"sand": 0.9, "clay": 0.1})
    assert model.fit(table, y).class_prior_.tolist() == [0.1, 0.9]


def test_too_many_sparse_parts_are_refused_before_they_are_made_dense():
    table = sparse.eye_array(2000, 50_000, format="csr")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="PrevalenceFilter"):
            DensityClassifier(LogitNormalCompositional()).fit(table, np.arange(2000) % 2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2000 * 50_000 * 8 / 10


def test_a_category_that_one_class_lacks_is_named():
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(60, 4))).add_prefix("x")
    table["site"] = ["a", "b"] * 15 + ["a", "b", "c"] * 10
    model = DensityClassifier(LogitNormalCompositional(covariates=["site"]))
    with pytest.raises(ValueError, match=r"Class 'clay' has no row .* 'site' is 'c'"):
        model.fit(table, ["clay"] * 30 + ["sand"] * 30)
