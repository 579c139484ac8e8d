"""The power of the max-ent density: what it means, and how it is chosen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from benchmarks import studies
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_maxent
from tests.density import references

FOLDS = KFold(5, shuffle=True, random_state=0)
REAL = ["amgut", "oaks", "mite", "haber", "gemas", "glass", "la_paloma"]


def held_out(model, table):
    """In nats a part."""
    return cross_val_score(model, table, cv=FOLDS, error_score="raise").mean() / table.shape[1]


@pytest.mark.parametrize("power", [1 / 2, 1 / 4, 1 / 32])
def test_the_density_integrates_to_one_and_the_draws_follow_it(power):
    model = CompositionalMaxEnt(power=power).fit(
        np.random.default_rng(0).dirichlet([0.8, 2, 3], 500)
    )
    points, log_weights = references.logistic_grid(3, 200)
    mass = np.exp(model.score_samples(points) + log_weights)
    assert mass.sum() == pytest.approx(1, abs=0.003)
    draws = model.sample(100_000, random_state=0)
    assert_allclose(draws.mean(axis=0), mass @ points, atol=0.002)
    assert_allclose(np.mean(draws**0.25, axis=0), mass @ points**0.25, atol=0.002)


def test_the_parameters_describe_the_closed_powers():
    shares = np.random.default_rng(0).dirichlet(np.full(4, 2), 500)
    model = CompositionalMaxEnt(power=0.25).fit(shares)
    u = softmax(0.25 * np.log(shares), axis=1)
    expected = references.exponent(u, model.fields_, model.interactions_) - model.log_partition_
    expected += 3 * np.log(0.25) + np.log(u / shares).sum(axis=1)
    assert_allclose(model.score_samples(shares), expected, atol=1e-8)
    rebuilt = CompositionalMaxEnt.from_parameters(model.fields_, model.interactions_, power=0.25)
    assert_allclose(rebuilt.score_samples(shares), expected, atol=0.003)


def test_a_tiny_power_gives_the_logit_normal():
    counts = studies.linked_counts("shallow", 0, n_parts=15, n_edges=10).table
    model, baseline = (
        CompositionalMaxEnt(power=1e-4).fit(counts),
        LogitNormalCompositional().fit(counts),
    )
    assert_allclose(model.couplings_, baseline.couplings_, atol=0.005)
    assert_allclose(model.score_samples(counts), baseline.score_samples(counts), atol=0.03)


@pytest.mark.parametrize("depth", [None, 3000])
@pytest.mark.parametrize("power", [1, 1 / 2, 1 / 4])
def test_the_generating_power_is_found(power, depth):
    table = make_maxent(1000, 12, spread=1.2, power=power, depth=depth, random_state=0).data
    assert CompositionalMaxEnt().fit(table).power_ == power


@pytest.mark.parametrize("name", REAL)
def test_the_default_keeps_up_with_its_baseline_on_real_tables(name, read_table):
    table = read_table(name)
    assert (
        held_out(CompositionalMaxEnt(), table) > held_out(LogitNormalCompositional(), table) - 0.01
    )


@pytest.mark.parametrize("kind", studies.COUNT_KINDS)
def test_the_default_keeps_up_with_its_baseline_and_with_a_search(kind):
    table = studies.linked_counts(kind, 0, n_parts=30, n_edges=30).table
    search = GridSearchCV(CompositionalMaxEnt(), {"power": [1 / 4, 1 / 16, 1 / 64]}, cv=FOLDS)
    rivals = held_out(LogitNormalCompositional(), table), search.fit(table).best_score_ / 30
    assert held_out(CompositionalMaxEnt(), table) > max(rivals) - 0.01


@pytest.mark.parametrize("name", ["metabric", *(f"lotka_volterra_{a}" for a in (0.6, 1.2, 4.0))])
def test_the_papers_tables_keep_the_papers_model(name, read_table):
    assert CompositionalMaxEnt().fit(read_table(name)).power_ == 1


def test_simulated_glass_is_possible_glass(read_table):
    glass = read_table("glass")
    draws = CompositionalMaxEnt().fit(glass).sample(20_000, random_state=0)
    assert np.quantile(draws[:, glass.columns.get_loc("Mg")], 0.99) < 0.1


@pytest.mark.parametrize("power", [0, 1.5, True, "best", np.nan])
def test_a_bad_power_is_named(power):
    with pytest.raises(ValueError, match="power must be"):
        CompositionalMaxEnt(power=power).fit(np.eye(3) + 1)


@pytest.mark.parametrize("setting", [{"power": 0.5}, {"counts": True}, {"blocks": [0, 0, 1, 1]}])
def test_the_pseudolikelihood_refuses_what_the_paper_lacks(setting):
    with pytest.raises(ValueError, match=r"published estimator.*method='auto'"):
        CompositionalMaxEnt(method="pseudolikelihood", **setting).fit(np.eye(4) + 1)
