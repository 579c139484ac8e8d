"""The fit on everyday tables: at the paper's power, where it keeps their means, and by default."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from skcompo import CompositionalMaxEnt
from skcompo.exceptions import PoorFitWarning
from tests.density import references

pytestmark = pytest.mark.filterwarnings("ignore::skcompo.exceptions.PoorFitWarning")


def papers_model(**settings):
    return CompositionalMaxEnt(power=1, counts=False, **settings)


@pytest.fixture
def shares(request):
    if request.param == "dirichlet":
        return np.random.default_rng(0).dirichlet(np.full(50, 1.5), 500)
    table = request.getfixturevalue("read_table")(request.param).to_numpy(float)
    return table / table.sum(axis=1, keepdims=True)


everyday = pytest.mark.parametrize(
    "shares", ["glass", "gemas", "haber", "amgut", "metabric", "dirichlet"], indirect=True
)


def mean_errors(draws, shares):
    return np.abs(draws.mean(axis=0) - shares.mean(axis=0)) / shares.std(axis=0)


@everyday
def test_means_match_and_no_corner_holds_stray_mass(shares):
    model = papers_model().fit(shares)
    draws = model.sample(2500, random_state=0)
    assert mean_errors(draws, shares).max() < 0.15
    corners = np.eye(shares.shape[1])
    edges = (corners + np.roll(corners, 1, axis=0)) / 2
    # A density with one peak never tops its own mean log density by more than its dimension.
    highest = model.score_samples(np.vstack([corners, edges])).max()
    assert highest < model.score(draws) + shares.shape[1] - 1


@everyday
def test_means_match_under_an_independent_sampler(shares):
    model, rng = papers_model().fit(shares), np.random.default_rng(0)
    starts = shares[rng.integers(len(shares), size=1500)]
    draws = references.metropolis(model.fields_, model.interactions_, starts, 250, rng)
    assert mean_errors(draws, shares).max() < 0.15
    assert_allclose(draws.std(axis=0), model.sample(1500, random_state=0).std(axis=0), rtol=0.25)


@pytest.mark.parametrize("method", ["auto", "likelihood"])
@pytest.mark.parametrize("shares", ["metabric", "lotka_volterra_0.6", "dirichlet"], indirect=True)
def test_spreads_match(shares, method):
    draws = papers_model(method=method).fit(shares).sample(8000, random_state=0)
    assert_allclose(draws.std(axis=0), shares.std(axis=0), rtol=0.1)


@pytest.mark.parametrize("shares", ["glass", "gemas", "amgut"], indirect=True)
def test_long_tails_and_zeros_get_the_likelihood(shares):
    assert CompositionalMaxEnt().fit(shares).method_ == "likelihood"


def test_many_flat_directions_point_to_a_smaller_power(read_table):
    with pytest.warns(PoorFitWarning, match="power='auto'"):
        papers_model().fit(read_table("amgut"))


def test_zeros_in_a_major_part_do_not_move_a_trace_part_or_a_steady_one():
    amounts = np.random.default_rng(0).gamma(8, size=(60, 6)) * [1, 1, 1, 1e-12, 0, 1]
    amounts[:20, 0] = amounts[0, 3] = 0
    amounts[:, 5] = amounts[:, :5].sum(axis=1) * 1.1 * np.linspace(0.999, 1.001, 60)
    shares = amounts / amounts.sum(axis=1, keepdims=True)
    draws = papers_model().fit(amounts).sample(4000, random_state=0)
    assert mean_errors(draws[:, :4], shares[:, :4]).max() < 0.15
    # The ridge widens the steady share, so the draws' own noise sets the tolerance.
    assert abs(draws[:, 5].mean() - shares[:, 5].mean()) < 3 * draws[:, 5].std() / np.sqrt(4000)


def test_scores_keep_their_digits_across_twelve_orders_of_magnitude():
    """Shrinking parts that are already tiny only rescales their axes."""
    rng = np.random.default_rng(0)
    major, minor = rng.dirichlet([9, 9, 9], 300), rng.gamma(9, size=(300, 3))
    scores = []
    for scale in 1e-7, 1e-13:
        table = np.hstack([minor * scale, major])
        scores.append(papers_model().fit(table).score_samples(table) + 3 * np.log(scale))
    assert_allclose(*scores, atol=0.01)


def rising_together(n_rows, n_parts, swing, noise):
    """Minor parts that follow one gradient towards zero, beside two major ones."""
    rng = np.random.default_rng(2)
    minor = rng.lognormal(0, swing, (n_rows, 1)) * rng.lognormal(0, noise, (n_rows, n_parts - 2))
    amounts = np.hstack([minor * 0.02 / n_parts, rng.lognormal(0, 0.1, (n_rows, 2))])
    return amounts / amounts.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("power", "tolerance"), [("auto", 0.1), (1, 0.15)])
@pytest.mark.parametrize("shape", [(5000, 6, 0.5, 0.1), (5000, 50, 0.7, 0.05)])
def test_boundaries_that_nearly_coincide_do_not_distort_the_moments(shape, power, tolerance):
    shares = rising_together(*shape)
    draws = CompositionalMaxEnt(power=power).fit(shares).sample(12_000, random_state=0)
    assert mean_errors(draws, shares).max() < 0.15
    assert_allclose(draws.std(axis=0), shares.std(axis=0), rtol=tolerance)


@pytest.mark.parametrize("n_parts", [20, 70])
def test_normalised_when_one_dominant_part_moves_all_the_others(n_parts):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(rng.normal(size=n_parts), 0.2, (1000, n_parts))
    amounts[:, 0] = rng.lognormal(np.log(n_parts) + 1.5, 0.7, 1000)
    model = papers_model().fit(amounts)
    rebuilt = CompositionalMaxEnt.from_parameters(model.fields_, model.interactions_)
    assert rebuilt.log_partition_ == pytest.approx(model.log_partition_, abs=0.05)
    # Importance sampling from a Gaussian, which needs none of our own normalising.
    draws = model.sample(4000, random_state=0)[:, 1:]
    mean, sd = draws.mean(axis=0), draws.std(axis=0)
    gaussian = multivariate_normal(cov=1.1 * np.corrcoef(draws.T))
    z = gaussian.rvs(40_000, random_state=0)
    points = np.column_stack([1 - (mean + z * sd).sum(axis=1), mean + z * sd])
    inside = points.min(axis=1) > 0
    ratios = model.score_samples(points[inside]) - gaussian.logpdf(z[inside]) + np.log(sd).sum()
    assert np.exp(ratios).sum() / len(z) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("method", ["auto", "likelihood"])
@pytest.mark.parametrize("n_parts", [2, 3])
def test_uniform_data_have_no_interactions(n_parts, method):
    shares = np.random.default_rng(0).dirichlet(np.ones(n_parts), 20_000)
    assert_allclose(CompositionalMaxEnt(method=method).fit(shares).interactions_, 0, atol=0.4)


def blocks(n_rows, n_blocks, size):
    rng = np.random.default_rng(0)
    traces = np.repeat(rng.gamma(3, size=(n_rows, n_blocks)), size, axis=1)
    traces *= rng.lognormal(0, 0.03, traces.shape)
    amounts = np.hstack([traces, rng.normal(1000, 80, (n_rows, 2))])
    return amounts / amounts.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("power", [1, "auto"])
def test_many_groups_of_nearly_identical_parts_keep_their_spreads(power):
    shares = blocks(5000, 16, 3)
    draws = CompositionalMaxEnt(power=power).fit(shares).sample(4000, random_state=0)
    assert_allclose(draws.std(axis=0), shares.std(axis=0), rtol=0.1)


def test_a_corrected_fit_ignores_order_and_unit():
    shares = blocks(1000, 6, 4)
    K = papers_model().fit(shares).interactions_
    assert_allclose(
        papers_model().fit(100 * shares[:, ::-1]).interactions_, K[::-1, ::-1], rtol=1e-6
    )
