import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skcompo.datasets import make_logit_normal, make_maxent

GRAPHS = ["band", "cluster", "scale_free", "random"]


@given(st.sampled_from(GRAPHS), st.integers(2, 15), st.floats(0, 1), st.integers(0, 99))
def test_graph_has_exactly_the_edges_asked_for(graph, n_parts, density, seed):
    n_edges = round(density * n_parts * (n_parts - 1) / 2)
    table = make_logit_normal(3, n_parts, graph=graph, n_edges=n_edges, random_state=seed)
    assert table.adjacency.sum() == 2 * n_edges
    assert_array_equal(table.network, table.network.T)
    assert not table.adjacency.diagonal().any()
    assert_allclose(table.data.sum(axis=1), 1)


def test_graphs_have_their_shapes():
    band, cluster, scale_free, random = (
        make_logit_normal(1, 200, graph=graph, n_edges=199, random_state=0).adjacency
        for graph in GRAPHS
    )
    assert_array_equal(np.triu(band), np.eye(200, k=1))
    first, second = np.nonzero(cluster)
    assert_array_equal(first // 10, second // 10)
    assert scale_free.sum(axis=0).min() == 1
    assert scale_free.sum(axis=0).max() > 2 * random.sum(axis=0).max()


def test_one_seed_gives_both_models_the_same_network():
    assert_array_equal(
        make_maxent(5, 6, random_state=4).network, make_logit_normal(5, 6, random_state=4).network
    )


def test_maxent_parameters_hold_the_network_and_nothing_else():
    table = make_maxent(1, 12, random_state=0)
    K = table.interactions
    assert table.fields[-1] == 0
    assert_array_equal(K.diagonal(), 0)
    first, second = np.nonzero(np.triu(~table.adjacency, 1))
    own_terms = np.linalg.lstsq(np.eye(12)[first] + np.eye(12)[second], K[first, second])[0]
    direct = K - own_terms - own_terms[:, None]
    assert_allclose(direct[first, second], 0, atol=1e-9 * K.max())
    assert_array_equal(np.sign(direct[table.adjacency]), np.sign(table.network[table.adjacency]))


def test_maxent_draws_follow_the_parameters():
    table = make_maxent(4000, 5, spread=1.0, random_state=0)
    uniform = np.random.default_rng(0).dirichlet(np.ones(5), 200_000)
    exponent = uniform @ table.fields + np.sum(uniform @ table.interactions * uniform, axis=1) / 2
    weights = np.exp(exponent - exponent.max())
    assert_allclose(table.data.mean(axis=0), np.average(uniform, 0, weights), atol=0.007)
    assert_allclose(np.cov(table.data.T), np.cov(uniform.T, aweights=weights), atol=0.001)


def test_spread_sets_the_distance_from_the_boundary():
    inside, near = (make_maxent(300, 10, spread=s, random_state=0).data for s in (0.2, 1.0))
    assert np.min(inside / inside.mean(axis=0)) > 0.1
    assert np.mean(near / near.mean(axis=0) < 0.1) > 0.02


def test_logit_normal_draws_follow_the_parameters():
    table = make_logit_normal(20_000, 30, random_state=0)
    log_ratios = np.log(table.data) - np.log(table.data).mean(axis=1, keepdims=True)
    assert_allclose(log_ratios.mean(axis=0), table.location, atol=0.04)
    assert_allclose(np.cov(log_ratios.T), table.covariance, atol=0.05)
    direct = -np.linalg.pinv(table.covariance, hermitian=True, rcond=1e-9)[table.adjacency]
    assert_array_equal(np.sign(direct), np.sign(table.network[table.adjacency]))


@pytest.mark.parametrize("make", [make_maxent, make_logit_normal])
def test_counts_are_drawn_from_the_same_proportions(make):
    counted = make(20, 6, depth=100_000, random_state=2)
    assert_array_equal(counted.data.sum(axis=1), 100_000)
    assert_array_equal(counted.proportions, make(20, 6, random_state=2).data)
    assert_allclose(counted.data / 100_000, counted.proportions, atol=0.007)


@pytest.mark.parametrize(
    "options", [{"graph": "star"}, {"n_edges": 191}, {"strength": 1}, {"spread": 0}, {"depth": 0}]
)
def test_refuses_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_maxent(**options)
