import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from skcompo import LogitNormalCompositional
from skcompo.datasets import make_logit_normal


@pytest.fixture
def shares():
    return np.random.default_rng(0).dirichlet([1, 2, 3, 4, 5], 400)


def test_unpenalised_fit_is_the_gaussian_of_additive_log_ratios(shares):
    model = LogitNormalCompositional(alpha=0).fit(shares)
    ratios = np.log(shares[:, :-1] / shares[:, -1:])
    covariance = np.cov(ratios.T, bias=True)
    log_density = multivariate_normal(ratios.mean(axis=0), covariance).logpdf(ratios)
    assert_allclose(
        model.score_samples(shares), log_density - np.log(shares).sum(axis=1), atol=1e-5
    )


@pytest.mark.parametrize("reference", [0, 2, 4])
def test_interactions_are_those_of_the_log_ratios_to_any_third_part(shares, reference):
    others = np.delete(np.arange(5), reference)
    ratios = np.log(shares[:, others] / shares[:, [reference]])
    K = -np.linalg.inv(np.cov(ratios.T, bias=True))
    fitted = LogitNormalCompositional(alpha=0).fit(shares).interactions_[others][:, others]
    assert_allclose(fitted, K - (np.diag(K) + np.diag(K)[:, None]) / 2, atol=1e-5)


def test_draws_have_the_fitted_moments(shares):
    model = LogitNormalCompositional(alpha=0.1).fit(shares)
    logs = np.log(model.sample(100_000, random_state=0))
    centred = logs - logs.mean(axis=1, keepdims=True)
    assert_allclose(centred.mean(axis=0), model.location_, atol=0.015)
    assert_allclose(np.cov(centred.T), model.covariance_, atol=0.015)


def test_a_part_that_is_all_but_absent_has_no_links():
    counts = make_logit_normal(300, 8, n_edges=4, depth=300, unevenness=1.5, random_state=0).data
    counts[:, :2] = 0
    counts[0, 0] = 5
    couplings = np.abs(LogitNormalCompositional(l1_ratio=1).fit(counts).couplings_)
    assert couplings[:2].max() < 0.1 < couplings[2:].max()
