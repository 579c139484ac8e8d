import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline

from benchmarks import studies
from skcompo import CompositionalMaxEnt, DensityImputer, LogitNormalCompositional
from skcompo.preprocessing import CLR
from tests.estimator_checks import run_checks

both = pytest.mark.parametrize("Density", [CompositionalMaxEnt, LogitNormalCompositional])


def log_error(filled, truth, where):
    return np.sqrt(np.mean(np.log(np.asarray(filled / truth)[where]) ** 2))


def test_estimator_checks():
    refused = run_checks(DensityImputer(), may_refuse="all zero")
    assert all("sparse" in name or "weight" in name or "dtypes" in name for name in refused)


def test_a_gap_gets_the_conditional_mean_of_its_logarithm():
    rng = np.random.default_rng(0)
    logs = studies.normal_scores(rng, studies.random_network(rng, 6, 6), 300)
    imputer = DensityImputer().fit(np.exp(logs))
    contrasts, model = np.eye(6)[:5] - np.eye(6)[5], imputer.estimator_
    mean, covariance = contrasts @ model.location_, contrasts @ model.covariance_ @ contrasts.T
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    expected = logs[:, 5] + mean[0] + (logs @ contrasts.T - mean)[:, 1:] @ slopes
    logs[:, 0] = np.nan
    assert_allclose(np.log(imputer.transform(np.exp(logs))[:, 0]), expected, atol=0.01)


@both
def test_censored_soils_are_filled_better_than_by_a_fraction_of_the_limit(Density, read_table):
    truth = read_table("gemas")
    limits = truth[["Al", "Fe", "K", "Mg", "V", "Cr"]].quantile(0.25)
    every = limits.reindex(truth.columns, fill_value=0)
    below = (truth < every).to_numpy()
    filled = DensityImputer(Density(detection_limit=limits)).fit_transform(truth.mask(below, 0))
    assert log_error(filled, truth, below) < 0.75 * log_error(0.65 * every, truth, below)
    assert (filled < every.to_numpy())[below].all()
    assert_array_equal(filled[~below], truth.to_numpy()[~below])


@both
def test_published_limits_are_respected(Density, read_table):
    table, limits = read_table("la_paloma"), read_table("la_paloma_limits", index_col=0).limit
    imputer = DensityImputer(Density(detection_limit=limits)).set_output(transform="pandas")
    filled = imputer.fit_transform(table)
    assert (filled > 0).all(axis=None)
    assert (filled.where(table == 0, 0)[limits.index] <= limits).all(axis=None)


@both
def test_no_row_is_lost_to_a_gap(Density, read_table):
    truth = read_table("gemas")
    gaps = np.random.default_rng(0).random(truth.shape) < 0.02
    table = truth.mask(gaps)
    model = Density(nan_policy="missing").fit(table)
    assert np.isfinite(model.score_samples(table)).all()
    assert_allclose(
        model.partial_correlations_, Density().fit(truth).partial_correlations_, atol=0.05
    )
    filled = DensityImputer(Density()).fit_transform(table)
    assert log_error(filled, truth, gaps) < 0.6 * log_error(table.median(), truth, gaps)
    with pytest.raises(ValueError, match="nan_policy"):
        Density().fit(table)


def test_zero_counts_become_expected_counts_in_any_form_of_table():
    counts = studies.linked_counts("shallow", 0, n_parts=20, n_edges=20).table
    filled = DensityImputer().fit_transform(counts)
    assert filled[counts == 0].min() > 0 and np.median(filled[counts == 0]) < 1
    assert_array_equal(filled[counts > 0], counts[counts > 0])
    assert_allclose(DensityImputer().fit_transform(sparse.csr_array(counts)), filled)
    assert np.isfinite(make_pipeline(DensityImputer(), CLR()).fit_transform(counts)).all()


def test_covariates_guide_the_filling_and_pass_through():
    rng, is_ore = np.random.default_rng(0), np.arange(200) % 2 == 0
    truth = rng.lognormal(np.outer(is_ore, [4, 0, 0, 0]), 0.2)
    table = pd.DataFrame(truth, columns=[*"abcd"]).assign(rock=np.where(is_ore, "ore", "sand"))
    table.loc[:9, "a"] = np.nan
    filled = DensityImputer(LogitNormalCompositional(covariates="rock")).fit_transform(table)
    assert filled.rock.equals(table.rock) and table.a.isna().sum() == 10
    assert_allclose(np.log(filled.a), np.log(truth[:, 0]), atol=0.7)


def test_anything_but_a_density_is_refused():
    with pytest.raises(TypeError, match="estimator is a CLR"):
        DensityImputer(CLR()).fit(np.eye(3) + 1)


def test_without_limits_zeros_stay_below_what_the_laboratory_detected(read_table):
    truth = read_table("gemas").to_numpy()[:500]
    is_low = (truth < np.quantile(truth, 0.25, axis=0)) & (np.arange(truth.shape[1]) % 3 == 1)
    filled = DensityImputer().fit_transform(truth * ~is_low)
    assert np.all((filled < np.where(is_low, np.inf, truth).min(axis=0))[is_low])
    assert abs(np.log(filled / truth)[is_low].mean()) < 0.2


def test_closed_rows_keep_the_limits_of_their_own_depths():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(rng.integers(30, 3000, 100), rng.dirichlet(np.ones(12), 100))
    shares = counts / counts.sum(axis=1, keepdims=True)
    assert DensityImputer().fit(shares).estimator_.detection_limit == "auto"
