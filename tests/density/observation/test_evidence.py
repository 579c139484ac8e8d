"""The score of counts, limits and gaps is the density, averaged over what the row allows."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import gammaln, softmax
from scipy.stats import multinomial, multivariate_normal
from sklearn.model_selection import cross_val_predict, cross_val_score

from benchmarks import studies
from skcompo import (
    ChannelCapacity,
    CompositionalMaxEnt,
    DensityClassifier,
    LogitNormalCompositional,
)
from tests.density import references

both = pytest.mark.parametrize("Density", [CompositionalMaxEnt, LogitNormalCompositional])
at_every_power = pytest.mark.parametrize(
    "model",
    [LogitNormalCompositional(), *(CompositionalMaxEnt(power=p) for p in (1 / 16, 0.5, 1))],
    ids=repr,
)


def small_counts(n_parts):
    rng = np.random.default_rng(n_parts)
    return rng.multinomial(500, rng.dirichlet(rng.uniform(1, 4, n_parts), 400))


@at_every_power
@pytest.mark.parametrize("n_parts", [5, 6])
def test_counts_score_as_by_monte_carlo(model, n_parts):
    draws = model.fit(small_counts(n_parts)).sample(200_000, random_state=0)
    for depth in 10, 20, 40:
        counts = np.random.default_rng(0).multinomial(depth, draws[:20])
        assert_allclose(
            model.score_samples(counts), references.count_scores(counts, draws), atol=0.15
        )


@at_every_power
@pytest.mark.parametrize("depth", [1, 10])
def test_the_probabilities_of_all_counts_sum_to_one(model, depth):
    reads = combinations_with_replacement(range(5), depth)
    counts = np.array([np.bincount(each, minlength=5) for each in reads])
    logs = (
        model.fit(small_counts(5)).score_samples(counts) - gammaln(depth + 5) + gammaln(depth + 1)
    )
    assert np.exp(logs).sum() == pytest.approx(1, abs=0.05)


@both
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_deep_counts_give_the_model_of_their_proportions(Density, l1_ratio):
    rng = np.random.default_rng(0)
    shares = softmax(studies.normal_scores(rng, studies.random_network(rng, 10, 8), 300), axis=1)
    counts = np.rint(1e8 * shares)
    counted, measured = (Density(l1_ratio=l1_ratio).fit(table) for table in (counts, shares))
    assert counted.counts_ and not measured.counts_
    assert_allclose(counted.couplings_, measured.couplings_, atol=0.01)
    assert_allclose(counted.score_samples(counts), measured.score_samples(shares), atol=0.02)


@at_every_power
def test_a_zero_scores_the_mean_density_below_its_limit(model):
    amounts = np.random.default_rng(0).gamma(4, size=(500, 5))
    model = type(model)(**model.get_params() | {"detection_limit": 2}).fit(amounts)
    rest = np.array([3.0, 5, 4, 6])

    def volume(amount):
        return (amount + rest.sum()) ** -5

    def mass(amount):
        return np.exp(model.score([[amount, *rest]])) * volume(amount)

    expected = np.log(quad(mass, 0, 2)[0] / quad(volume, 0, 2)[0])
    assert model.score([[0, *rest]]) == pytest.approx(expected, abs=0.03)


def test_a_gap_scores_the_density_of_the_other_parts():
    amounts = np.random.default_rng(0).lognormal(size=(200, 5))
    model = LogitNormalCompositional(nan_policy="missing").fit(amounts)
    contrasts = np.eye(5)[2:] - np.eye(5)[1]
    law = multivariate_normal(
        contrasts @ model.location_, contrasts @ model.covariance_ @ contrasts.T
    )
    rest = amounts[:9, 1:] / amounts[:9, 1:].sum(axis=1, keepdims=True)
    expected = law.logpdf(np.log(amounts[:9]) @ contrasts.T) - np.log(rest).sum(axis=1)
    amounts[:, 0] = np.nan
    assert_allclose(model.score_samples(amounts[:9]), expected, atol=1e-3)


@both
def test_raw_counts_pick_the_density_that_made_them(Density):
    rng = np.random.default_rng(0)
    source = Density().fit(rng.dirichlet(np.full(8, 0.8), 400))
    counts = source.sample(random_state=0, depth=rng.integers(200, 2000, 600))
    ours, baseline = (
        cross_val_score(candidate, counts, cv=3).mean()
        for candidate in (CompositionalMaxEnt(power=0.5), LogitNormalCompositional())
    )
    assert (ours > baseline) == (Density is CompositionalMaxEnt)


@both
def test_depth_does_not_tell_identical_populations_apart(Density):
    rng, is_deep = np.random.default_rng(0), np.arange(400) % 2 == 0
    amounts = rng.lognormal(rng.normal(0, 1.5, 20), 1, (400, 20))
    counts = studies.count(rng, amounts, np.where(is_deep, 10_000, 200))
    classifier = DensityClassifier(Density())
    chances = cross_val_predict(classifier, counts, is_deep, method="predict_proba")[:, 1]
    assert np.mean((chances > 0.5) == is_deep) < 0.58
    assert np.mean(np.abs(chances - 0.5) > 0.49) < 0.03
    assert ChannelCapacity(classifier).fit(counts, is_deep).capacity_ < 0.03


@both
@pytest.mark.parametrize("name", ["amgut", "oaks", "mite"])
def test_simulated_counts_have_the_zeros_of_the_data(Density, name, read_table):
    counts = read_table(name).to_numpy()
    depths = np.tile(counts.sum(axis=1), 20)
    draws = Density().fit(counts).sample(random_state=0, depth=depths)
    assert draws.sum(axis=1).tolist() == depths.tolist()
    assert np.mean(draws == 0) == pytest.approx(np.mean(counts == 0), abs=0.04)


@both
def test_many_parts_share_cavities_at_little_cost(Density, monkeypatch):
    counts = studies.linked_counts("shallow", 0).table
    model = Density().fit(counts)
    expected = model.score(counts)
    monkeypatch.setattr("skcompo._density.observation.evidence.MOST_PARTS_FOR_OWN_CAVITIES", 10)
    assert model.score(counts) == pytest.approx(expected, abs=0.1)


@both
def test_slips_of_unit_have_the_largest_distances(Density):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(rng.normal(size=10), 0.4, (500, 10))
    model = Density().fit(amounts)
    assert model.mahalanobis(amounts).mean() == pytest.approx(9, rel=0.05)
    amounts[np.arange(4), np.arange(4)] *= [1000, 1000, 0.001, 0.001]
    assert set(np.argsort(model.fit(amounts).mahalanobis(amounts))[-4:]) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 2.5}, "whole numbers"),
        ({"depth": -1}, "from 0 up"),
        ({"depth": [5, 6]}, "2 rows, but there are 3 draws"),
        ({"depth": [[5, 6]]}, "1 block"),
        ({"covariates": [[1.0]]}, "without covariates"),
    ],
)
def test_bad_requests_for_draws_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        LogitNormalCompositional().fit(small_counts(5)).sample(3, **options)


@pytest.mark.parametrize("power", ["auto", 1])
def test_replicates_that_vary_less_than_counting_score_as_multinomial_counts(power):
    counts = np.array([[13, 141, 376, 19, 451], [7, 151, 391, 22, 429], [9, 164, 372, 20, 435]])
    expected = references.count_scores(counts, counts.mean(axis=0, keepdims=True) / 1000)
    model = CompositionalMaxEnt(power=power, counts=True).fit(counts)
    assert_allclose(model.score_samples(counts), expected, atol=1)


@pytest.mark.parametrize("power", [1, 1 / 8])
def test_shallow_rows_beside_a_narrow_density_upset_neither_fit_nor_score(power):
    rng = np.random.default_rng(0)
    typical = rng.dirichlet(np.full(30, 2.0))
    amounts = typical * rng.lognormal(0, 0.005, (300, 30))
    counts = studies.count(rng, amounts, np.where(np.arange(300) < 20, 30, 10**8))
    model = CompositionalMaxEnt(power=power).fit(counts)
    draws = model.sample(4000, random_state=0)
    assert np.median(draws.std(axis=0) / typical) == pytest.approx(0.005, rel=0.1)
    expected = references.count_scores(counts[:20], draws)
    assert_allclose(model.score_samples(counts[:20]), expected, atol=0.15)


@pytest.mark.parametrize("power", [0, 1 / 64, 1 / 8, 1])
@pytest.mark.parametrize("n_parts", [4, 14])
def test_shallow_rows_are_multinomial_under_a_narrow_density(n_parts, power):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(n_parts))
    amounts = shares * rng.lognormal(0, 1e-3, (60, n_parts))
    model = CompositionalMaxEnt(power=power) if power else LogitNormalCompositional()
    model.fit(rng.multinomial(10**9, amounts / amounts.sum(axis=1, keepdims=True)))
    depths = np.repeat([1, 3, 30, 1000], 5)
    rows = rng.multinomial(depths, shares)
    expected = (
        multinomial.logpmf(rows, depths, shares) + gammaln(depths + n_parts) - gammaln(depths + 1)
    )
    assert_allclose(model.score_samples(rows), expected, atol=0.1)


def test_rows_in_a_corner_stay_finite_under_a_density_with_a_convex_direction():
    rng = np.random.default_rng(0)
    counts = rng.poisson(300 * rng.lognormal([0, -1, -2, -3], 1, (400, 4)))
    model, rows = CompositionalMaxEnt(power=1).fit(counts), np.vstack([4 * np.eye(4), np.eye(4)])
    assert model.method_ == "pseudolikelihood"
    assert np.isfinite(model.score_samples(rows)).all()
    assert model.mahalanobis(rows).argmax() == 3
