from itertools import permutations

import numpy as np
import pytest
from numpy.polynomial.legendre import leggauss
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import logsumexp

from benchmarks import baselines
from skcompo import CompositionalMaxEnt
from skcompo.exceptions import PoorFitWarning

PUBLISHED = {"alpha": 0, "method": "pseudolikelihood", "reference": -1}


def test_metabric_gives_the_published_model(read_table):
    table = read_table("metabric")
    model = CompositionalMaxEnt(**PUBLISHED).fit(table)
    h, K = baselines.maxent(table.to_numpy() / table.to_numpy().sum(axis=1, keepdims=True))
    assert_allclose(model.interactions_, K, rtol=1e-4)
    assert_allclose(model.fields_, h, rtol=1e-4)
    first = np.argsort(-model.fields_)[:3]
    assert table.columns[first].tolist() == ["SRC", "TP53", "EP300"]
    assert_allclose(model.fields_[first], [7006, 0, -5838], rtol=1e-4)
    pairs = model.interactions_[np.triu_indices(17, 1)]
    assert_allclose([pairs.min(), pairs.max()], [26_295, 144_571], rtol=1e-4)


@pytest.mark.parametrize("settings", [PUBLISHED, {}], ids=["published", "default"])
def test_metabric_keeps_the_published_findings(read_table, settings):
    table = read_table("metabric")
    model = CompositionalMaxEnt(**settings).fit(table)
    assert model.method_ == "pseudolikelihood"
    assert table.columns[np.argsort(-model.fields_)[:2]].tolist() == ["SRC", "TP53"]
    pairs = np.array(np.triu_indices(17, 1))
    strengths = model.interactions_[*pairs]
    assert set(table.columns[pairs[:, strengths.argmax()]]) == {"BRCA1", "PTPN11"}
    assert set(table.columns[pairs[:, strengths.argmin()]]) == {"SRC", "TP53"}


@pytest.mark.parametrize("settings", [PUBLISHED, {}], ids=["published", "default"])
@pytest.mark.parametrize(("rivalry", "K"), [(0.6, 18.136), (1.2, 0.633), (4.0, -6.414)])
def test_lotka_volterra_gives_the_published_model(read_table, rivalry, K, settings):
    table = read_table(f"lotka_volterra_{rivalry}").to_numpy()
    assert CompositionalMaxEnt(**settings).fit(table).method_ == "pseudolikelihood"
    stacked = np.vstack([table[:, order] for order in permutations(range(3))])
    model = CompositionalMaxEnt(**settings).fit(stacked)
    assert model.method_ == "pseudolikelihood"
    assert_allclose(model.interactions_, K * (1 - np.eye(3)), atol=6e-4)
    assert_allclose(model.fields_, 0, atol=1e-4)
    draws = model.sample(20_000, random_state=0)
    assert_allclose(draws.mean(axis=0), 1 / 3, atol=0.006)
    assert_allclose(np.cov(draws.T), np.cov(stacked.T), rtol=0.05)


def interactions_by_brute_force(shares, alpha):
    """Each node's stated loss by quadrature, minimised with numerical gradients."""
    nodes, weights = leggauss(60)
    mean, sd, size = shares.mean(axis=0), shares.std(axis=0), shares.shape[1]
    rows = np.zeros((size, size))
    for i in range(size - 1):
        room = shares[:, i] + shares[:, -1]
        z, room = ((shares - mean) / sd)[room > 0], room[room > 0]
        grid = (room[:, None] * (nodes + 1) / 2 - mean[i]) / sd[i]
        others = np.delete(np.arange(size - 1), i)
        free = sd[others] / np.linalg.norm(sd[others])

        def loss(theta, z=z, grid=grid, others=others, free=free, i=i):
            a, b, w = theta[0] + z[:, others] @ theta[2:], theta[1] / 2, theta[2:]
            log_norms = logsumexp(a[:, None] * grid + b * grid**2 + np.log(weights), axis=1)
            total = np.sum(log_norms - a * z[:, i] - b * z[:, i] ** 2)
            return total / len(shares) + alpha / 2 * np.sum((w - (w @ free) * free) ** 2)

        theta = minimize(loss, np.zeros(size), method="BFGS", jac="3-point", tol=1e-9).x
        rows[i, i], rows[i, others] = theta[1] / sd[i] ** 2, theta[2:] / (sd[i] * sd[others])
    return (rows + rows.T - np.diag(rows) - np.diag(rows)[:, None]) / 2


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_agrees_with_brute_force_on_convex_conditionals_and_zeros(alpha):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(25, rng.dirichlet([0.5, 0.7, 1, 2, 1], 150))
    model = CompositionalMaxEnt(alpha, method="pseudolikelihood", reference=-1).fit(counts)
    assert_allclose(model.interactions_, interactions_by_brute_force(counts / 25, alpha), atol=1e-3)


def test_recovers_a_known_model():
    rng = np.random.default_rng(0)
    K = np.triu(rng.uniform(20, 50, (5, 5)), 1)
    h, K = np.array([4.0, -3, 2, -5, 0]), K + K.T
    draws = CompositionalMaxEnt.from_parameters(h, K).sample(100_000, random_state=0)
    model = CompositionalMaxEnt().fit(draws)
    assert_allclose(model.interactions_, K, atol=1.5)
    assert_allclose(model.fields_, h, atol=0.7)
    assert_allclose(model.set_params(method="likelihood").fit(draws).interactions_, K, rtol=0.1)


def test_threads_give_the_same_digits():
    shares = np.random.default_rng(0).dirichlet(np.full(40, 4.0), 14_000)
    serial, threaded = (CompositionalMaxEnt(power=1, n_jobs=n).fit(shares) for n in (1, 2))
    assert serial.method_ == "pseudolikelihood"
    assert_array_equal(serial.interactions_, threaded.interactions_)


def test_the_reference_may_be_a_label_and_auto_ignores_column_order(read_table):
    table = read_table("glass")
    model = CompositionalMaxEnt(method="pseudolikelihood")
    chosen = table.columns[model.fit(table).reference_]
    assert table.columns[::-1][model.fit(table.iloc[:, ::-1]).reference_] == chosen
    assert model.set_params(reference="Si").fit(table).reference_ == 3
    with pytest.raises(ValueError, match="'Au', which is no column"):
        model.set_params(reference="Au").fit(table)


def test_a_density_that_misses_its_data_warns_when_used(read_table):
    table = read_table("glass")
    model = CompositionalMaxEnt(**PUBLISHED).fit(table)
    with pytest.warns(PoorFitWarning, match="misses"):
        assert np.isfinite(model.score(table))
    with pytest.warns(PoorFitWarning, match="misses"):
        model.sample()


def test_a_part_whose_zeros_can_be_predicted_needs_a_penalty():
    amounts = np.random.default_rng(0).gamma(5, size=(40, 8))
    amounts[1:, 2] = 0
    amounts[0, 0] *= 10
    with pytest.raises(ValueError, match=r"'x2'.*Regularise"):
        CompositionalMaxEnt(**PUBLISHED).fit(amounts)


def test_has_no_lasso():
    with pytest.raises(ValueError, match="only a ridge penalty"):
        CompositionalMaxEnt(method="pseudolikelihood", l1_ratio=0.5).fit(np.eye(4) + 1)
