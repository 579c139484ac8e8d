"""The default lasso lists the links that are there, and none that closure or zeros would make."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import studies
from benchmarks.studies import average_precision, pairs_of
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo._density.family import structured
from skcompo._density.fitting import acceleration, factors
from skcompo.datasets import make_logit_normal, make_maxent
from skcompo.preprocessing import Closure, ZeroReplacer

both = pytest.mark.parametrize("Density", [CompositionalMaxEnt, LogitNormalCompositional])


def assert_all_but_empty(model):
    couplings = np.abs(pairs_of(model.couplings_))
    assert np.count_nonzero(couplings) <= 5
    assert couplings.max() <= 0.25


def mean_precision(Density, simulations):
    fits = (
        (Density(0.058, l1_ratio=1, **each.settings).fit(each.table), each) for each in simulations
    )
    return np.mean([average_precision(fit.couplings_, each.network) for fit, each in fits])


@both
@pytest.mark.parametrize("kind", studies.UNLINKED_KINDS)
def test_independent_amounts_have_no_network(Density, kind):
    assert_all_but_empty(Density(l1_ratio=1).fit(studies.unlinked(kind, seed=0)))


def plus_one_but_one(counts):
    table = counts + 1
    table.flat[counts.argmin()] = 0
    return table


@both
@pytest.mark.parametrize(
    "treat",
    [Closure().fit_transform, ZeroReplacer().fit_transform, lambda x: x + 1, plus_one_but_one],
    ids=["closed", "replaced", "plus one", "plus one but one"],
)
def test_treated_counts_have_no_network(Density, treat):
    assert_all_but_empty(Density(l1_ratio=1).fit(treat(studies.unlinked("counts", seed=1))))


@both
@pytest.mark.parametrize("name", ["glass", "gemas"])
def test_shuffled_columns_have_no_network(Density, name, read_table):
    shuffled = np.random.default_rng(0).permuted(read_table(name), axis=0)
    assert_all_but_empty(Density(l1_ratio=1).fit(shuffled))


@both
@pytest.mark.parametrize("simulate", [studies.confounded, studies.two_libraries])
def test_covariates_and_libraries_leave_no_network(Density, simulate):
    simulation = simulate(0, n_edges=0)
    assert_all_but_empty(Density(l1_ratio=1, **simulation.settings).fit(simulation.table))


@both
def test_deep_counts_give_most_edges_and_few_false_ones(Density):
    simulations = [studies.linked_counts("deep", seed) for seed in range(5)]
    listed = np.array(
        [pairs_of(Density(l1_ratio=1).fit(s.table).couplings_) != 0 for s in simulations]
    )
    is_edge = np.array([pairs_of(each.network) != 0 for each in simulations])
    assert listed[is_edge].mean() >= 0.7
    assert listed[~is_edge].sum() <= listed[is_edge].sum() / 4


@both
@pytest.mark.parametrize(
    ("simulate", "least"),
    [(studies.uneven_spreads, 0.98), (studies.two_libraries, 0.92), (studies.confounded, 0.85)],
)
def test_true_edges_rank_first(Density, simulate, least):
    assert mean_precision(Density, map(simulate, range(4))) >= least


def test_the_max_ent_matches_its_baseline_on_log_normal_counts_and_beats_it_elsewhere():
    def lead(simulations):
        ours = mean_precision(CompositionalMaxEnt, simulations)
        return ours - mean_precision(LogitNormalCompositional, simulations)

    assert lead([studies.linked_counts("shallow", seed) for seed in range(3)]) > -0.01
    assert lead([studies.linked_counts("absent", seed) for seed in range(3)]) > 0.02
    truths = [make_maxent(200, 40, spread=1, depth=2000, random_state=seed) for seed in range(3)]
    assert lead([studies.Simulation(truth.data, truth.network) for truth in truths]) > 0.1


@both
def test_partial_correlations_are_the_true_ones(Density):
    rng = np.random.default_rng(0)
    network = studies.random_network(rng, 20, 10)
    amounts = studies.log_normal(rng, studies.normal_scores(rng, network, 20_000), 0.5, (0.5, 1))
    model = Density(0.005, l1_ratio=1).fit(studies.count(rng, amounts, 1000))  # Little shrinkage.
    assert_allclose(model.partial_correlations_, network, atol=0.07)
    assert np.array_equal(np.sign(model.partial_correlations_), np.sign(model.couplings_))


@both
def test_rows_of_a_few_reads_hardly_count(Density):
    counts = studies.linked_counts("deep", 0, n_parts=20, n_edges=20).table
    shallow = studies.count(np.random.default_rng(0), counts[:20], 1)
    alone, joined = (Density(0.1).fit(table) for table in (counts, np.vstack([counts, shallow])))
    assert_allclose(joined.partial_correlations_, alone.partial_correlations_, atol=0.03)


@both
@pytest.mark.parametrize(("n_rows", "n_seen"), [(24, 5), (300, 30)])
def test_parts_that_were_never_seen_have_no_edges(Density, n_rows, n_seen):
    rng = np.random.default_rng(0)
    counts = np.pad(rng.poisson(rng.lognormal(2, 1, (n_rows, n_seen))), [(0, 0), (0, 8)])
    assert not Density(l1_ratio=1).fit(counts).partial_correlations_[n_seen:].any()


def wide_counts(n_rows, n_parts):
    """Shallow counts from five habitats."""
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 1.5, (5, n_parts))[np.arange(n_rows) % 5] + rng.normal(0, 1.5, n_parts)
    return studies.count(rng, np.exp(logs + rng.normal(size=logs.shape)), np.full(n_rows, 500))


@both
def test_a_large_sparse_network_is_the_same_as_by_dense_algebra(Density, monkeypatch):
    X, model = wide_counts(100, 330), Density(0.4, l1_ratio=1)
    found = model.fit(X).partial_correlations_
    assert 20 < np.count_nonzero(found.any(axis=0)) < 330 - structured._FEWEST_UNLINKED
    monkeypatch.setattr(structured, "_FEWEST_UNLINKED", np.inf)
    assert_allclose(found, model.fit(X).partial_correlations_, atol=1e-4)


def test_a_wide_ridge_predicts_as_well_from_its_factors_as_from_every_pair(monkeypatch):
    X, model = wide_counts(130, 420), LogitNormalCompositional(0.5)
    by_factors = model.fit(X[:100]).score(X[100:])
    monkeypatch.setattr(factors, "_FEWEST_PARTS", np.inf)
    by_pairs = model.fit(X[:100]).score(X[100:])
    without_links = model.set_params(alpha=1e6).fit(X[:100]).score(X[100:])
    assert by_factors >= by_pairs > without_links + 10


@both
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_part_that_was_never_seen_has_no_link(Density, l1_ratio):
    counts = np.random.default_rng(0).poisson([0, 1, 50, 0.1, 0.4, 0], (60, 6))
    assert not Density(0.05, l1_ratio=l1_ratio).fit(counts).couplings_[[0, 5]].any()


def shallow_counts():
    return studies.linked_counts("shallow", 0).table


def with_shared_gaps():
    """Linked parts that are missing together, in which longer steps overshoot soonest."""
    table = make_logit_normal(600, 12, random_state=0).data
    table[:420, :6] = np.nan
    return table


@pytest.mark.parametrize("make_table", [shallow_counts, with_shared_gaps])
def test_longer_steps_in_the_pairs_end_at_the_same_network(make_table, monkeypatch):
    def fit():
        model = LogitNormalCompositional(l1_ratio=1, nan_policy="missing", tol=1e-12)
        return model.fit(make_table()).partial_correlations_

    lengthened = fit()
    monkeypatch.setattr(acceleration, "_MOST_PAIR_LENGTHENING", 1.0)
    assert lengthened.any()
    assert_allclose(lengthened, fit(), atol=1e-3)


def test_the_default_tolerance_finishes_the_edges_of_shallow_counts():
    table = shallow_counts()
    default, finished = (
        LogitNormalCompositional(l1_ratio=1, **settings).fit(table).partial_correlations_
        for settings in ({}, {"tol": 1e-10})
    )
    assert np.linalg.norm(default - finished) < 0.05 * np.linalg.norm(finished)
