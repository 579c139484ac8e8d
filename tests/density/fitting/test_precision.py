import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import graphical_lasso

from benchmarks import studies
from skcompo._density.fitting.gaussian import Moments
from skcompo._density.fitting.lasso import solve_lasso
from skcompo._density.fitting.precision import Penalty, fit_network


def correlations(n_rows, n_parts):
    rng = np.random.default_rng(0)
    return np.corrcoef(
        studies.normal_scores(rng, studies.random_network(rng, n_parts, n_parts), n_rows).T
    )


def solve(correlation, penalties, start=None):
    order = np.arange(len(correlation))
    return solve_lasso(correlation, penalties + 0 * correlation, order, start, 1e-9, 10_000)


@pytest.mark.parametrize("penalty", [0.02, 0.1, 0.3])
def test_the_lasso_matches_scikit_learn(penalty):
    correlation = correlations(80, 15)
    expected = graphical_lasso(correlation, penalty, tol=1e-9, enet_tol=1e-12)[1]
    precision = solve(correlation, penalty).precision
    assert_allclose(precision, expected, atol=1e-6)
    assert_array_equal(precision == 0, expected == 0)


@pytest.mark.parametrize("shape", [(200, 12), (8, 25)])
@pytest.mark.parametrize("scale", [1e-3, 0.1, 0.4, 1e4])
def test_the_lasso_meets_the_optimality_conditions_from_any_start(shape, scale):
    correlation, factors = correlations(*shape), np.linspace(0.7, 1.3, shape[1])
    penalties, other = scale * np.outer(factors, factors), solve(correlation, 0.2)
    for start in None, (other.precision, other.covariance):
        precision, covariance, converged = solve(correlation, penalties, start)
        assert converged
        assert_allclose(precision @ covariance, np.eye(shape[1]), atol=1e-8)
        misfit, linked = covariance - correlation, np.triu(precision, 1) != 0
        assert_allclose(np.diag(misfit), 0, atol=1e-5)
        assert_allclose(misfit[linked], (penalties * np.sign(precision))[linked], atol=1e-5)
        assert np.all(np.abs(misfit) <= penalties + 1e-5)


@pytest.mark.parametrize("n_blocks", [1, 2])
def test_ratios_alone_give_back_a_sparse_network_of_amounts(n_blocks):
    rng, n_parts = np.random.default_rng(0), 24
    network, sd = studies.random_network(rng, n_parts, 12), np.geomspace(0.3, 2, n_parts)
    membership = np.eye(n_blocks)[np.arange(n_parts) % n_blocks]
    centring = np.eye(n_parts) - membership @ np.linalg.pinv(membership)
    covariance = centring @ (np.linalg.inv(np.eye(n_parts) - network) * np.outer(sd, sd)) @ centring
    zeros = np.zeros(n_parts)
    moments = Moments(covariance, membership, 1e9, zeros, zeros + 1, 0 * covariance)
    fitted = fit_network(moments, Penalty(0.002, 0.0), None, 1e-8, 10_000)
    assert fitted.converged
    assert_allclose(fitted.partial_correlations(), network, atol=0.01)
